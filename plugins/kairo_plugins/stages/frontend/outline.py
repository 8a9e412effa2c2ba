"""How many ops a source comes to, counted on its bare text.

Parsing or inlining a scene of the largest size takes many seconds, so one that is larger is refused first.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from kairo_tool.api import CompileError, Span, graph

MOST_OPS = 100_000

T = TypeVar("T", bound=Hashable)

_NO_CODE = re.compile(r'"[^"\n]*"|(?:#|//).*|\bin\s+\w+\s*:[^\n;}]*')
_LANDMARK = re.compile(r"[{}]|\b(scene|fn|const)\s+(\w+)")
_OP = re.compile(
    r"""\|>\s*(\w+)
    | \b(?!(?:then|else|return|flow|record|load|at|until|range|format)\b) (\w++)(?=\s*\()
    | \b(?:and|or|not|if)\b | \*\* | [<>=!]= | [*/%@<>] | (?<=[\w)\]])\[
    | [-+](?<![\d.][eE][-+])(?![\d.]+\s*dB)""",
    re.VERBOSE,
)
_MLIR_COMMENT = re.compile(r"//.*")
_MLIR_FUNCTION = re.compile(r'func\.func"?\s*(private\s+|public\s+)?(?:@([\w$.]+))?')
_MLIR_OP = re.compile(
    r'%[\w$.:-]++\s*=\s*+(?!"?(?:arith\.constant|kairo\.blob))(?:(?:func\.)?call\s*@([\w$.]+))?'
)


@dataclass(frozen=True, eq=False)
class Outline:
    """A definition at the top of a file."""

    keyword: str
    name: str
    offset: int
    """Of the name in the text."""
    ops: Counter[str]
    """How often it calls each name. Operators count under ""."""


def outlines(text: str) -> list[Outline]:
    """Those of a .kairo file."""
    code = _NO_CODE.sub(lambda skipped: " " * len(skipped[0]), text)
    found = []
    for head, end in _stretches(list(_heads(code)), code):
        ops = Counter(map("".join, _OP.findall(code, head.end(), end)))
        found.append(Outline(head[1], head[2], head.start(2), ops))
    return found


def mlir_outlines(text: str) -> list[Outline]:
    code = _MLIR_COMMENT.sub(lambda skipped: " " * len(skipped[0]), text)
    found = []
    for head, end in _stretches(list(_MLIR_FUNCTION.finditer(code)), code):
        keyword = "fn" if "private" in (head[1] or "") else "scene"
        ops = Counter(_MLIR_OP.findall(code, head.end(), end))
        found.append(Outline(keyword, head[2] or "this function", head.start(), ops))
    return found


def check_outlines(definitions: list[Outline], text: str, file: str) -> None:
    """Refuses what this file alone shows to be too large. Its constants count together."""
    functions = {outline.name: outline for outline in definitions if outline.keyword == "fn"}
    sizes = inlined_sizes(definitions, lambda outline: outline.ops, lambda _, name: functions.get(name))
    constants = 0
    for outline in definitions:
        size = outline.ops.total() if outline.keyword == "fn" else sizes[outline]
        if outline.keyword == "const":
            size = constants = constants + size
        if size > MOST_OPS:
            before = text[: outline.offset]
            span = Span(file, before.count("\n") + 1, len(before) - before.rfind("\n"))
            raise too_large(
                span, "the file's constants" if outline.keyword == "const" else outline.name, size
            )


def inlined_sizes(
    roots: list[T], ops: Callable[[T], Mapping[str, int]], find: Callable[[T, str], T | None]
) -> dict[T, int]:
    """Of the roots and all that they call. `find` gives the function that a name means to a caller."""

    def callees(caller: T) -> dict[T, int]:
        return {callee: count for name, count in ops(caller).items() if (callee := find(caller, name))}

    sizes: dict[T, int] = {}
    for caller in graph.walk(roots, callees):
        # A recursive call has no size yet, and is an error of its own.
        inlined = sum(count * sizes.get(callee, 0) for callee, count in callees(caller).items())
        sizes[caller] = min(sum(ops(caller).values()) + inlined, 2**63)
    return sizes


def too_large(span: Span, what: str, size: int) -> CompileError:
    count = f"{size:,}" if size < 2**63 else "countless"
    message = f"{count} ops in {what}, with every call inlined, are beyond the limit of {MOST_OPS:,}"
    return CompileError.at(span, message, "a flow repeats its ops without copying them")


def _heads(code: str) -> Iterator[re.Match[str]]:
    depth = 0
    for landmark in _LANDMARK.finditer(code):
        # A scene or a fn stands only at the top, also after a brace that is never closed.
        depth = 0 if landmark[1] in ("scene", "fn") else depth + (landmark[0] == "{") - (landmark[0] == "}")
        if landmark[1] and depth <= 0:
            yield landmark


def _stretches(heads: list[re.Match[str]], code: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each head, and where the next begins."""
    for head, following in pairwise([*heads, None]):
        assert head
        yield head, following.start() if following else len(code)
