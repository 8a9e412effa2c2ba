"""A program as one function. Element-wise work and gathers are fused into the `linalg.generic` that needs
them."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from kairo_plugins.targets.linalg.fourier import transformed
from kairo_plugins.targets.linalg.operations import operation
from kairo_plugins.targets.linalg.points import COPIES, POINTWISE, Points, is_gathered
from kairo_plugins.targets.linalg.tensor_cycles import cycle_of_tensors
from kairo_plugins.targets.linalg.values import Array, Named
from kairo_plugins.targets.linalg.writer import Coordinates, Writer, listed
from kairo_tool.api import (
    I64,
    Node,
    Program,
    Size,
    constant,
    divided,
    node,
    region,
    select,
    sizes_of,
    variables,
)
from kairo_tool.api import primitives as p

_ELEMENTS = {
    "float16": "f16", "float32": "f32", "float64": "f64", "int32": "i32",
    "complex64": "complex<f32>", "complex128": "complex<f64>",
}  # fmt: skip


class SceneFunction:
    def __init__(self, program: Program) -> None:
        self.program, self.writer = program, Writer()
        self.points = Points(program, self.writer)
        self.arrays, self.wanted = self.points.arrays, _wanted_as_tensors(program)

    def text(self) -> str:
        program, writer = self.program, self.writer
        arguments = ", ".join(f"{array.name}: {array.type}" for array in self._arguments())
        for requirement in program.requirements:
            writer.require(requirement.condition, requirement.message)
        self._block(None)
        none = constant(variables.NO_OFFENCE, I64)
        for check in program.checks:
            offences = self.arrays[check]
            if offences.shape:
                offences = writer.reduce(
                    offences, [0], none, lambda first, x: select(first.equal(none), x, first)
                )
            writer.require(offences.at().equal(none), p.Check.of(check).message)
        results = list(map(self._output, program.signature["outputs"], program.outputs))
        writer.scopes.line(f"return {listed(*results)}")
        types = ", ".join(result.type for result in results)
        return f"func.func @{program.name}({arguments}) -> ({types}) {region(writer.scopes.open[0].lines)}\n"

    def _arguments(self) -> list[Array]:
        """The inputs and then the params. A scene with generators and no input stream takes its length
        last."""
        signature, writer, arguments = self.program.signature, self.writer, self.points.arguments
        writer.sizes[variables.GROUP] = writer.index(1)
        for port in signature["inputs"]:
            names = [variables.axis_variable(port["name"], k) for k in range(len(port["shape"]))]
            shape = [n if isinstance(n, int) else name for n, name in zip(port["shape"], names, strict=True)]
            if port["kind"] == "stream" and variables.SAMPLES not in writer.sizes:
                shape[0] = names[0] = variables.SAMPLES
            array = Array(
                f"%arg{len(arguments)}",
                _ELEMENTS[port["dtype"]],
                (*shape, *filter(None, [port["components"]])),
            )
            arguments[port["name"]] = array
            for axis, name in enumerate(names):
                writer.sizes[name] = writer.emit(
                    f"tensor.dim {array.name}, {writer.index(axis)} : {array.type}"
                )
        scalars = [
            (param["name"], _ELEMENTS[param["dtype"]], variables.param_variable(param["name"]))
            for param in signature["params"]
        ]
        for name, element, variable in (
            scalars + [("samples", "i64", variables.SAMPLES)] * signature["generates"]
        ):
            array = arguments[name] = Array(f"%arg{len(arguments)}", element, ())
            if not array.dtype.is_float:
                writer.sizes[variable] = writer.emit(
                    f"arith.index_cast {writer.scalars([array.at()])[0]} : {element} to index"
                )
        writer.sizes.setdefault(variables.SAMPLES, writer.index(0))
        return list(arguments.values())

    def _output(self, port: Mapping[str, Any], value: Node) -> Array:
        shape, count = self.points.shape(value), port["components"]
        if len(value.operands) == 1 and not count:
            return self._array(value.operands[0], shape)

        def at(point: Coordinates) -> Sequence[Node]:
            parts = self.points.at(value.operands, point[: len(shape)])
            if not count:
                return parts
            return [
                functools.reduce(
                    lambda rest, k: select(point[-1].equal(k), parts[k], rest), range(1, count), parts[0]
                )
            ]

        return self.writer.map([*shape, *filter(None, [count])], at, is_complex=not count)[0]

    def _array(self, value: Node, shape: Sequence[Size]) -> Array:
        """A tensor of just that shape."""
        if value in self.arrays and self.arrays[value].shape == tuple(shape):
            return self.arrays[value]
        return self.writer.map(shape, lambda point: self.points.at([value], point))[0]

    def _block(self, scope: int | None) -> None:
        for unit in self.program.order(scope):
            if isinstance(unit, int):
                self._flow(unit)
            elif any(value.is_a(p.DelayLine) for value in unit) and any(len(v.space) > 1 for v in unit):
                cycle_of_tensors(self.points, unit, self.wanted)
            elif any(value.is_a(p.State, p.DelayLine) for value in unit):
                self._recurrence(unit)
            elif not unit[0].is_a(p.Carried, p.Result, p.Output):
                self._value(unit[0])

    def _value(self, value: Node) -> None:
        points, shape = self.points, self.points.shape(value)
        points.pad_sources(value)
        if value.is_a(p.FftInput):
            points.spectra[value] = transformed(
                self.writer, value, [self._array(part, shape) for part in value.operands]
            )
        elif value.is_a(*COPIES):
            self.arrays[value] = self._array(value.operands[0], shape)
        elif not value.is_a(*POINTWISE):
            self.arrays[value] = operation(points, value)
        elif (
            isinstance(given := value.primitive, p.Input)
            and given.width == 1
            and (array := points.arguments[given.input]).shape[len(shape) :] == ()
        ):
            is_alike = array.type == replace(array, shape=shape).type
            cast = f"tensor.cast {listed(array)} to "
            self.arrays[value] = (
                replace(array, shape=shape) if is_alike else self.writer.define(cast, array.element, shape)
            )
        elif value in self.wanted:
            self.arrays[value] = self._array(value, shape)

    def _flow(self, loop: int) -> None:
        program, writer, arrays = self.program, self.writer, self.arrays
        carried, results = (
            program.variables(loop),
            [v for v in program.nodes if v.primitive.awaited_loop == loop],
        )
        records = [result for result in results if result.operands[0].is_a(p.Record)]

        def step(number: Node, values: list[Array]) -> list[Array]:
            self.points.steps[loop] = number
            arrays.update(zip(carried, values, strict=False))
            self._block(loop)
            kept = (
                self._recorded(*pair, number) for pair in zip(records, values[len(carried) :], strict=True)
            )
            return [*(self._array(program.updates[v], arrays[v].shape) for v in carried), *kept]

        initial = [self._array(v.operands[0], self.points.shape(v)) for v in carried]
        initial += (writer.empty(result.dtype, self.points.shape(result)) for result in records)
        final = dict(
            zip((*carried, *records), writer.loop(program.loops[loop].steps, initial, step), strict=True)
        )
        arrays |= {result: final.get(result) or final[result.operands[0]] for result in results}

    def _recorded(self, result: Node, so_far: Array, step: Node) -> Array:
        writer, (record,) = self.writer, result.operands
        count, rest = divided(step + 1, writer.number(p.Record.of(record).every))
        return writer.changed_if(
            rest.equal(0), so_far, lambda: writer.with_slice(self.arrays[record], so_far, count - 1)
        )

    def _recurrence(self, cycle: Sequence[Node]) -> None:
        """A loop over the samples, which carries the states and the streams that are read elsewhere or
        later."""
        updates, writer = self.program.updates, self.writer
        states = [value for value in cycle if value.is_a(p.State)]
        streams = [value for value in cycle if value in self.wanted and not value.is_a(p.DelayLine)]
        (length,) = self.points.shape(cycle[0])

        def sample(n: Node, carried: list[Any]) -> list[Node | Array]:
            self.arrays |= zip(streams, carried[len(states) :], strict=True)
            values = self.points.at(
                [*(updates[state] for state in states), *streams],
                [n],
                dict(zip(states, carried, strict=False)),
                streams,
            )
            names = writer.scalars(values)
            values = [node(Named(name), value.dtype, ()) for name, value in zip(names, values, strict=True)]
            written = zip(values[len(states) :], streams, strict=True)
            return [
                *values[: len(states)],
                *(writer.inserted(x, self.arrays[stream], n) for x, stream in written),
            ]

        initial: list[Any] = [
            *(constant(0, state.dtype) for state in states),
            *(writer.filled(constant(0, x.dtype), [length]) for x in streams),
        ]
        self.arrays |= zip(streams, writer.loop(length, initial, sample)[len(states) :], strict=True)


def _wanted_as_tensors(program: Program) -> set[Node]:
    """Those that are gathered, or that would else be computed more than once."""
    cycles = {
        value: cycle[0]
        for cycle in program.recurrences
        if any(v.is_a(p.State, p.DelayLine) for v in cycle)
        for value in cycle
    }
    wanted = {program.updates[value] for value in cycles if value.is_a(p.DelayLine)}
    users: defaultdict[Node, set[Node]] = defaultdict(set)
    for state in (value for value in cycles if value.is_a(p.State)):
        users[program.updates[state]].add(cycles[state])
    for value in reversed(program.nodes):
        if value in cycles:
            wanted |= {value} if users[value] - {cycles[value]} else set()
        elif value.operands and (
            len(users[value]) > 1 or any(_is_elsewhere(program, value, user) for user in users[value])
        ):
            wanted.add(value)
        is_fused = value.is_a(*POINTWISE, *COPIES, p.Output, p.FftInput)
        own = (
            {cycles[value]}
            if value in cycles
            else {value}
            if value in wanted or not value.is_a(*POINTWISE)
            else users[value]
        )
        for operand, access in value.reads:
            if is_fused and not is_gathered(access):
                users[operand] |= own
            else:
                wanted.add(operand)
    return wanted


def _is_elsewhere(program: Program, value: Node, user: Node) -> bool:
    is_stretched = len(value.space) != len(user.space) or sizes_of(value.space) != sizes_of(user.space)
    return is_stretched or program.scopes[value] != program.scopes[user]
