"""Declarations of PTX variables and parameters, and the kernel signatures made of them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from kairo_tool.runtime.ptx_tokens import END, Tokens

SPACES = (".reg", ".param", ".local", ".shared", ".const", ".global")
HANDLE_TYPES = (".texref", ".surfref", ".samplerref")

_NUMBER_TYPE = re.compile(r"\.(?:[bus](8|16|32|64)|b(128)|f(16|32|64)|bf(16))|\.b?f(16)x2")
_DATA = re.compile(
    r"^\s*(?:\.(?:visible|weak|common)\s+)?\.(?:global|const)\s+(?:(?:\.\S+|\d+)\s+)+([\w$%]+)", re.MULTILINE
)
_VECTORS = {".v2": 2, ".v4": 4}


@dataclass(frozen=True)
class Storage:
    """What precedes the names in a declaration, such as `.shared .align 16 .f32`."""

    space: str
    type: str
    type_size: int
    vector: int
    alignment: int
    is_pointer: bool


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    storage: Storage
    shape: tuple[int, ...]  # a dimension left open is 0
    line: int

    @property
    def size(self) -> int:
        return self.storage.type_size * self.storage.vector * math.prod(self.shape)


def _type_size(token: str) -> int | None:
    if token == ".pred":
        return 1
    if token in HANDLE_TYPES:
        return 8
    match = _NUMBER_TYPE.fullmatch(token)
    if match is None:
        return None
    return int(match[match.lastindex or 0]) // 8 * (2 if token.endswith("x2") else 1)


def parse_storage(tokens: Tokens) -> Storage:
    if tokens.current not in SPACES:
        raise tokens.unexpected("a state space such as .param")
    space = tokens.take()[1:]
    type_name, type_size, vector, alignment, is_pointer = "", 0, 1, 1, False
    while tokens.current.startswith("."):
        if size := _type_size(tokens.current):
            type_name, type_size = tokens.take()[1:], size
        elif tokens.current in _VECTORS:
            vector = _VECTORS[tokens.take()]
        elif tokens.accept(".ptr"):
            is_pointer = True
            _skip_pointee(tokens)
        elif tokens.accept(".align"):
            alignment = tokens.integer()
            if alignment.bit_count() != 1:
                raise tokens.error(f"the alignment {alignment} is not a power of two")
        elif tokens.accept(".attribute"):
            tokens.skip_past(")")
        else:
            raise tokens.unexpected("a type")
    if not type_name:
        raise tokens.unexpected("a type")
    return Storage(space, type_name, type_size, vector, max(alignment, type_size * vector), is_pointer)


def _skip_pointee(tokens: Tokens) -> None:
    if tokens.current in SPACES:
        tokens.take()
    if tokens.accept(".align"):
        tokens.integer()


def parse_variable(tokens: Tokens, storage: Storage) -> Variable:
    line, name = tokens.line, tokens.name()
    shape = []
    while tokens.accept("["):
        shape.append(0 if tokens.current == "]" else tokens.integer())
        tokens.expect("]")
    return Variable(name, storage, tuple(shape), line)


def parse_parameters(tokens: Tokens) -> list[Variable]:
    """A list in parentheses, which may be left out."""
    if not tokens.accept("("):
        return []
    return tokens.until(")", lambda: parse_variable(tokens, parse_storage(tokens)))


def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def lay_out(variables: Iterable[Variable]) -> tuple[dict[Variable, int], int]:
    """The offset of each variable when they follow one another, and the size of them all."""
    offsets, end = {}, 0
    for variable in variables:
        offsets[variable] = align_up(end, variable.storage.alignment)
        end = offsets[variable] + variable.size
    return offsets, end


def kernel_signatures(ptx: str, source_name: str) -> dict[str, list[Variable]]:
    """The parameters of each kernel. All else is skipped, so any instruction may appear."""
    tokens = Tokens(ptx, source_name)
    signatures = {}
    while tokens.current != END:
        if tokens.take() == ".entry":
            name = tokens.name()
            signatures[name] = parse_parameters(tokens)
    return signatures


def variable_names(ptx: str) -> list[str]:
    """Of those that the module defines in global and constant memory."""
    return _DATA.findall(ptx)
