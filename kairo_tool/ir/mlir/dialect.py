"""The `kairo` dialect: the ops that give a scene its structure, and one for each op of the plugins.

Names are dotted, as in `kairo.stream.sine`, so the stream, field, transform and schedule dialects
are namespaces of one xDSL dialect. An op's verifier is its type rule, which the reader applies.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import ClassVar, Self

from xdsl.context import Context
from xdsl.dialects import builtin, func, get_all_dialects
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, region_def, var_operand_def, var_result_def
from xdsl.parser import Parser

from kairo_tool.ir.mlir.attributes import parse_optional_literal
from kairo_tool.ir.mlir.types import FieldType, StreamType
from kairo_tool.ir.op import Op
from kairo_tool.ir.types import Mismatch

_DICTIONARY = re.compile(r'\{(\s|//.*)*([\w.$]+|"[^"]*")\s*=')
"""A region starts with a brace too, but no op does with a name and `=`."""


class KairoOp(IRDLOperation):
    """The custom form is `name arguments {attributes} : types -> results`. An argument is a value, or
    a literal that stands for the attribute of that position."""

    arguments = var_operand_def()
    values = var_result_def()
    POSITIONS: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        arguments = cls._parse_arguments(parser)
        operands, attributes = cls._separate(arguments)
        attributes |= parser.parse_optional_attr_dict()
        types = _parse_types(parser) if parser.parse_optional_punctuation(":") else []
        results = _parse_types(parser) if parser.parse_optional_punctuation("->") else []
        if len(types) == 1:
            types *= len(arguments)
        if types and len(types) != len(arguments):
            raise Mismatch(f"{cls.name} has {len(arguments)} arguments, but {len(types)} types")
        for number, (argument, type_) in enumerate(zip(arguments, types, strict=False), start=1):
            if isinstance(argument, SSAValue) and not _is_written_as(argument.type, type_):
                raise Mismatch(f"argument {number} of {cls.name} is {argument.type}, not {type_ or 'string'}")
        return cls.create(operands=operands, result_types=[t for t in results if t], attributes=attributes)

    @classmethod
    def _parse_arguments(cls, parser: Parser) -> list[SSAValue | Attribute]:
        def argument() -> SSAValue | Attribute | None:
            return _parse_optional_value(parser) or parse_optional_literal(parser)

        def required() -> SSAValue | Attribute:
            return parser.expect(argument, "expected a value or a literal")

        return parser.parse_optional_undelimited_comma_separated_list(argument, required) or []

    @classmethod
    def _separate(cls, arguments: list[SSAValue | Attribute]) -> tuple[list[SSAValue], dict[str, Attribute]]:
        if any(isinstance(argument, Attribute) for argument in arguments[len(cls.POSITIONS) :]):
            raise Mismatch(f"{cls.name} takes at most {len(cls.POSITIONS)} arguments")
        literals = {n: a for n, a in zip(cls.POSITIONS, arguments, strict=False) if isinstance(a, Attribute)}
        return [argument for argument in arguments if isinstance(argument, SSAValue)], literals


def _parse_optional_value(parser: Parser) -> SSAValue | None:
    """Its type need not be written, so it must have been defined already."""
    operand = parser.parse_optional_unresolved_operand()
    if operand is None:
        return None
    defined = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(defined):
        parser.raise_error(f"{operand.span.text} is not defined above", operand.span)
    return defined[operand.index]


def _is_written_as(actual: Attribute, written: Attribute | None) -> bool:
    """Attributes may be left out, so that one type can stand for several operands."""
    if isinstance(actual, FieldType) and isinstance(written, FieldType) and not written.attributes.data:
        return (actual.element, actual.rank) == (written.element, written.rank)
    if isinstance(actual, StreamType) and isinstance(written, StreamType) and not written.attributes.data:
        return actual.element == written.element
    return actual == written


def _parse_types(parser: Parser) -> list[Attribute | None]:
    return parser.parse_comma_separated_list(
        parser.Delimiter.NONE,
        lambda: None if parser.parse_optional_keyword("string") else parser.parse_type(),
    )


class RegionOp(KairoOp):
    """The custom form is `name arguments {attributes} { region }`; the results are what the region yields."""

    body = region_def("single_block")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, attributes = cls._separate(cls._parse_arguments(parser))
        if stated := parser.parse_optional_attr_dict_with_keyword():
            attributes |= stated.data
        elif _DICTIONARY.match(parser.lexer.input.content, parser.pos):
            attributes |= parser.parse_optional_attr_dict()
        body = parser.parse_region()
        last = body.blocks[-1].last_op if body.blocks else None
        results = last.operand_types if isinstance(last, YieldOp) else ()
        results = results[: len(body.blocks[0].args) - 1] if "ends" in attributes and results else results
        return cls.create(operands=operands, result_types=results, attributes=attributes, regions=[body])


@irdl_op_definition
class YieldOp(KairoOp):
    """Ends a region with its values."""

    name = "kairo.schedule.yield"


@irdl_op_definition
class RateOp(RegionOp):
    """Generators inside run at the rate named `rate_name`, or at `sample_rate`."""

    name = "kairo.schedule.rate"
    POSITIONS: ClassVar[tuple[str, ...]] = ("rate_name", "sample_rate")


@irdl_op_definition
class FlowOp(RegionOp):
    """Operands: the number of steps, then the initial values. The block takes the step, then those values.
    With `records`, so many more values are yielded, and the last operands say how often each is kept. With
    `ends`, so many times over a condition is yielded, and the values that the flow ends with if it holds."""

    name = "kairo.schedule.flow"
    POSITIONS: ClassVar[tuple[str, ...]] = ("steps",)


@irdl_op_definition
class HopOp(RegionOp):
    """Runs its block for every sample from `start` on, in hops of `size`. It may take the sample's index."""

    name = "kairo.schedule.hop"
    POSITIONS: ClassVar[tuple[str, ...]] = ("start", "size")


@irdl_op_definition
class FeedbackOp(RegionOp):
    """Streams that refer to each other. The block takes them, and yields their definitions. Those that are
    written as tensors are frames, of which there are `frames` in `every` seconds."""

    name = "kairo.stream.feedback"


@irdl_op_definition
class FenceOp(KairoOp):
    """From the sample `time` on, the param named `param` has `value`."""

    name = "kairo.schedule.fence"
    POSITIONS: ClassVar[tuple[str, ...]] = ("time",)


@irdl_op_definition
class BlobOp(KairoOp):
    """A constant too large for the text. `file` names the data that travels beside it. `loaded` marks one
    that has a file's precision, and gives the type of the data's numbers."""

    name = "kairo.blob"


STRUCTURE: tuple[type[Operation], ...] = (YieldOp, RateOp, FlowOp, HopOp, FeedbackOp, FenceOp, BlobOp)


class CallOp(KairoOp):
    """A use of a plugin's op."""

    DEFINITION: ClassVar[Op]


@cache
def op_class(op: Op) -> type[CallOp]:
    positions = op.custom_form or tuple(parameter.name for parameter in op.signature)
    generated: type[CallOp] = irdl_op_definition(
        type(type(op).__name__, (CallOp,), {"name": op.qualified_name})
    )
    generated.DEFINITION, generated.POSITIONS = op, positions
    return generated


def context(ops: Sequence[Op], with_arithmetic: bool) -> Context:
    """Unknown ops parse in the generic form. `arith` and `math` are needed only for their custom forms."""
    result = Context(allow_unregistered=True)
    kairo = Dialect("kairo", [*STRUCTURE, *map(op_class, ops)], [StreamType, FieldType])
    for dialect in (builtin.Builtin, func.Func, kairo):
        result.load_dialect(dialect)
    for name in ("arith", "math") if with_arithmetic else ():
        result.register_dialect(name, get_all_dialects()[name])
    return result
