"""MLIR to scenes. Reading verifies: every op goes through its type rule again."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue

from kairo_tool.diagnostics import CompileError, Diagnostic
from kairo_tool.errors import suggest
from kairo_tool.ir import construct, declared, regions
from kairo_tool.ir.dtype import DType
from kairo_tool.ir.mlir import dialect, sparseflow
from kairo_tool.ir.mlir.attributes import from_attributes
from kairo_tool.ir.mlir.foreign import promised, read_foreign
from kairo_tool.ir.mlir.maker import Maker
from kairo_tool.ir.mlir.operations import (
    attributes_of,
    bind,
    check_attributes,
    entry_of,
    only_block,
    port_attributes,
)
from kairo_tool.ir.mlir.parser import Module, name_of, parse_module
from kairo_tool.ir.mlir.standard import read_constant
from kairo_tool.ir.mlir.types import StreamType, check_agrees, from_mlir, stated_attributes
from kairo_tool.ir.op import Op
from kairo_tool.ir.scenes import Feedback, Fence, Flow, Input, Param, Region, Scene, Value
from kairo_tool.ir.types import Field, Mismatch, Scalar, Stream, Strength, Tensor, stream_of
from kairo_tool.units import Unit

MOST_OPS, MOST_NESTED_CALLS = 100_000, 64

_WrittenTypes = tuple[Operation, Sequence[Attribute], Sequence[Value]]


def read_scenes(
    text: str,
    ops: Sequence[Op],
    rates: Mapping[str, int],
    *,
    file: str | None = None,
    blobs: Mapping[str, bytes] = {},
    input_rates: Mapping[str, int] = {},
    is_reprinted: bool = False,
) -> list[Scene]:
    """Each public function as a scene. Places are lines of `file` if it is given, else op ids.
    Masks are promises in a file, and else taken as they stand."""
    module = parse_module(Module(text, file, is_reprinted=is_reprinted), ops)
    by_name = {op.qualified_name: op for op in ops}
    scenes, errors = [], list[Diagnostic]()
    for operation in module.operations:
        try:
            if not isinstance(operation, func.FuncOp):
                raise CompileError.at(module.place(operation), f"expected func.func, not {operation.name}")
            if operation.sym_visibility is None or operation.sym_visibility.data == "public":
                scenes.append(_Reader(module, by_name, rates, blobs, input_rates).scene(operation))
        except CompileError as error:
            errors += error.diagnostics
    if errors:
        raise CompileError(*errors)
    return scenes


@dataclass
class _Reader:
    module: Module
    ops: Mapping[str, Op]
    rates: Mapping[str, int]
    blobs: Mapping[str, bytes]
    input_rates: Mapping[str, int]
    values: dict[SSAValue, Value] = field(default_factory=dict)
    params: dict[str, Param] = field(default_factory=dict)
    fences: list[Fence] = field(default_factory=list)
    sampled: set[Value] = field(default_factory=set)
    """Streams that may be written as scalars."""
    scene_rate: int = 0
    block_rate: tuple[str | None, int] | None = None
    region: Region | None = None
    callers: list[func.FuncOp] = field(default_factory=list)
    spent: int = 0
    unchecked: list[_WrittenTypes] | None = None
    """In a flow whose types may yet widen: the written types, to be checked once they have settled."""

    @contextmanager
    def _at(self, operation: Operation) -> Iterator[None]:
        try:
            yield
        except Mismatch as mismatch:
            raise CompileError.at(self.module.place(operation), str(mismatch), mismatch.mlir_hint) from None

    def scene(self, function: func.FuncOp) -> Scene:
        with self._at(function):
            if len(function.body.blocks) != 1 or not isinstance(function.body.block.last_op, func.ReturnOp):
                raise Mismatch("a scene's function must be one block that ends in a return")
            block = function.body.block
            arguments = [self._argument(function, argument) for argument in block.args]
            streams = [stream for argument in arguments if (stream := stream_of(argument.type))]
            stated = from_attributes(function.attributes, "kairo.").get("sample_rate", self.rates["audio"])
            rates = [declared.checked_rate(float(s.sample_rate), "an input's rate") for s in streams]
            self.scene_rate = rates[0] if rates else declared.checked_rate(stated, "sample_rate")

            results = self._function(function, arguments)
            if self.module.is_reprinted:
                pairs = zip(results, function.function_type.outputs.data, strict=True)
                results = [self._maker(function).as_written(*pair) for pair in pairs]
            self._check_types(function, function.function_type.outputs.data, results)
            names = [
                port_attributes(function.res_attrs, k).get("name", f"out{k}") for k in range(len(results))
            ]
            for name in names:
                construct.check_name(name)
            if len(set(names)) < len(names):
                raise Mismatch("two results have the same kairo.name")
            outputs = dict(zip(names, results, strict=True))
            place = self.module.place(function)
            return construct.scene(
                function.sym_name.data, self.scene_rate, arguments, outputs, self.fences, place
            )

    def _argument(self, function: func.FuncOp, argument: BlockArgument) -> Input | Param:
        stated, place = port_attributes(function.arg_attrs, argument.index), self.module.place(function)
        name = str(stated.get("name", f"arg{argument.index}"))
        type_ = from_mlir(argument.type, self.rates, self.input_rates.get(name, self.rates["audio"]))
        value: Input | Param
        if isinstance(type_, Scalar):
            default = stated.get("default", None if argument.uses else 0)
            unit = next((unit for unit in Unit if unit == stated.get("unit")), None)
            value = self.params[name] = construct.param(
                name, type_.element, default, unit, place, stated.get("min"), stated.get("max")
            )
            value.is_level = bool(stated.get("level"))
        else:
            if isinstance(type_, Stream | Field):
                declared.check_element(type_.kind, type_.element)
            if isinstance(type_, Tensor) and isinstance(names := stated.get("shape"), list):
                type_ = _with_size_names(type_, names)
            value = Input(type_, name, place=place)
        return value

    def _maker(self, operation: Operation) -> Maker:
        return Maker(self.ops, self.scene_rate, self.module.place(operation))

    def _function(self, function: func.FuncOp, arguments: Sequence[Value]) -> list[Value]:
        """A call is inlined, so each has masks of its own."""
        block, make = function.body.block, self._maker(function)
        if function in self.callers or len(self.callers) >= MOST_NESTED_CALLS:
            raise Mismatch(f"@{function.sym_name.data} calls itself, or calls are nested beyond the limit")
        self.callers.append(function)
        for k, (name, value) in enumerate(zip(block.args, arguments, strict=True)):
            self.values[name] = promised(make, value, entry_of(function.arg_attrs, k))
        try:
            results = self._block(block)
        finally:
            self.callers.pop()
        return [promised(make, value, entry_of(function.res_attrs, k)) for k, value in enumerate(results)]

    def _block(self, block: Block) -> list[Value]:
        """What the block returns or yields."""
        for operation in block.ops:
            with self._at(operation):
                if any(operand not in self.values for operand in operation.operands):
                    raise Mismatch(f"an operand of {operation.name} is used before its definition")
                operands = [self.values[operand] for operand in operation.operands]
                if isinstance(operation, func.ReturnOp | dialect.YieldOp):
                    if operation is not block.last_op:
                        raise Mismatch(f"{operation.name} must be the last op of its block")
                    return operands
                self.spent += 1
                if self.spent > MOST_OPS and len(self.callers) > 1:
                    raise Mismatch(f"inlining makes this scene larger than the limit of {MOST_OPS:,} ops")
                results = self._operation(operation, operands)
                if isinstance(operation, dialect.KairoOp):
                    self._check_types(operation, operation.result_types, results)
                for name, value in zip(operation.results, results, strict=True):
                    self.values[name] = self._with_masks(value, operation)
        return []

    def _with_masks(self, value: Value, operation: Operation) -> Value:
        if not any(name.startswith(sparseflow.PREFIX) for name in operation.attributes):
            return value
        if self.module.file:
            return promised(self._maker(operation), value, operation.attributes)
        sparseflow.restore(value, operation.attributes)
        return value

    def _check_types(
        self, operation: Operation, written: Sequence[Attribute], values: Sequence[Value]
    ) -> None:
        if len(written) != len(values):
            raise Mismatch(f"{len(written)} result types are written, but there are {len(values)} results")
        if self.unchecked is not None:
            self.unchecked.append((operation, written, values))
            return
        for type_, value in zip(written, values, strict=True):
            as_scalar = value in self.sampled and not isinstance(type_, StreamType)
            sample = Scalar(value.type.element, strength=Strength.PARAM)
            with self._at(operation):
                check_agrees(type_, sample if as_scalar else value.type, self.rates)

    def _operation(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        match operation:
            case dialect.CallOp():
                return [self._call(operation, operands)]
            case func.CallOp() if callee := self.module.functions.get(operation.callee.root_reference.data):
                if len(operands) != len(callee.body.block.args) or len(operation.results) != len(
                    callee.function_type.outputs
                ):
                    raise Mismatch(f"the call does not fit the type of @{callee.sym_name.data}")
                return self._function(callee, operands)
            case dialect.BlobOp():
                return [self._blob(operation)]
            case dialect.RateOp():
                return self._rate(operation, operands)
            case dialect.FlowOp():
                return self._flow(operation, operands)
            case dialect.HopOp():
                return self._hop(operation, operands)
            case dialect.FeedbackOp():
                return self._feedback(operation)
            case dialect.FenceOp():
                check_attributes(operation, ("time", "param", "value"))
                self._fence(bind(operation, operands))
                return []
        make = self._maker(operation)
        if name_of(operation) == "arith.constant":
            return [read_constant(make, operation, fills=self.module.is_reprinted)]
        results = read_foreign(make, operation, operands, self.values)
        self.sampled.update(() if self.sampled.isdisjoint(operands) else results)
        return results

    def _call(self, operation: dialect.CallOp, operands: list[Value]) -> Value:
        op, given = operation.DEFINITION, bind(operation, operands)
        check_attributes(operation, [parameter.name for parameter in op.signature])
        rate_name, rate = self._generator_rate(operation) if op.generates else (None, self.scene_rate)
        written = next((from_mlir(type_, self.rates, rate) for type_ in operation.result_types), None)
        place, serial = self.module.place(operation), self.module.offsets[operation]
        value = construct.call(op, given, rate, place, rate_name, serial, written, self.region)
        if op.samples or not self.sampled.isdisjoint(operands):
            self.sampled.add(value)
        return value

    def _generator_rate(self, operation: dialect.CallOp) -> tuple[str | None, int]:
        """That of its block, else the one that its type states, else the op's own."""
        if self.block_rate:
            return self.block_rate
        written = next(iter(operation.result_types), None)
        if written and stated_attributes(written).keys() & {"rate", "sample_rate"}:
            stream = from_mlir(written, self.rates, self.scene_rate)
            if isinstance(stream, Stream):
                return None, declared.checked_rate(float(stream.sample_rate), "a generator's rate")
        name = operation.DEFINITION.generates
        return (None, self.scene_rate) if name is None or name == "audio" else (name, self.rates[name])

    def _blob(self, operation: dialect.BlobOp) -> Value:
        stated = attributes_of(operation)
        if "hex" not in stated and stated.get("file") not in self.blobs:
            raise Mismatch(
                "this large constant's data is not in the text", "build from the source that loads it"
            )
        try:
            type_ = from_mlir(operation.result_types[0], self.rates, self.scene_rate)
            data = bytes.fromhex(stated["hex"]) if "hex" in stated else self.blobs[stated["file"]]
            shape: tuple[Any, ...] = type_.shape if isinstance(type_, Tensor) else ()
            components = type_.element.components
            shape += (components,) if components else ()
            stored = replace(type_.element, dtype=DType(stated.get("loaded", type_.element.dtype)))
            array = np.frombuffer(data, stored.numpy).reshape(shape)
        except (IndexError, TypeError, ValueError):
            raise Mismatch("the constant's data does not fit its type") from None
        if "loaded" in stated:
            return construct.loaded(array, type_.element)
        return construct.literal(array, components=components)

    def _rate(self, operation: dialect.RateOp, operands: list[Value]) -> list[Value]:
        check_attributes(operation, operation.POSITIONS)
        stated = bind(operation, operands)
        name = stated.get("rate_name")
        if not isinstance(name, str) or name not in self.rates:
            raise Mismatch(f"unknown rate '{name}'", suggest(str(name), self.rates))
        rate = declared.checked_rate(stated.get("sample_rate", self.rates[name]), "sample_rate")
        outer, self.block_rate = self.block_rate, (name, rate)
        try:
            return self._block(only_block(operation, arguments=0))
        finally:
            self.block_rate = outer

    def _flow(self, operation: dialect.FlowOp, operands: list[Value]) -> Sequence[Value]:
        stated = attributes_of(operation)
        if "steps" in stated:
            operands = [construct.literal(stated["steps"]), *operands]
        if not operands:
            raise Mismatch("a flow needs its number of steps")
        records = stated.get("records", 0)
        if not isinstance(records, int) or not 0 <= records < len(operands):
            raise Mismatch(f"a flow with {len(operands)} operands cannot have {records} records")
        ends = stated.get("ends", 0)
        if not isinstance(ends, int) or ends < 0:
            raise Mismatch(f"a flow cannot have {ends} ends")
        (steps, *initial), intervals = (
            operands[: len(operands) - records],
            operands[len(operands) - records :],
        )
        block, outer = only_block(operation, arguments=1 + len(initial)), self.region

        outer_checks, checks = self.unchecked, list[_WrittenTypes]()

        def body(flow: Flow) -> list[Value]:
            self.unchecked = checks
            checks.clear()
            try:
                yielded = self._region_body(
                    flow, block, (flow.step, *flow.carried), records + ends * (1 + len(initial))
                )
            except CompileError:
                # An op may need the field that the block's type states, where a variable starts as a number.
                types = (from_mlir(type_, self.rates, self.scene_rate) for type_ in block.arg_types[1:])
                if wider := regions.wider_than(flow, list(types)):
                    return wider
                raise
            for value, every in zip(yielded[len(initial) :], intervals, strict=False):
                regions.record(flow, value, every)
            for at in range(len(initial) + records, len(yielded), 1 + len(initial)):
                regions.end(flow, yielded[at], yielded[at + 1 : at + 1 + len(initial)])
            return yielded[: len(initial)]

        try:
            results = regions.flow(steps, initial, body, outer, self.module.place(operation))
        finally:
            self.unchecked = outer_checks
        self._check_types(operation, block.arg_types, [self.values[argument] for argument in block.args])
        for check in checks:
            self._check_types(*check)
        return results

    def _hop(self, operation: dialect.HopOp, operands: list[Value]) -> list[Value]:
        """Hops of any size give the same result, so the block is read as if it stood outside."""
        check_attributes(operation, operation.POSITIONS)
        stated = bind(operation, operands)
        start, size = (construct.whole_number(stated.get(name)) for name in ("start", "size"))
        if start != 0 or size is None or size < 1:
            raise Mismatch("a hop must start at the constant 0, and have a constant size of 1 or more")
        takes_index = any(block.args for region in operation.regions for block in region.blocks)
        block = only_block(operation, arguments=int(takes_index))
        for argument in block.args:
            _, rate = self.block_rate or (None, self.scene_rate)
            self.values[argument] = construct.call(
                self.ops["kairo.schedule.position"], {}, rate, self.module.place(operation)
            )
            self.sampled.add(self.values[argument])
        return self._block(block)

    def _feedback(self, operation: dialect.FeedbackOp) -> Sequence[Value]:
        block, outer = only_block(operation, arguments=len(operation.results)), self.region
        _, rate = self.block_rate or (None, self.scene_rate)
        types = [from_mlir(argument.type, self.rates, rate) for argument in block.args]
        frames, every = (attributes_of(operation).get(name) for name in ("frames", "every"))
        if isinstance(frames, int) and isinstance(every, int) and min(frames, every) > 0:
            types = [
                replace(t, frame_rate=Fraction(frames, every)) if isinstance(t, Tensor) else t for t in types
            ]
        guesses = [type_ for type_ in types if isinstance(type_, Stream | Tensor) and stream_of(type_)]
        if not guesses or len(guesses) != len(types):
            raise Mismatch(f"the block of {operation.name} takes one or more streams")

        def body(region: Feedback) -> list[Value]:
            return self._region_body(region, block, region.carried)

        return regions.feedback(guesses, body, outer, self.module.place(operation))

    def _region_body(
        self, region: Region, block: Block, arguments: Sequence[Value], further: int = 0
    ) -> list[Value]:
        self.values.update(zip(block.args, arguments, strict=True))
        self.region = region
        try:
            following = self._block(block)
        finally:
            self.region = region.parent
        if len(following) != len(region.carried) + further:
            raise Mismatch(f"the region carries {len(region.carried)} values, but yields {len(following)}")
        return following

    def _fence(self, stated: Mapping[str, Any]) -> None:
        if (time := construct.whole_number(stated.get("time"))) is None:
            raise Mismatch("the time of a fence must be a constant number of samples")
        # With no param to change, a fence only splits a block, and no split changes a result.
        if "param" in stated:
            name = str(stated["param"])
            if name not in self.params:
                raise Mismatch(f"the scene has no param '{name}'", suggest(name, self.params))
            self.fences.append(construct.fence(time, self.params[name], stated.get("value")))


def _with_size_names(tensor: Tensor, names: Sequence[Any]) -> Tensor:
    shape = list(tensor.shape)
    for axis, name in enumerate(names[: tensor.rank]):
        if shape[axis] is None and name != "?":
            shape[axis] = str(name)
    return replace(tensor, shape=tuple(shape))
