"""Calls into libLLVM. Functions are named without their prefix, and typed by the way that they are called."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

_libraries: list[ctypes.CDLL] = []


class Reference:
    """One of LLVM's objects. Two that stand for the same are equal."""

    def __init__(self, address: int) -> None:
        self.address = address
        self._as_parameter_ = ctypes.c_void_p(address)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self.address == other.address

    def __hash__(self) -> int:
        return self.address


def load(path: str) -> None:
    _libraries.append(ctypes.CDLL(path))


def call(result: Any, name: str, *arguments: object) -> Any:
    return _function(result, name)(*[word.encode() if isinstance(word, str) else word for word in arguments])


@cache
def _function(result: Any, name: str) -> Any:
    function = _libraries[0][f"LLVM{name}"]
    function.restype = result
    return function


@cache
def of_address(result: Any, name: str) -> Any:
    """A function of one object, which it takes as a plain number. For loops that would else be slow."""
    return ctypes.PYFUNCTYPE(result, ctypes.c_void_p)((f"LLVM{name}", _libraries[0]))


def do(name: str, *arguments: object) -> None:
    call(None, name, *arguments)


def number(name: str, *arguments: object) -> int:
    return int(call(ctypes.c_int, name, *arguments))


def wide(name: str, *arguments: object) -> int:
    return int(call(ctypes.c_int64, name, *arguments))


def pointer(name: str, *arguments: object) -> int:
    """0 for none."""
    return int(call(ctypes.c_void_p, name, *arguments) or 0)


def reference(name: str, *arguments: object) -> Reference:
    return Reference(pointer(name, *arguments))


def text(name: str, *arguments: object) -> str:
    """The process is short-lived, so no string is freed."""
    return str((call(ctypes.c_char_p, name, *arguments) or b"").decode(errors="replace"))


def counted_text(name: str, *arguments: object) -> str:
    """From a function that gives the length through its last argument."""
    length = ctypes.c_size_t()
    start = pointer(name, *arguments, ctypes.byref(length))
    return ctypes.string_at(start, length.value).decode(errors="replace") if start else ""


def chain(first: str, following: str, owner: Reference) -> Iterator[int]:
    address, step = pointer(first, owner), of_address(ctypes.c_void_p, following)
    while address:
        yield address
        address = step(address)


def array(items: Sequence[Reference]) -> "ctypes.Array[ctypes.c_void_p]":
    return (ctypes.c_void_p * len(items))(*(item.address for item in items))


def filled(count: int, name: str, *arguments: object) -> list[int]:
    """From a function that fills an array, which is its last argument."""
    items = (ctypes.c_void_p * count)()
    do(name, *arguments, items)
    return list(items)
