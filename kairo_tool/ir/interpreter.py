"""Runs a program in NumPy, one primitive at a time. It says what the program means after any pass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool import graph
from kairo_tool.errors import KairoError
from kairo_tool.ir import size
from kairo_tool.ir.access import SAME_POINT
from kairo_tool.ir.fences import inline_fences
from kairo_tool.ir.lengths import stream_lengths
from kairo_tool.ir.node import Node
from kairo_tool.ir.primitives import Check
from kairo_tool.ir.program import Program
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import sizes_of
from kairo_tool.ir.variables import GROUP, NO_OFFENCE, OFFENCE, SAMPLES, axis_variable, param_variable
from kairo_tool.runtime.integers import evaluate, formatted


def interpret(program: Program, arguments: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The outputs of one whole call with these keywords. Its `events` hold for all instances."""
    fences = sorted([*program.fences, *arguments.get("events", ())], key=lambda fence: fence[0])
    with np.errstate(all="ignore"):
        return _Interpreter(inline_fences(replace(program, fences=tuple(fences))), arguments).outputs()


class _Interpreter:
    """Also the `Call` that primitives are given."""

    def __init__(self, program: Program, given: Mapping[str, Any]) -> None:
        self.program, self.tables, self.lengths = program, program.tables, stream_lengths(program)
        self.steps: dict[int, int] = {}
        self.values: dict[Node, Any] = {}
        self.sample: int | None = None
        """Within a cycle of feedback, the one that is being computed."""

        ports, params = program.signature["inputs"], program.signature["params"]
        arrays = {port["name"]: _real_parts(given[port["name"]], port) for port in ports}
        arrays |= {
            p["name"]: np.asarray(given.get(p["name"], p["default"]), float)[..., None] for p in params
        }
        ranks = {port["name"]: len(port["shape"]) for port in ports}
        batches = {name: array.shape[: -1 - ranks.get(name, 0)] for name, array in arrays.items()}
        self.batch = np.broadcast_shapes(*batches.values())
        self.instances, self.group = math.prod(self.batch), math.prod(self.batch[-1:])
        self.arguments: dict[str, np.ndarray] = {}
        for name, array in arrays.items():
            shape = array.shape[len(batches[name]) :]
            self.arguments[name] = np.broadcast_to(array, self.batch + shape).reshape(self.instances, *shape)

        streams = [self.arguments[port["name"]].shape[1] for port in ports if port["kind"] == "stream"]
        self.variables = {SAMPLES: streams[0] if streams else given.get("samples", 0), GROUP: self.group}
        for name, rank in ranks.items():
            self.variables |= {axis_variable(name, k): self.arguments[name].shape[1 + k] for k in range(rank)}
        integers = (param["name"] for param in params if param["dtype"] == "int32")
        self.variables |= {param_variable(name): int(arrays[name].flat[0]) for name in integers}

    def size(self, value: Size) -> int:
        return evaluate(size.to_json(value), self.variables)

    def shape(self, value: Node) -> tuple[int, ...]:
        length = [self.lengths[value]] if value in self.lengths else []
        return tuple(max(self.size(n), 0) for n in (*length, *sizes_of(value.space)))

    def indices(self, value: Node) -> tuple[np.ndarray, ...]:
        ranges = list(map(np.arange, self.shape(value)))
        return np.ix_(*(ranges if self.sample is None else [[self.sample], *ranges[1:]]))

    def outputs(self) -> dict[str, np.ndarray]:
        for requirement in self.program.requirements:
            if not self.size(requirement.condition):
                raise KairoError(formatted(requirement.message, map(self.size, requirement.values)))
        self._run(None)
        for check in self.program.checks:
            for offence in self.values[check][self.values[check] != NO_OFFENCE]:
                self.variables[OFFENCE] = int(offence)
                raise KairoError(formatted(Check.of(check).message, map(self.size, Check.of(check).shown)))
        ports = zip(self.program.signature["outputs"], self.program.outputs, strict=True)
        return {port["name"]: self._output(port, value) for port, value in ports}

    def _output(self, port: Mapping[str, Any], value: Node) -> np.ndarray:
        parts = [np.broadcast_to(part, (self.instances, *self.shape(value))) for part in self.values[value]]
        array: np.ndarray = np.stack(parts, axis=-1).view(port["dtype"])
        array = array.reshape(self.batch + array.shape[1 : None if port["components"] else -1])
        if not self.batch or port["last_batch_axis"] == "whole":
            return array
        return array.take([0] if port["last_batch_axis"] == "kept" else 0, axis=len(self.batch) - 1)

    def _run(self, scope: int | None) -> None:
        """The whole scene, or one step of a flow."""
        for unit in self.program.order(scope):
            if isinstance(unit, int):
                self._repeat(unit)
            elif any(value in self.program.updates and value.primitive.keeps_state(value) for value in unit):
                self._recur(unit)
            elif unit[0] not in self.program.updates and unit[0].primitive.awaited_loop is None:
                self.values[unit[0]] = self._computed(unit[0])

    def _repeat(self, loop: int) -> None:
        program, values = self.program, self.values
        variables = program.variables(loop)
        results = [value for value in program.nodes if value.primitive.awaited_loop == loop]
        history: dict[Node, list[np.ndarray]] = {result.operands[0]: [] for result in results}
        values |= {variable: self._fitted(values[variable.operands[0]], variable) for variable in variables}
        for step in range(self.size(program.loops[loop].steps)):
            self.steps[loop] = step
            self._run(loop)
            for kept in history.keys() - variables:
                history[kept].append(values[kept])
            values |= {variable: values[program.updates[variable]] for variable in variables}
            if any(v.primitive.stops_flow and (values[v] == -1).all() for v in variables):
                break
        for result in results:
            (kept,) = result.operands
            arrays = [values[kept]] if kept in variables else history[kept]
            stacked = np.empty((self.instances, len(arrays), *self.shape(kept)), kept.dtype.numpy)
            for step, array in enumerate(arrays):
                stacked[:, step] = array
            values[result] = result.primitive.evaluate(self, result, stacked)

    def _recur(self, cycle: Sequence[Node]) -> None:
        """One sample after another. A state has its update's last sample, and a delay line all of them."""
        updates, values, members = self.program.updates, self.values, set(cycle)
        order = [v for v in graph.walk(cycle, lambda v: v.operands if v in members else ()) if v in members]
        length = self.shape(order[0])[0]
        values |= {
            v: np.zeros((self.instances, length + 1, *self.shape(v)[1:]), v.dtype.numpy) for v in order
        }
        for self.sample in range(length):
            for value in (value for value in order if value not in updates):
                values[value][:, self.sample, None] = self._evaluated(value)
            for value in (value for value in order if value in updates):
                at = self.sample + (not value.primitive.is_given)
                values[value][:, at, None] = self._aligned(updates[value], value)
        self.sample = None
        values |= {value: values[value][:, :length] for value in order}

    def _computed(self, value: Node) -> Any:
        result = self._evaluated(value)
        if isinstance(result, tuple):
            return result
        return self._fitted(np.asarray(result).astype(value.dtype.numpy), value)

    def _evaluated(self, value: Node) -> Any:
        operands = (
            self._aligned(x, value) if access == SAME_POINT else self.values[x] for x, access in value.reads
        )
        return value.primitive.evaluate(self, value, *operands)

    def _aligned(self, operand: Node, reader: Node) -> np.ndarray:
        array: np.ndarray = self.values[operand]
        if self.sample is not None and len(operand.space) == len(reader.space) and operand.space[0] != 1:
            return array[:, self.sample, None]
        if operand in self.lengths and reader in self.lengths:
            array = array[:, : self.shape(reader)[0]]
        return np.expand_dims(array, tuple(range(1, 1 + len(reader.space) - len(operand.space))))

    def _fitted(self, array: np.ndarray, value: Node) -> np.ndarray:
        shape = self.shape(value)
        array = array[:, : shape[0]] if value in self.lengths and array.ndim > 1 else array
        return np.broadcast_to(array, (len(array) if array.ndim else 1, *shape))


def _real_parts(given: Any, port: Mapping[str, Any]) -> np.ndarray:
    """With a last axis over those of an element."""
    array = np.asarray(given, port["dtype"])
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1)
    return array if port["components"] else array[..., None]
