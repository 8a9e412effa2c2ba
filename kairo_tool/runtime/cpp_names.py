"""Finds a kernel or a variable by its name in C++."""

import ctypes
import itertools
import re
from collections.abc import Collection
from functools import cache

from kairo_tool.errors import KairoError, suggest

_SPELLINGS = (
    (r"\b(\d+)[uUlL]+\b", r"\1"),
    (r"\([\w: ]+\)(?=-?\d)", ""),
    (r"\bunsigned int\b", "unsigned"),
    (r"\b__(half2?|nv_bfloat162?)\b", r"\1"),
    (r"\bconst ([\w:]+)", r"\1 const"),
    (r"\s", ""),
)
"""They make `k<(Kind)1, 128u>` and `k<1,128>` one name."""


@cache
def demangle(symbol: str) -> str:
    """As in `void ns::reduce<float, 128u>(float*)`. A name that is not mangled stays as it is."""
    function = ctypes.CDLL("libstdc++.so.6").__cxa_demangle  # NumPy needs that library too
    function.restype = ctypes.c_char_p
    found: bytes | None = function(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    return found.decode().replace("(anonymous namespace)::", "") if found else symbol


def plain_name(symbol: str) -> str:
    """As in `ns::reduce<float, 128u>`."""
    return _parts(symbol)[0]


def find_symbol(name: str, symbols: Collection[str], owner: str, noun: str) -> str:
    """A name may leave out the parameters, then the template's arguments, and the namespace, as long as
    only one symbol fits."""
    if name in symbols:
        return name
    spellings = {symbol: _spellings(symbol) for symbol in symbols}
    wanted = _canonical(str(name).removeprefix("void "))
    for column in zip(*spellings.values(), strict=True):
        fitting = [symbol for symbol, spelling in zip(spellings, column, strict=True) if spelling == wanted]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            names = list(map(plain_name, fitting))
            names = (
                names if len(set(names)) == len(names) else ["".join(_parts(symbol)) for symbol in fitting]
            )
            raise KairoError(f"{owner} has several {noun}s named '{name}'; name one of: {'; '.join(names)}")
    raise KairoError(
        f"{owner} has no {noun} '{name}'; {suggest(str(name), dict.fromkeys(map(plain_name, symbols)))}"
    )


def _parts(symbol: str) -> tuple[str, str]:
    """The name without a result's type, and the parameters."""
    text = demangle(symbol)
    outer = _outside_brackets(text)
    end = outer.rfind("(") if text.endswith(")") else len(text)
    return text[outer.rfind(" ", 0, end) + 1 : end], text[end:]


def _outside_brackets(text: str) -> str:
    """With a dot for each letter within any."""
    depths = itertools.accumulate(((letter in "<(") - (letter in ">)") for letter in text), initial=0)
    return "".join("." if depth else letter for letter, depth in zip(text, depths, strict=False))


def _spellings(symbol: str) -> list[str]:
    """From the fullest to the barest."""
    qualified, parameters = _parts(symbol)
    own = qualified[_outside_brackets(qualified).rfind(":") + 1 :]
    forms = [form for name in (qualified, own) for form in (name + parameters, name, name.partition("<")[0])]
    return list(map(_canonical, forms))


def _canonical(name: str) -> str:
    for pattern, replacement in _SPELLINGS:
        name = re.sub(pattern, replacement, name)
    return name
