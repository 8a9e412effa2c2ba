"""Comparisons and selections."""

import operator
from collections.abc import Callable

from kairo_tool.sim.isa.datatypes import BITS, BRAIN, HALF, INTEGER, DataType, Modifiers
from kairo_tool.sim.isa.reals import pack, unpack
from kairo_tool.sim.isa.site import PRED, Site
from kairo_tool.sim.isa.table import form, lanewise
from kairo_tool.sim.jit.vectors import F64, U32, Vector, where

_RELATIONS: dict[str, Callable[[Vector, Vector], Vector]] = {
    "eq": Vector.equals,
    "ne": Vector.differs,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "lo": operator.lt,
    "ls": operator.le,
    "hi": operator.gt,
    "hs": operator.ge,
    "equ": lambda a, b: ~a.differs(b),
    "neu": lambda a, b: ~a.equals(b),
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(a.is_nan() | b.is_nan()),
    "nan": lambda a, b: a.is_nan() | b.is_nan(),
}
_CONNECTIVES = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}

_ORDERED = "eq|ne|lt|le|gt|ge"
_OF_FLOATS = f"{_ORDERED}|equ|neu|ltu|leu|gtu|geu|num|nan"
_COMPARED = [
    ("eq|ne", BITS),
    (_ORDERED, INTEGER),
    ("lo|ls|hi|hs", "u16|u32|u64"),
    (f"{_OF_FLOATS} ftz?", f"f32|{HALF}"),
    (_OF_FLOATS, f"f64|{BRAIN}"),
]
_SELECTED = f"{BITS}|{INTEGER}|f32|f64"


def _outcomes(modifiers: Modifiers, a: Vector, b: Vector, *extra: Vector) -> list[Vector]:
    """For a pair, the outcome for each half; otherwise the outcome and its opposite."""
    relation = _RELATIONS[modifiers.among("|".join(_RELATIONS))]
    left, right = (unpack(operand, modifiers.type, "ftz" in modifiers) for operand in (a, b))
    outcomes = list(map(relation, left, right))
    if len(outcomes) == 1:
        outcomes.append(~outcomes[0])
    if extra:
        return [_CONNECTIVES[modifiers.among("and|or|xor")](outcome, *extra) for outcome in outcomes]
    return outcomes


def _operand_types(modifiers: Modifiers) -> list[DataType]:
    return [modifiers.type, modifiers.type] + ([PRED] if modifiers.among("and|or|xor") else [])


@form("setp", *(f"{relations} and|or|xor? {types}" for relations, types in _COMPARED))
def _set_predicate(site: Site) -> None:
    types = _operand_types(site.modifiers)
    results, *operands = site.operands(1 + len(types))
    targets = [site.target(result, PRED) for result in site.pair(results)]
    site.compute(site.sources(operands, types), targets, lambda *values: _outcomes(site.modifiers, *values))


@form(
    "set",
    *(
        f"{relations} and|or|xor? u16|s16|u32|s32|f32|{HALF}|{BRAIN} {types}"
        for relations, types in _COMPARED
    ),
)
def _set(site: Site) -> None:
    modifiers = site.modifiers
    result_type, compared = modifiers.types
    if result_type.is_float and result_type.count != compared.count:
        raise site.unsupported()

    def compute(*values: Vector) -> Vector:
        outcomes = [outcome.to(U32) for outcome in _outcomes(modifiers, *values)[: compared.count]]
        if result_type.is_float:
            return pack([outcome.to(F64) for outcome in outcomes], result_type, modifiers, flush=False)
        return -outcomes[0] if compared.count == 1 else outcomes[0] * 0xFFFF | outcomes[1] * 0xFFFF0000

    site.compute_operands([result_type, *_operand_types(modifiers)], compute)


def _select_by_sign(modifiers: Modifiers, a: Vector, b: Vector, c: Vector) -> Vector:
    return where(unpack(c, modifiers.type, "ftz" in modifiers)[0] >= 0, a, b)


lanewise("selp", _SELECTED, "T T T pred", lambda _, a, b, condition: where(condition, a, b))
lanewise("slct", f"{_SELECTED} s32", "D D D T", _select_by_sign)
lanewise("slct", f"ftz? {_SELECTED} f32", "D D D T", _select_by_sign)
