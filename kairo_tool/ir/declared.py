"""Types as inputs declare them, whether in a source, a graph or dialect IR."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from kairo_tool.errors import suggest
from kairo_tool.ir.dtype import F16, F32, F64, DType
from kairo_tool.ir.grid import Grid
from kairo_tool.ir.scenes import LIST, Call, Param, Value
from kairo_tool.ir.space import Rate
from kairo_tool.ir.types import Element, Field, Mismatch, Stream, Type, reshaped

BOUNDARIES = ("clamp", "periodic", "reflect", "zero")
HIGHEST_RATE = 100_000_000
"""Positions times rates must fit in 64 bits."""
MOST_COMPONENTS = 256


def vector(dtype: DType, components: int) -> Element:
    if dtype not in (F32, F64):
        raise Mismatch(f"a vector holds f32 or f64, not {dtype}")
    if not 1 <= components <= MOST_COMPONENTS:
        raise Mismatch(f"a vector has from 1 to {MOST_COMPONENTS} components (the limit), not {components}")
    return Element(dtype, components=components)


def stream_type(
    element: Element, attributes: Mapping[str, Any], rates: Mapping[str, int], rate: Rate
) -> Stream:
    """`rate` serves where the attributes state none."""
    check_element("stream", element)
    _check_names(attributes, "stream", ("rate", "sample_rate", "domain"))
    if "rate" in attributes:
        rate = rates[_choice(attributes, "rate", tuple(rates))]
    if "sample_rate" in attributes:
        rate = checked_rate(attributes["sample_rate"], "sample_rate")
    return Stream(element, rate, _choice(attributes, "domain", ("time", "frequency", "cepstral")))


def of_tensors(stream: Stream, shape: Sequence[int | str | None]) -> Type:
    """With samples of that shape, which may have no axes."""
    if shape and stream.domain != "time":
        raise Mismatch(
            "the first axis of a stream of tensors is time, so it has no other domain", argument="domain"
        )
    return reshaped(stream, (None, *shape), keeps_time=True) if shape else stream


def field_type(element: Element, rank: int, attributes: Mapping[str, Any]) -> Field:
    """A `spacing` that is a string names a param."""
    check_element("field", element)
    if rank not in (1, 2, 3):
        raise Mismatch(f"a field has 1, 2 or 3 dimensions, not {rank}")
    of_grid = tuple(attribute.name for attribute in fields(Grid))
    _check_names(attributes, "field", (*of_grid, "domain"))
    grid = Grid(
        _per_axis(attributes.get("boundary", BOUNDARIES[0]), "boundary", rank, _boundary),
        _per_axis(attributes.get("spacing", 1), "spacing", rank, _spacing),
        _per_axis(attributes.get("origin", 0), "origin", rank, lambda origin: _number(origin, "origin")),
        _choice(attributes, "centering", ("cell", "node")),
    )
    domain = _choice(attributes, "domain", ("space", "k-space"))
    return Field(element, rank, grid, domain, stated=frozenset(attributes).intersection(of_grid))


def stated_spacing(given: Value) -> Any:
    """As `field_type` takes it."""
    if isinstance(given, Call) and given.op.qualified_name == LIST:
        return list(map(stated_spacing, given.operands))
    if given.constant is None and not isinstance(given, Param):
        raise Mismatch("spacing must be a constant or a param, or a list of them", argument="spacing")
    return given.name if isinstance(given, Param) else np.asarray(given.constant).tolist()


def _per_axis(given: Any, name: str, rank: int, checked: Callable[[Any], Any]) -> Any:
    """One value if that serves all axes, else a tuple."""
    if not isinstance(given, list | tuple):
        return checked(given)
    if len(given) != rank:
        message = f"a list for {name} needs an entry for each of the field's {rank} axes, not {len(given)}"
        raise Mismatch(message, argument=name)
    values = tuple(map(checked, given))
    return values[0] if len(set(values)) == 1 and not isinstance(values[0], tuple) else values


def _boundary(given: Any) -> str | tuple[str, ...]:
    sides = given if isinstance(given, list | tuple) else (given, given)
    if len(sides) != 2:
        raise Mismatch("an axis has one boundary, or a pair for its low and high side", argument="boundary")
    low, high = (_choice({"boundary": side}, "boundary", BOUNDARIES) for side in sides)
    if low != high and "periodic" in (low, high):
        raise Mismatch('"periodic" joins both sides, so it cannot be half of a pair', argument="boundary")
    return low if low == high else (low, high)


def _spacing(given: Any) -> float | str:
    if not isinstance(given, str) and (given := _number(given, "spacing")) <= 0:
        raise Mismatch(f"spacing must be above 0, not {given:g}", argument="spacing")
    return given if isinstance(given, str) else float(given)


def checked_rate(value: Any, name: str) -> int:
    rate = _number(value, name)
    if not (1 <= rate <= HIGHEST_RATE and math.isclose(rate, round(rate), rel_tol=1e-12)):
        message = f"{name} must be a whole number of Hz from 1 to {HIGHEST_RATE:,}, not {rate:g}"
        raise Mismatch(message, argument=name)
    return round(rate)


def check_element(kind: str, element: Element) -> None:
    if element.dtype is F16:
        raise Mismatch(f"a {kind} cannot hold {element}", "f16 is for tensors; use f32, f64 or i32")


def _check_names(attributes: Mapping[str, Any], kind: str, known: tuple[str, ...]) -> None:
    for name in attributes:
        if name not in known:
            raise Mismatch(f"a {kind} has no attribute '{name}'", suggest(name, known), name)


def _choice(attributes: Mapping[str, Any], name: str, choices: tuple[str, ...]) -> str:
    """The attribute's value; the first choice is the default."""
    value = attributes.get(name, choices[0])
    if not isinstance(value, str) or value not in choices:
        raise Mismatch(f"unknown {name} '{value}'", suggest(str(value), choices), name)
    return value


def _number(value: Any, name: str) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise Mismatch(f"{name} must be a finite number, not {value!r}", argument=name)
    return float(value)
