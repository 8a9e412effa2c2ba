"""`!kairo.stream` and `!kairo.field`, and how Kairo's types map to MLIR's."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from kairo_tool.ir import declared
from kairo_tool.ir.dtype import F16, F32, F64, I32, DType
from kairo_tool.ir.mlir.attributes import from_attributes, parse_optional_literal, to_attributes
from kairo_tool.ir.space import Rate, as_rate
from kairo_tool.ir.types import (
    Element,
    Field,
    Mismatch,
    Scalar,
    Stream,
    Strength,
    Tensor,
    Type,
    shape_of,
    stream_of,
)

_NUMBERS: dict[DType, Any] = {F16: builtin.f16, F32: builtin.f32, F64: builtin.f64, I32: builtin.i32}
_DTYPES = {mlir: dtype for dtype, mlir in _NUMBERS.items()} | {builtin.i64: I32, builtin.IndexType(): I32}


@irdl_attr_definition
class StreamType(ParametrizedAttribute, TypeAttribute):
    """`!kairo.stream<f32, domain="time", rate="audio", sample_rate=48000>`. A stream of tensors has the
    `shape` of a sample, such as `[20, "?"]`. With `every`, it has one sample for so many at that rate."""

    name = "kairo.stream"
    element: Attribute
    attributes: builtin.DictionaryAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [_parse_element(parser), _parse_attributes(parser)]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{_element(self.element)}{_spell(self.attributes)}>")


@irdl_attr_definition
class FieldType(ParametrizedAttribute, TypeAttribute):
    """`!kairo.field<vec<2xf32>, 2, boundary="periodic">`"""

    name = "kairo.field"
    element: Attribute
    rank: builtin.IntAttr
    attributes: builtin.DictionaryAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            element = _parse_element(parser)
            parser.parse_punctuation(",", " and the number of dimensions")
            return [element, builtin.IntAttr(parser.parse_integer()), _parse_attributes(parser)]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{_element(self.element)}, {self.rank.data}{_spell(self.attributes)}>")


def _parse_element(parser: AttrParser) -> Attribute:
    if parser.parse_optional_keyword("vec") is None:
        return parser.parse_type()
    with parser.in_angle_brackets():
        shape, number = parser.parse_ranked_shape()
    return builtin.VectorType(number, shape)


def _parse_attributes(parser: AttrParser) -> builtin.DictionaryAttr:
    attributes = {}
    while parser.parse_optional_punctuation(","):
        name = parser.parse_identifier()
        parser.parse_punctuation("=")
        attributes[name] = _parse_value(parser)
    return builtin.DictionaryAttr(attributes)


def _parse_value(parser: AttrParser) -> Attribute:
    items = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: _parse_value(parser))
    if items is not None:
        return builtin.ArrayAttr(items)
    return parser.expect(lambda: parse_optional_literal(parser), "expected a number, a string or a list")


def _spell(attributes: builtin.DictionaryAttr) -> str:
    def spell(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(spell, value))}]"
        # MLIR reads "1e-05" as an integer and a name.
        return json.dumps(value) if "e" not in repr(value) or isinstance(value, str) else f"{value:.17e}"

    return "".join(f", {name}={spell(value)}" for name, value in from_attributes(attributes.data).items())


def _element(mlir: Attribute) -> Element:
    if mlir in _DTYPES:
        return Element(_DTYPES[mlir])
    if isinstance(mlir, builtin.ComplexType) and mlir.element_type in (builtin.f32, builtin.f64):
        return Element(_DTYPES[mlir.element_type], complex=True)
    if isinstance(mlir, builtin.VectorType) and mlir.element_type in (builtin.f32, builtin.f64):
        shape = mlir.get_shape()
        if len(shape) == 1:
            return declared.vector(_DTYPES[mlir.element_type], shape[0])
    raise Mismatch(f"Kairo has no type like {mlir}")


def to_mlir(type_: Type) -> Attribute:
    element = _NUMBERS[type_.element.dtype]
    if type_.element.complex:
        element = builtin.ComplexType(element)
    elif type_.element.components:
        element = builtin.VectorType(element, [type_.element.components])
    match type_:
        case Stream() | Tensor(is_stream=True) if stream := stream_of(type_):
            rate, every = stream.sample_rate.as_integer_ratio()
            stated: dict[str, Any] = {
                "domain": None if stream.domain == "time" else stream.domain,
                "sample_rate": rate,
                "every": None if every == 1 else every,
                "shape": ["?" if n is None else n for n in shape_of(type_)[1:]] or None,
            }
            return StreamType(element, builtin.DictionaryAttr(to_attributes(stated)))
        case Field():
            stated = {name: getattr(type_.grid, name) for name in sorted(type_.stated)}
            stated["domain"] = None if type_.domain == "space" else type_.domain
            return FieldType(
                element, builtin.IntAttr(type_.rank), builtin.DictionaryAttr(to_attributes(stated))
            )
        case Tensor():
            return builtin.TensorType(
                element, [n if isinstance(n, int) else builtin.DYNAMIC_INDEX for n in type_.shape]
            )
    assert isinstance(element, Attribute)
    return element


def stated_attributes(mlir: Attribute) -> dict[str, Any]:
    return from_attributes(mlir.attributes.data) if isinstance(mlir, StreamType | FieldType) else {}


def from_mlir(mlir: Attribute, rates: Mapping[str, int], rate: Rate) -> Type:
    """`rate` serves for a stream that states none."""
    match mlir:
        case StreamType():
            return _stream(_element(mlir.element), stated_attributes(mlir), rates, rate)
        case FieldType():
            return declared.field_type(Element(F32), mlir.rank.data, stated_attributes(mlir)).of(
                _element(mlir.element)
            )
        case builtin.TensorType() | builtin.MemRefType():
            shape = tuple(None if n == builtin.DYNAMIC_INDEX else n for n in mlir.get_shape())
            element = _element(mlir.element_type)
            return Tensor(element, shape) if shape else Scalar(element)
    return Scalar(_element(mlir))


def _stream(element: Element, stated: dict[str, Any], rates: Mapping[str, int], rate: Rate) -> Type:
    every, shape = stated.pop("every", 1), stated.pop("shape", [])
    if not isinstance(every, int) or every < 1:
        raise Mismatch(f"'every' of a stream is a whole number above 0, not {every!r}")
    if not isinstance(shape, list) or not all(
        isinstance(n, str) or (type(n) is int and n >= 0) for n in shape
    ):
        raise Mismatch(f"the shape of a stream's samples is a list of sizes and names, not {shape!r}")
    # A derived rate's numerator may lie beyond the limit of a stated one.
    if every > 1 and type(stated.get("sample_rate")) is int and stated["sample_rate"] > 0:
        rate = as_rate(Fraction(stated.pop("sample_rate"), every))
    stream = declared.stream_type(Element(F32), stated, rates, rate).of(element)
    return declared.of_tensors(stream, [None if n == "?" else n for n in shape])


def check_agrees(mlir: Attribute, actual: Type, rates: Mapping[str, int]) -> None:
    """Whatever `mlir` states must be true of `actual`. It may leave attributes and sizes unstated."""
    stream = stream_of(actual)
    stated = from_mlir(mlir, rates, stream.sample_rate if stream else 1)
    element = stated.element
    if actual.strength is not Strength.ARRAY:
        element = replace(element, dtype=actual.element.dtype)
    agrees = stated.kind == actual.kind and stated.rank == actual.rank and element == actual.element
    match stated, actual:
        case Stream(), Stream():
            agrees &= stated.sample_rate == actual.sample_rate
        case Field(), Field():
            agrees &= all(getattr(stated.grid, name) == getattr(actual.grid, name) for name in stated.stated)
        case Tensor(), Tensor():
            sizes = zip(stated.shape, actual.shape, strict=False)
            agrees &= all(m == n or not isinstance(m, int) for m, n in sizes)
            agrees &= stated.frame_rate in (None, actual.frame_rate)
    if domain := stated_attributes(mlir).get("domain"):
        agrees &= domain == getattr(stream or actual, "domain", None)
    if not agrees:
        raise Mismatch(f"the type is written as {mlir}, but is {to_mlir(actual)}")
