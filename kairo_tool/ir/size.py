"""Integer expressions over sizes that are known only at run time. Shapes and plans are written in them.

The functions here keep a size in one normal form: a sum of products, both in a fixed order, with the numbers
gathered. So `N * M == M * N`, and `384 * N // 384 == N`. A comparison that the operands' ranges decide is
folded. A product of two sums is not multiplied out, since a plan would then take longer to evaluate.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Any, TypeAlias, Union

from kairo_tool.runtime.integers import OPERATIONS

Size: TypeAlias = Union[int, str, "Formula"]
"""A number, the name of a plan's variable, or a formula."""
_Terms: TypeAlias = dict[tuple[Size, ...], int]
"""The coefficient of each product of factors. The constant term is that of the empty product."""
_PRECEDENCE = {"<": 0, "==": 0, "+": 1, "-": 1, "*": 2, "//": 2, "%": 2}
_ATOM = 3
_UNBOUNDED = (-math.inf, math.inf)


class Formula:
    """An operation of `runtime.integers` on two sizes, or "select" on three. Only this module makes them."""

    def __init__(self, op: str, *operands: Size) -> None:
        self.op, self.operands = op, operands
        if op in _PRECEDENCE:
            left, right = operands
            rank = _PRECEDENCE[op]
            self._text = f"{_nested(left, max(rank, 1))} {op} {_nested(right, rank + 1)}"
        else:
            self._text = f"{op}({', '.join(map(str, operands))})"

    def __repr__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    @functools.cached_property
    def terms(self) -> _Terms:
        if self.op not in ("+", "-", "*"):
            return {(self,): 1}
        a, b = map(_terms, self.operands)
        return _product(a, b) if self.op == "*" else _sum(a, b, 1 if self.op == "+" else -1)

    @functools.cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for operand in self.operands for name in variables(operand)))

    @functools.cached_property
    def bounds(self) -> tuple[float, float]:
        (a, b), (c, d) = map(bounds, self.operands[-2:])
        match self.op:
            case "+":
                return a + c, b + d
            case "-":
                return a - d, b - c
            case "*":
                corners = [x * y if x and y else 0 for x in (a, b) for y in (c, d)]
                return min(corners), max(corners)
            case "//" if c == d > 0:
                return (a if math.isinf(a) else a // c), (b if math.isinf(b) else b // c)
            case "%" if c > 0:
                return 0, d - 1
            case "min":
                return min(a, c), min(b, d)
            case "max":
                return max(a, c), max(b, d)
            case "select":
                return min(a, c), max(b, d)
            case "<" | "==":
                return 0, 1
        return _UNBOUNDED


def _nested(size: Size, rank: int) -> str:
    is_loose = isinstance(size, Formula) and _PRECEDENCE.get(size.op, _ATOM) < rank
    return f"({size})" if is_loose else str(size)


def bounds(size: Size) -> tuple[float, float]:
    """The least and the greatest that it can be. A variable can be anything."""
    if isinstance(size, Formula):
        return size.bounds
    return (size, size) if isinstance(size, int) else _UNBOUNDED


def _terms(size: Size) -> _Terms:
    if isinstance(size, Formula):
        return size.terms
    return {(size,): 1} if isinstance(size, str) else {(): size} if size else {}


def _sum(a: _Terms, b: _Terms, sign: int) -> _Terms:
    total = Counter(a)
    total.update({factors: sign * coefficient for factors, coefficient in b.items()})
    return {factors: coefficient for factors, coefficient in total.items() if coefficient}


def _product(a: _Terms, b: _Terms) -> _Terms:
    for number, other in ((a, b), (b, a)):
        if not any(number):
            return {factors: c * number[()] for factors, c in other.items()} if number else {}
    (left, m), (right, n) = _as_one_term(a), _as_one_term(b)
    return {tuple(sorted(left + right, key=str)): m * n}


def _as_one_term(terms: _Terms) -> tuple[tuple[Size, ...], int]:
    """A sum becomes a factor, with the common divisor of its coefficients drawn out."""
    if len(terms) == 1:
        return next(iter(terms.items()))
    common = math.gcd(*terms.values())
    return (_from_terms({factors: c // common for factors, c in terms.items()}),), common


def _from_terms(terms: _Terms) -> Size:
    total: Size | None = None
    for factors in sorted(terms, key=lambda factors: (terms[factors] < 0, not factors, str(factors))):
        coefficient = terms[factors]
        if total is not None and not factors:
            total = Formula("+" if coefficient > 0 else "-", total, abs(coefficient))
            continue
        number = coefficient if total is None else abs(coefficient)
        parts = factors if number == 1 and factors else (*factors, number)
        term = functools.reduce(functools.partial(Formula, "*"), parts)
        total = term if total is None else Formula("+" if coefficient > 0 else "-", total, term)
    if isinstance(total, Formula):
        total.terms = terms
    return 0 if total is None else total


def _apply(op: str, a: Size, b: Size) -> Size:
    return OPERATIONS[op](a, b) if isinstance(a, int) and isinstance(b, int) else Formula(op, a, b)


def _commuted(op: str, a: Size, b: Size) -> Size:
    return _apply(op, *sorted((a, b), key=lambda size: (isinstance(size, int), str(size))))


def add(a: Size, b: Size) -> Size:
    return _from_terms(_sum(_terms(a), _terms(b), 1))


def subtract(a: Size, b: Size) -> Size:
    return _from_terms(_sum(_terms(a), _terms(b), -1))


def multiply(*factors: Size) -> Size:
    # The numbers come last, so that the order of the factors does not matter.
    ordered = sorted(factors, key=lambda factor: isinstance(factor, int))
    return _from_terms(functools.reduce(_product, map(_terms, ordered), {(): 1}))


def floor_divide(a: Size, b: Size) -> Size:
    """For a divisor above 0."""
    if not isinstance(b, int) or b <= 0:
        return _apply("//", a, b)
    terms = _terms(a)
    common = math.gcd(b, *(coefficient for factors, coefficient in terms.items() if factors))
    reduced = _from_terms({factors: c // common for factors, c in terms.items() if c // common})
    return reduced if b == common else Formula("//", reduced, b // common)


def floor_quotient(a: Size, b: Size) -> Size:
    """For a divisor of either sign. One of 0 counts as 1."""
    is_negative = less(b, 0)
    return floor_divide(select(is_negative, subtract(0, a), a), maximum(maximum(b, subtract(0, b)), 1))


def ceil_divide(a: Size, b: Size) -> Size:
    return floor_divide(add(a, subtract(b, 1)), b)


def remainder(a: Size, b: Size) -> Size:
    terms = _terms(a)
    if isinstance(b, int) and b > 0 and not any(c % b for factors, c in terms.items() if factors):
        return terms.get((), 0) % b
    return _apply("%", a, b)


def rescale(count: Size, source: int | Fraction, to: int | Fraction) -> Size:
    """How many samples at the rate `to` fall within the time of `count` at the rate `source`."""
    ratio = Fraction(to, source)
    return ceil_divide(multiply(count, ratio.numerator), ratio.denominator)


def round_up(a: Size, multiple: Size) -> Size:
    return multiply(ceil_divide(a, multiple), multiple)


def evenly(total: Size, most: Size) -> Size:
    """The length of equal parts, none longer than `most`."""
    return maximum(ceil_divide(total, maximum(ceil_divide(total, most), 1)), 1)


def minimum(a: Size, b: Size) -> Size:
    least, most = bounds(subtract(a, b))
    return a if most <= 0 else b if least >= 0 else _commuted("min", a, b)


def maximum(a: Size, b: Size) -> Size:
    least, most = bounds(subtract(a, b))
    return b if most <= 0 else a if least >= 0 else _commuted("max", a, b)


def is_at_most_one(size: object) -> bool:
    """As the length of `x[3:4]` is, whatever that of `x`."""
    return isinstance(size, Formula) and size.bounds[1] <= 1


def less(a: Size, b: Size) -> Size:
    least, most = bounds(subtract(a, b))
    return 1 if most < 0 else 0 if least >= 0 else Formula("<", a, b)


def equal(a: Size, b: Size) -> Size:
    least, most = bounds(subtract(a, b))
    return 1 if least == most == 0 else 0 if least > 0 or most < 0 else _commuted("==", a, b)


def ceil_log2(a: Size, most: int) -> Size:
    """Or `most`, if that is less."""
    return _total(less(2**power, a) for power in range(most))


def power_of_two(a: Size) -> Size:
    """The least that is `a` or more, up to 2 ** 31."""
    return add(_total(multiply(less(2**power, a), 2**power) for power in range(31)), 1)


def two_to_the(power: Size, most: int) -> Size:
    """For a power from 0 to `most`."""
    return add(_total(multiply(less(k, power), 2**k) for k in range(most)), 1)


def _total(sizes: Iterator[Size]) -> Size:
    return _from_terms(functools.reduce(lambda total, size: _sum(total, _terms(size), 1), sizes, _terms(0)))


def divides(divisor: Size, a: Size) -> Size:
    return equal(remainder(a, divisor), 0)


def negate(condition: Size) -> Size:
    return subtract(1, condition)


def both(*conditions: Size) -> Size:
    """Conditions are 0 or 1."""
    return multiply(*dict.fromkeys(conditions))


def select(condition: Size, a: Size, b: Size) -> Size:
    """Only the one that is chosen is evaluated."""
    if isinstance(condition, int) or a == b:
        return a if condition else b
    return Formula("select", condition, a, b)


_CONSTRUCTORS: dict[str, Callable[..., Size]] = {
    "+": add, "-": subtract, "*": multiply, "//": floor_divide, "%": remainder,
    "min": minimum, "max": maximum, "<": less, "==": equal, "select": select,
}  # fmt: skip


def variables(size: Size) -> tuple[str, ...]:
    return size.variables if isinstance(size, Formula) else (size,) if isinstance(size, str) else ()


def substitute(size: Size, values: Mapping[Size, Size]) -> Size:
    if isinstance(size, Formula):
        operands = tuple(substitute(operand, values) for operand in size.operands)
        size = size if operands == size.operands else _CONSTRUCTORS[size.op](*operands)
    return values.get(size, size)


def to_json(size: Size) -> Any:
    return (size.op, *map(to_json, size.operands)) if isinstance(size, Formula) else size


def from_json(data: Any) -> Size:
    return Formula(data[0], *map(from_json, data[1:])) if isinstance(data, list | tuple) else data
