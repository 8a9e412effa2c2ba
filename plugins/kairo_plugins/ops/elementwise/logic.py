"""Comparisons, truth values and choice. A truth value is a number, 0 or 1, as precise as its operands."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.elementwise.base import Elementwise, Number, as_complex, flatten, no_unit
from kairo_tool.api import (
    BOOL,
    Builder,
    Complex,
    Mismatch,
    Node,
    Site,
    Sparsity,
    Strength,
    Type,
    Unit,
    common_type,
    same_unit,
    select,
)


def _compared(units: Sequence[Unit | None]) -> None:
    same_unit(units)


def _comparison(name: str, symbol: str, numpy: Any, real: Any, on_complex: Any = None) -> Elementwise:
    description = f"`a {symbol} b`, as 0 or 1."
    return Elementwise(name, "a b", description, numpy, real, on_complex, gives_real=True, units=_compared)


def _complex_equal(a: Complex, b: Complex) -> Node:
    return a.real.equal(b.real) & a.imag.equal(b.imag)


class _And(Elementwise):
    def sparsity(self, site: Site, a: Sparsity, b: Sparsity) -> Sparsity:
        return a & b


def _connective(name: str, operands: str, numpy: Any, combine: Callable[..., Node]) -> Elementwise:
    def real(*values: Node) -> Node:
        return combine(*(value.cast(BOOL) for value in values))

    spelled = f"a {name} b" if " " in operands else f"{name} x"
    return (_And if name == "and" else Elementwise)(
        name, operands, f"`{spelled}`, as 0 or 1. All but 0 is true.", numpy, real, units=no_unit
    )


class Select(Elementwise):
    """The condition is tested in its own precision, which the result takes only from weaker branches."""

    def working_type(self, site: Site) -> Type:
        condition, *branches = flatten(site.types.values())
        if condition.element.complex:
            raise Mismatch("a condition cannot be complex", argument="condition")
        everything, chosen = common_type([*branches, condition]), common_type(branches)
        if chosen.strength < min(condition.strength, Strength.INDEX):
            return everything
        return everything.of(replace(chosen.element, components=everything.element.components))

    def sparsity(self, site: Site, condition: Sparsity, a: Sparsity, b: Sparsity) -> Sparsity:
        return (condition & a) | b

    def expand(self, builder: Builder, site: Site, *operands: Any) -> Number:
        condition, *branches = operands
        return super().expand(builder, site, condition.cast(BOOL), *branches)


def _choose(condition: Node, a: Node, b: Node) -> Node:
    return select(condition.cast(BOOL), a, b)


def _choose_complex(condition: Node, a: Number, b: Number) -> Complex:
    return Complex(*(_choose(condition, p, q) for p, q in zip(as_complex(a), as_complex(b), strict=True)))


OPS = (
    _comparison("lt", "<", np.less, operator.lt),
    _comparison("le", "<=", np.less_equal, operator.le),
    _comparison("gt", ">", np.greater, operator.gt),
    _comparison("ge", ">=", np.greater_equal, operator.ge),
    _comparison("eq", "==", np.equal, Node.equal, _complex_equal),
    _comparison("ne", "!=", np.not_equal, Node.differs, lambda a, b: ~_complex_equal(a, b)),
    _connective("and", "a b", np.logical_and, operator.and_),
    _connective("or", "a b", np.logical_or, operator.or_),
    _connective("not", "x", np.logical_not, operator.invert),
    Select(
        "select", "condition a b", "`if condition then a else b`.", np.where, _choose, _choose_complex,
        mixes=True, units=lambda units: same_unit(units[1:]),
    ),
)  # fmt: skip
