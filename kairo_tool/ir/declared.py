"""Types as inputs declare them, whether in a source, a graph or dialect IR."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from kairo_tool.errors import suggest
from kairo_tool.ir.dtype import F32, F64, DType
from kairo_tool.ir.types import Element, Field, Grid, Mismatch, Stream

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
    element: Element, attributes: Mapping[str, Any], rates: Mapping[str, int], rate: int
) -> Stream:
    """`rate` serves where the attributes state none."""
    _check_element("stream", element)
    _check_names(attributes, "stream", ("rate", "sample_rate", "domain"))
    if "rate" in attributes:
        rate = rates[_choice(attributes, "rate", tuple(rates))]
    if "sample_rate" in attributes:
        rate = checked_rate(attributes["sample_rate"], "sample_rate")
    return Stream(element, rate, _choice(attributes, "domain", ("time", "frequency", "cepstral")))


def field_type(element: Element, rank: int, attributes: Mapping[str, Any]) -> Field:
    """A `spacing` that is a string names a param."""
    _check_element("field", element)
    if rank not in (2, 3):
        raise Mismatch(f"a field has 2 or 3 dimensions, not {rank}")
    of_grid = tuple(attribute.name for attribute in fields(Grid))
    _check_names(attributes, "field", (*of_grid, "domain"))
    spacing = attributes.get("spacing", 1.0)
    if not isinstance(spacing, str) and (spacing := _number(spacing, "spacing")) <= 0:
        raise Mismatch(f"spacing must be above 0, not {spacing:g}", argument="spacing")
    grid = Grid(
        _choice(attributes, "boundary", BOUNDARIES),
        spacing,
        _number(attributes.get("origin", 0), "origin"),
        _choice(attributes, "centering", ("cell", "node")),
    )
    domain = _choice(attributes, "domain", ("space", "k-space"))
    return Field(element, rank, grid, domain, stated=frozenset(attributes).intersection(of_grid))


def checked_rate(value: Any, name: str) -> int:
    rate = _number(value, name)
    if not (1 <= rate <= HIGHEST_RATE and math.isclose(rate, round(rate), rel_tol=1e-12)):
        message = f"{name} must be a whole number of Hz from 1 to {HIGHEST_RATE:,}, not {rate:g}"
        raise Mismatch(message, argument=name)
    return round(rate)


def _check_element(kind: str, element: Element) -> None:
    if element.dtype not in (F32, F64):
        raise Mismatch(f"a {kind} cannot hold {element}", "f16 and i32 are for tensors; use f32 or f64")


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
