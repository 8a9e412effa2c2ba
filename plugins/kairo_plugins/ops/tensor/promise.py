"""What the caller vouches for about a tensor's zeros, and how a call checks it."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    I32,
    Attribute,
    Builder,
    Groups,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Sparsity,
    Tensor,
    Type,
    Value,
    flags,
    masks,
    primitives,
    scenes,
    size,
)

LARGEST_GROUP = 64


class Promise(Op):
    """`x` itself, with the promises that an input's declaration can make."""

    name = None
    qualified_name = scenes.PROMISE
    signature = (
        Operand("x", (Tensor,)),
        Attribute("rows", str, default=None),
        Attribute("cols", str, default=None),
        Attribute("nm", str, default=None),
        Attribute("nm_axis", int, default=None),
        Attribute("subject", str, default="a tensor"),
    )

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        x = given.get("x")
        return self, {"subject": f"'{x.name}'"} | given if isinstance(x, scenes.Input) else given

    def infer(
        self,
        site: Site,
        x: Value,
        rows: str | None,
        cols: str | None,
        nm: str | None,
        axis: int | None,
        _: str,
    ) -> Type:
        _pattern("rows", rows), _pattern("cols", cols)
        if rows is not None and x.type.rank < 2 and not _pattern("rows", rows).all():
            raise Mismatch(f"a {x.type} has no rows", "its one axis counts as the columns", "rows")
        if nm is not None and _ratio("nm", nm)[1] > LARGEST_GROUP:
            raise Mismatch(f"a group of 'nm' has at most {LARGEST_GROUP} values (the limit)", argument="nm")
        if axis is not None and nm is None:
            raise Mismatch("'nm_axis' needs 'nm'", 'as in nm="2:4", nm_axis=0', "nm_axis")
        if axis is not None and not -x.type.rank <= axis < x.type.rank:
            raise Mismatch(f"a {x.type} has no axis {axis}", argument="nm_axis")
        return x.type

    def sparsity(
        self,
        site: Site,
        x: Sparsity,
        rows: str | None,
        cols: str | None,
        nm: str | None,
        axis: int | None,
        _: str,
    ) -> Sparsity:
        promised, along = _lines(site, rows, cols), _from_the_end(site, axis)
        groups = [Groups(*_ratio("nm", nm), along + 2)] if nm and along >= -2 else []
        return x & replace(promised, groups=frozenset(groups))

    def liveness(self, site: Site, x: Sparsity, *attributes: Any) -> tuple[Sparsity]:
        return (site.known.live & site.known.result,)

    def reference(self, run: Run, site: Site, x: np.ndarray, *attributes: Any) -> np.ndarray:
        return x

    def expand(
        self,
        builder: Builder,
        site: Site,
        x: Node,
        rows: str | None,
        cols: str | None,
        nm: str | None,
        axis: int | None,
        subject: str,
    ) -> Node:
        promised, subject = _lines(site, rows, cols), subject.replace("%", "%%")
        if not _follows(promised, *site.known.operands):
            allowed = flags(x.space, -2, promised.rows) & flags(x.space, -1, promised.cols)
            stated = ", ".join(f'{k}="{_shortened(v)}"' for k, v in (("rows", rows), ("cols", cols)) if v)
            builder.check(x.differs(0) & ~allowed, f"{subject} is not 0 at %s, against its promise {stated}")
        if nm:
            (most, group), along = _ratio("nm", nm), _from_the_end(site, axis)
            message = f'{subject} breaks its promise nm="{nm}" in the group that starts at %s'
            builder.check(_counts(builder, x, group, along) > most, message, group, along)
        # What is computed may hold anything where it was promised to be zero, as nothing needs it there.
        return x if x.is_a(primitives.Input) else builder.masked(x, site.known.result)


def _follows(promised: Sparsity, proven: Sparsity) -> bool:
    both = proven & promised
    return np.array_equal(both.rows, proven.rows) and np.array_equal(both.cols, proven.cols)


def _lines(site: Site, rows: str | None, cols: str | None) -> Sparsity:
    """A pattern is cut to an axis that is shorter."""
    patterns = (_pattern("rows", rows), _pattern("cols", cols))
    cut = (
        pattern[: length or None]
        for pattern, length in zip(patterns, Sparsity.of(site.result).shape, strict=True)
    )
    return Sparsity.of(site.result, *cut)


def _counts(builder: Builder, x: Node, group: int, axis: int) -> Node:
    """How many values of each group are not zero."""
    space = list(x.space)
    space[axis] = size.ceil_divide(builder.length(x, axis), group)
    indices = [builder.index(tuple(space), k) for k in range(len(space))]
    members = ([*indices[:axis], indices[axis] * group + k, *indices[axis:][1:]] for k in range(group))
    first, *others = (builder.take(x, member).differs(0).cast(I32) for member in members)
    return sum(others, first)


def _from_the_end(site: Site, axis: int | None) -> int:
    rank: int = site.result.rank
    return -1 if axis is None else axis % rank - rank


def _pattern(name: str, text: str | None) -> masks.Mask:
    if text is None:
        return masks.EVERY
    if re.fullmatch("[01]+", text):
        return masks.parse(text)
    first, period = _ratio(name, text)
    return np.arange(period) < first


def _ratio(name: str, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6}):([0-9]{1,6})", text)
    if not match or not int(match[1]) <= int(match[2]) > 0:
        hint = 'write N:M, as in "2:4", with N no more than M' + ', or a pattern such as "1100"' * (
            name != "nm"
        )
        raise Mismatch(f"'{name}' cannot be \"{_shortened(text)}\"", hint, name)
    return int(match[1]), int(match[2])


def _shortened(text: str) -> str:
    return text if len(text) <= 32 else f"{text[:29]}..."
