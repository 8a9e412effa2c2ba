"""`printf` in kernels. The machine pauses at the call, and Python formats the text."""

import re
import struct
import sys
from collections.abc import Callable

from kairo_tool.runtime.ptx_declarations import align_up

Reader = Callable[[int, int], bytes]  # some bytes at a generic address

_CONVERSION = re.compile(
    r"%([-+ #0]*(?:\d{1,4}|\*)?(?:\.(?:\d{0,4}|\*))?)(hh|h|ll|l|z)?([diuoxXcspeEfFgGaA%])"
)
_INTEGER_CODES = {None: "i", "hh": "b", "h": "h", "l": "q", "ll": "q", "z": "q"}
_MAX_WIDTH = 9999


def print_formatted(read: Reader, format_address: int, arguments_address: int) -> None:
    cursor = arguments_address

    def take(code: str) -> int | float:
        nonlocal cursor
        size = struct.calcsize(f"<{code}")
        start = align_up(cursor, max(size, 4))  # C widens small arguments to ints
        cursor = start + max(size, 4)
        value: int | float = struct.unpack(f"<{code}", read(start, size))[0]
        return value

    def convert(match: re.Match[str]) -> str:
        options, length, kind = match.groups()
        options = re.sub(r"\*", lambda _: str(min(abs(take("i")), _MAX_WIDTH)), options)
        if kind == "%":
            return "%"
        if kind == "s":
            return f"%{options}s" % _string_at(read, int(take("Q")))
        if kind == "p":
            return f"%{options}s" % hex(int(take("Q")))
        if kind in "aA":
            return f"%{options}s" % float(take("d")).hex()
        code = "d" if kind in "eEfFgG" else "B" if kind == "c" else _INTEGER_CODES[length]
        return f"%{options}{kind}" % take(code.upper() if kind in "uoxX" else code)

    sys.stdout.write(_CONVERSION.sub(convert, _string_at(read, format_address)))


def _string_at(read: Reader, address: int) -> str:
    text = bytearray()
    while (character := read(address + len(text), 1)) != b"\0":
        text += character
    return text.decode(errors="replace")
