"""Data that Python and native code share. Every field and every element is one 64-bit word."""

from array import array
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_type_hints

import numpy as np

T = TypeVar("T")


@cache
def fields_of(record: type) -> dict[str, tuple[int, Any]]:
    """The position and the type of each field."""
    return {name: (index, hint) for index, (name, hint) in enumerate(get_type_hints(record).items())}


class Record:
    """A struct whose fields are its annotations: ints, arrays and other records, all 0 at first.

    It keeps alive what Python stores in it. Python sees native code's changes to ints only.
    """

    def __init__(self, **values: object) -> None:
        record: type = type(self)
        self.__dict__["_words"] = array("q", bytes(8 * len(fields_of(record))))
        for name, value in values.items():
            setattr(self, name, value)

    @property
    def address(self) -> int:
        return int(self.__dict__["_words"].buffer_info()[0])

    if not TYPE_CHECKING:  # so that the annotations alone tell mypy which fields exist

        def __getattr__(self, name):
            if name not in fields_of(type(self)):
                raise AttributeError(name)
            return self._words[fields_of(type(self))[name][0]]

        def __setattr__(self, name, value):
            if isinstance(value, Record | Array):
                self.__dict__[name] = value
                value = value.address
            self._words[fields_of(type(self))[name][0]] = value


class Array(Generic[T]):
    """Ints, floats or records in a row. Native code does not check its indices."""

    def __init__(self, words: np.ndarray, referents: object = None) -> None:
        self.words = words
        self.address: int = words.ctypes.data
        self._referents = referents

    if TYPE_CHECKING:  # only native code indexes; Python uses `words`

        def __getitem__(self, index: int) -> T: ...

        def __setitem__(self, index: int, value: T) -> None: ...


def zeros(length: int) -> Array[Any]:
    return Array(np.zeros(length, np.int64))


def integers(values: Sequence[int]) -> Array[int]:
    return Array(np.array(values, np.int64))


R = TypeVar("R", bound=Record)


def records(values: Sequence[R | None]) -> Array[R]:
    """An array of records. A missing one is false in native code."""
    return Array(np.array([value.address if value else 0 for value in values], np.int64), list(values))


def wrapped(value: int) -> int:
    """The signed word that has the same low 64 bits."""
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)
