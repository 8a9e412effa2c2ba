"""Scene to MLIR. Kairo's ops are printed in the generic form, which any `mlir-opt` can carry."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import arith, builtin, func
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir import Region as MlirRegion
from xdsl.printer import Printer

from kairo_tool.diagnostics import Span
from kairo_tool.ir import construct, regions
from kairo_tool.ir.mlir import dialect, sparseflow
from kairo_tool.ir.mlir.attributes import to_attribute, to_attributes
from kairo_tool.ir.mlir.dense import print_dense
from kairo_tool.ir.mlir.types import to_mlir
from kairo_tool.ir.scenes import Call, Constant, Flow, Input, Param, Place, Region, Result, Scene, Value
from kairo_tool.ir.types import Strength, Tensor, Type, stream_of

MOST_INLINE_BYTES = 1 << 16


@dataclass(frozen=True)
class SceneText:
    text: str
    blobs: dict[str, bytes]
    spans: tuple[Span, ...]
    """The place of each `kairo.id`; 0 is the scene."""


def write_scene(scene: Scene) -> SceneText:
    writer = _Writer(scene)
    stream = io.StringIO()
    _GenericKairoPrinter(stream).print_op(builtin.ModuleOp([writer.function()]))
    return SceneText(stream.getvalue() + "\n", writer.blobs, tuple(writer.spans))


class _GenericKairoPrinter(Printer):
    def print_op(self, op: Operation) -> None:
        outer, self.print_generic_format = self.print_generic_format, isinstance(op, dialect.KairoOp)
        super().print_op(op)
        self.print_generic_format = outer

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, sparseflow.Flags):
            self.print_string(attribute.text)
        elif isinstance(attribute, builtin.DenseIntOrFPElementsAttr):
            print_dense(self, attribute)
        else:
            super().print_attribute(attribute)


class _Writer:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.blobs: dict[str, bytes] = {}
        self.spans = [scene.place] if isinstance(scene.place, Span) else []
        self.names: dict[Value, SSAValue] = {}
        self.regions: dict[Region, Operation] = {}

    def function(self) -> func.FuncOp:
        scene = self.scene
        block = self._block(scene.arguments, None)
        for fence in scene.fences:
            attributes = to_attributes(
                {"time": fence.sample, "param": fence.param.name, "value": fence.value}
            )
            block.add_op(dialect.FenceOp.create(attributes=attributes))
        results = [self.names[value] for value in scene.outputs.values()]
        block.add_op(func.ReturnOp(*results))
        function = func.FuncOp(
            scene.name,
            (block.arg_types, [result.type for result in results]),
            MlirRegion(block),
            arg_attrs=_dictionaries([_describe(argument) for argument in scene.arguments]),
            res_attrs=_dictionaries([{"kairo.name": name} for name in scene.outputs]),
        )
        function.attributes["kairo.sample_rate"] = to_attribute(scene.sample_rate)
        return function

    def _block(self, arguments: Sequence[Value], scope: Region | None) -> Block:
        block = Block(arg_types=[to_mlir(argument.type) for argument in arguments])
        self.names.update(zip(arguments, block.args, strict=True))
        for value in self.scene.values(scope):
            match value:
                case Result():
                    if value.region not in self.regions:
                        self.regions[value.region] = self._region(value.region)
                        block.add_op(self.regions[value.region])
                    self.names[value] = self.regions[value.region].results[value.index]
                case Call() | Constant():
                    operation = self._call(value, block) if isinstance(value, Call) else self._constant(value)
                    operation.attributes.update(sparseflow.attributes_for(value))
                    block.add_op(operation)
                    self.names[value] = operation.results[0]
        return block

    def _call(self, call: Call, block: Block) -> Operation:
        """An array that an op takes as an attribute is written as a constant operand, as it may be large."""
        operands: list[SSAValue] = []
        attributes = {}
        arguments = {p.name: argument for p, argument in zip(call.op.signature, call.arguments, strict=True)}
        for name in dict.fromkeys((*call.op.custom_form, *arguments)):
            argument = arguments[name]
            if isinstance(argument, np.ndarray):
                block.add_op(constant := self._constant(construct.literal(argument)))
                operands.append(constant.results[0])
            elif isinstance(argument, tuple):
                operands += [self.names[value] for value in argument]
            elif isinstance(argument, Value):
                operands.append(self.names[argument])
            else:
                attributes[name] = argument
        operation = dialect.op_class(call.op).create(
            operands=operands,
            result_types=[to_mlir(call.type)],
            attributes=to_attributes(attributes) | self._id(call.place),
        )
        if not call.rate_name:
            return operation
        return dialect.RateOp.create(
            result_types=operation.result_types,
            attributes=to_attributes({"rate_name": call.rate_name, "sample_rate": call.site.sample_rate}),
            regions=[MlirRegion(Block([operation, dialect.YieldOp.create(operands=operation.results)]))],
        )

    def _region(self, region: Region) -> Operation:
        step = (region.step,) if isinstance(region, Flow) else ()
        counts: dict[str, int | None] = {}
        if isinstance(region, Flow):
            counts = {"records": len(region.records) or None, "ends": len(region.ends) or None}
        elif stream := next((stream_of(v.type) for v in region.carried if _is_frames(v.type)), None):
            counts = dict(zip(("frames", "every"), stream.sample_rate.as_integer_ratio(), strict=True))
        block = self._block((*step, *region.carried), region)
        block.add_op(dialect.YieldOp.create(operands=[self.names[value] for value in region.yielded]))
        return (dialect.FlowOp if step else dialect.FeedbackOp).create(
            operands=[self.names[value] for value in region.operands],
            result_types=[to_mlir(type_) for type_ in regions.result_types(region)],
            attributes=self._id(region.place) | to_attributes(counts),
            regions=[MlirRegion(block)],
        )

    def _constant(self, value: Constant) -> Operation:
        assert value.constant is not None
        if value.type.strength is Strength.LOADED:
            return self._loaded(value.constant, value.type)
        type_, array = to_mlir(value.type), np.ascontiguousarray(value.constant, value.type.element.numpy)
        if isinstance(type_, builtin.Float64Type):
            return arith.ConstantOp(builtin.FloatAttr(array.item(), type_))
        if isinstance(type_, builtin.IntegerType):
            return arith.ConstantOp(builtin.IntegerAttr(array.item(), type_))
        data = array.tobytes()
        plain = value.type.element.width == 1 and not value.type.element.components
        if isinstance(type_, builtin.TensorType) and plain and 0 < len(data) <= MOST_INLINE_BYTES:
            return arith.ConstantOp(builtin.DenseIntOrFPElementsAttr(type_, builtin.BytesAttr(data)))
        return self._blob(data, type_)

    def _loaded(self, array: np.ndarray, type_: Type) -> Operation:
        """In its own precision, unless what was computed from a file has more digits than that."""
        with np.errstate(over="ignore"):
            narrow = array.astype(type_.element.numpy)
        if np.array_equal(narrow, array, equal_nan=True):
            return self._blob(narrow.tobytes(), to_mlir(type_), loaded=str(type_.element.dtype))
        return self._blob(array.tobytes(), to_mlir(type_), loaded="f64")

    def _blob(self, data: bytes, type_: Attribute, **attributes: str) -> Operation:
        if len(data) <= MOST_INLINE_BYTES:
            attributes["hex"] = data.hex()
        else:
            attributes["file"] = hashlib.sha256(data).hexdigest()[:32]
            self.blobs[attributes["file"]] = data
        return dialect.BlobOp.create(result_types=[type_], attributes=to_attributes(attributes))

    def _id(self, place: Place) -> dict[str, Attribute]:
        if isinstance(place, Span):
            self.spans.append(place)
            place = len(self.spans) - 1
        return to_attributes({"kairo.id": place})


def _is_frames(type_: Type) -> bool:
    return isinstance(type_, Tensor) and not type_.is_stream


def _describe(argument: Input | Param) -> dict[str, Any]:
    attributes: dict[str, Any] = {"kairo.name": argument.name}
    if isinstance(argument, Param):
        attributes |= {"kairo.default": argument.default, "kairo.unit": argument.unit}
        attributes["kairo.level"] = argument.is_level or None
        if argument.range:
            attributes |= {"kairo.min": argument.range.min, "kairo.max": argument.range.max}
    elif isinstance(argument.type, Tensor) and not argument.type.is_stream:
        attributes["kairo.shape"] = ["?" if size is None else size for size in argument.type.shape]
    return attributes


def _dictionaries(entries: Sequence[dict[str, Any]]) -> builtin.ArrayAttr[builtin.DictionaryAttr] | None:
    return builtin.ArrayAttr(builtin.DictionaryAttr(to_attributes(e)) for e in entries) if entries else None
