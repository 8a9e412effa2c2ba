"""A scene in primitives: what `lower` makes and every target reads.

Besides the functions of the map primitive, with `cast`, `bitcast`, `select` and `broadcast`, a
node is one of these. `Builder` makes them and says what they mean.

    op             operands               attributes                what it is
    constant                              value
    input, table                          name, part, width         one real part of an array in memory
    param                                 name
    instance, index                       (axis)
    extent                                size, is_time             a size, as a number
    take           source, indices        boundary                  anywhere on the source's last axes
    shift          source                 offsets, boundary         a neighbour, or an earlier sample
    tap            source, delay          least, most               an earlier sample, chosen at run time
    tick           source                 boundary, offset          a sample of another rate, or past the end
    tick_fraction                         source rate
    polyphase      source                 table, taps, start        a FIR filter, at any rate
    convolution    source, taps           start                     a FIR filter whose taps come at run time
    scatter        copy, places, values                             `copy` with the values added, in order
    frame          source                 padding, size, start      a stream cut into overlapping rows
    addend         frames                 hop                       what an overlap-add takes
    overlap_add    addend                 table, size, hop          the weighted mean of overlapping rows
    fft_input      parts                  kind, axis, length        what a transform takes
    fft            fft_input              part                      one real part of what it gives
    reduce         source                 operation, axis           over one axis, "all" or "batch"
    matmul         a, b                   sparse, tiles, 2:4        a matrix product
    pick, spread   source                 rows, cols                only within `lower`: gathers by a mask
    flags                                 pattern                   only within `lower`: a mask's truth values
    keep           source                                           the same, stored if it is broadcast
    regroup        source                 is_reduced                the same for each instance, or each group
    ramp           increment                                        the running sum of a scalar
    toggles        flag                                             how often events have changed a scalar
    state                                 group, index, joinable    of a recurrence; see `updates`
    loopback                              serial number             its update, for a gather within a cycle
    carried        initial                loop, index               a flow's variable; see `updates`
    step                                  loop
    record         value                  loop, index, every        what a flow keeps of some steps
    result         carried or record                                the variable at the end, or all records
    copy           value                  role, loop, index         a variable's first or next value, or what
                                                                    a scatter adds to
    output         parts                  name
    check          offence                message, sizes, promise   refuses the call; it counts as an output
"""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from kairo_tool.ir import size
from kairo_tool.ir.dtype import DType
from kairo_tool.ir.node import Node, node, walk
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Axis, Clock, Pace, Space, clock_of

SAMPLES = "samples"
"""The plan's variable for the length of the first input stream, or else the caller's `samples`."""

GROUP = "$group"
"""The plan's variable for the length of the last batch axis."""

OFFENCE = "$offence"
"""The plan's variable for what a `check` has found, from which the sizes in its message are computed."""
NO_OFFENCE = -1


def axis_variable(name: str, axis: int) -> str:
    """The plan's variable for an input's size; for a stream, its length so far."""
    return f"{name}.{axis}"


def param_variable(name: str) -> str:
    """The plan's variable for an i32 param's value."""
    return f"{name}.value"


@dataclass(frozen=True)
class Requirement:
    """What must hold of a call's sizes. Each "%ld" of the message stands for one of `values`."""

    condition: Size
    message: str
    values: tuple[Size, ...] = ()


@dataclass(frozen=True)
class Loop:
    steps: Size
    parent: int | None
    place: int | None
    """The op id, for diagnostics."""


@dataclass(frozen=True)
class Program:
    name: str
    signature: Mapping[str, Any]
    outputs: tuple[Node, ...]
    updates: Mapping[Node, Node]
    """What each `state` is at the next sample, each `carried` at the next step, and each `loopback` is."""
    loops: tuple[Loop, ...]
    requirements: tuple[Requirement, ...]
    fences: tuple[tuple[int, str, float], ...]
    """Sample, param and value, in order."""
    tables: Mapping[str, bytes]
    places: Mapping[Node, int] = field(default_factory=dict)
    """The id of the op that each node was first made for, where that is known."""

    def inputs_of(self, value: Node) -> tuple[Node, ...]:
        """Its operands and its update. Unlike operands alone, these form cycles."""
        return (*value.operands, self.updates[value]) if value in self.updates else value.operands

    def nodes(self) -> Iterator[Node]:
        """Every node that an output needs, after its operands."""
        return walk(walk(self.outputs, self.inputs_of))

    def dependencies(self) -> dict[Node, tuple[Node, ...]]:
        """Each node's inputs, with what must advance together tied into a cycle: a group of
        states, a flow's variable and its update, or a transform's input and its parts."""
        dependencies = {value: self.inputs_of(value) for value in self.nodes()}
        leaders: dict[int, Node] = {}
        for value in list(dependencies):
            if value.op == "carried":
                dependencies[self.updates[value]] += (value,)
            elif value.op == "fft":
                dependencies[value.operands[0]] += (value,)
            elif value.op == "state":
                leader = leaders.setdefault(value.attributes[0], value)
                dependencies[leader] += (value,)
                dependencies[value] += (leader,)
        return dependencies

    def scopes(self) -> dict[Node, int | None]:
        """The innermost flow that each value changes in. What changes in none is computed before them."""
        scopes: dict[Node, int | None] = {}
        for value in self.nodes():
            if value.op in ("carried", "step", "record"):
                scopes[value] = value.attributes[0]
            elif value.op == "result":
                scopes[value] = self.loops[value.operands[0].attributes[0]].parent
            elif value.op == "copy" and value.attributes[0] == "following":
                scopes[value] = value.attributes[1]
            else:
                # An inner flow has a greater number than those around it.
                loops = (loop for operand in value.operands if (loop := scopes[operand]) is not None)
                scopes[value] = max(loops, default=None)
            if value.op == "scatter":
                # It adds in place, so it needs a fresh copy each time, even of an array that never changes.
                scopes[value.operands[0]] = scopes[value]
        return scopes

    def rewrite(self, rule: Callable[[Node, tuple[Node, ...]], Node]) -> "Program":
        """Replace each node by what `rule` makes of it and its rewritten operands."""
        new: dict[Node, Node] = {}
        for old in self.nodes():
            new[old] = rule(old, tuple(new[operand] for operand in old.operands))
        updates = {new[value]: new[update] for value, update in self.updates.items() if value in new}
        places = {new[old]: self.places[old] for old in reversed(new) if old in self.places}
        outputs = tuple(new[output] for output in self.outputs)
        return replace(self, outputs=outputs, updates=updates, places=places)

    def to_text(self) -> str:
        """JSON with a line for each node: number, op, type, space, operands, attributes."""
        numbers = {value: number for number, value in enumerate(self.nodes())}
        sections: dict[str, list[Any]] = {
            "nodes": [
                [
                    k,
                    n.op,
                    n.dtype,
                    list(map(_axis_to_json, n.space)),
                    [numbers[o] for o in n.operands],
                    n.attributes,
                ]
                for n, k in numbers.items()
            ],
            "outputs": [numbers[output] for output in self.outputs],
            "updates": [[k, numbers[self.updates[n]]] for n, k in numbers.items() if n in self.updates],
            "loops": [[size.to_json(loop.steps), loop.parent, loop.place] for loop in self.loops],
            "requirements": [
                [size.to_json(r.condition), r.message, list(map(size.to_json, r.values))]
                for r in self.requirements
            ],
            "fences": list(self.fences),
            "places": [[self.places.get(value, 0) for value in numbers]],
        }
        lines = [f'"name": {json.dumps(self.name)}', f'"signature": {json.dumps(self.signature)}']
        for title, rows in sections.items():
            lines.append(f'"{title}": [' + ",".join(f"\n  {json.dumps(row)}" for row in rows) + "]")
        return "{" + ",\n".join(lines) + "}\n"

    @classmethod
    def from_text(cls, text: str, tables: Mapping[str, bytes]) -> "Program":
        data = json.loads(text)
        nodes: list[Node] = []
        for _, op, dtype, axes, operands, attributes in data["nodes"]:
            space: Space = tuple(map(_axis_from_json, axes))
            nodes.append(
                node(op, DType(dtype), space, *(nodes[k] for k in operands), attributes=_frozen(attributes))
            )
        return cls(
            data["name"],
            data["signature"],
            tuple(nodes[k] for k in data["outputs"]),
            {nodes[value]: nodes[update] for value, update in data["updates"]},
            tuple(Loop(size.from_json(steps), parent, place) for steps, parent, place in data["loops"]),
            tuple(
                Requirement(size.from_json(condition), message, tuple(map(size.from_json, values)))
                for condition, message, values in data["requirements"]
            ),
            _frozen(data["fences"]),
            tables,
            {value: place for value, place in zip(nodes, data["places"][0], strict=True) if place},
        )


def needs_whole(value: Node) -> bool:
    """Whether it can only be computed once the streams have ended."""
    if (clock := clock_of(value.space)) and clock.pace is not Pace.LIVE:
        return True
    if value.op == "take":
        source, *indices = value.operands
        return clock_of(source.space) is not None and len(indices) == len(source.space)
    return value.op == "extent" and value.attributes[1]


def needs_the_call(value: Node) -> bool:
    """Whether it can be computed only by the call itself, and not by a check that goes before it."""
    over_the_batch = value.op == "regroup" or (value.op == "reduce" and value.attributes[1] == "batch")
    return over_the_batch or value.op == "fft" or needs_whole(value) or clock_of(value.space) is not None


def is_promise(check: Node) -> bool:
    """Whether the caller may turn it off."""
    return bool(check.attributes[2])


def is_fixed_by_inputs(check: Node) -> bool:
    """Whether it comes of tensor and field inputs alone, so that it holds for as long as they stay."""
    return not any(value.op in ("param", "result") or needs_the_call(value) for value in walk([check]))


def delay_range(gather: Node) -> tuple[int, int]:
    """How far back a gather on a stream of its own rate reads, at least and at most."""
    if gather.op == "polyphase":
        _, taps, start = gather.attributes
        return -start - taps + 1, -start
    if gather.op == "tap":
        return gather.attributes[0], gather.attributes[1]
    return -gather.attributes[0][0], -gather.attributes[0][0]


def table_values(table: Node, tables: Mapping[str, bytes]) -> np.ndarray:
    shape = [n for n in table.space if isinstance(n, int)]
    return np.frombuffer(tables[table.attributes[0]], table.dtype.numpy).reshape(shape)


def with_operands(value: Node, operands: tuple[Node, ...]) -> Node:
    return node(value.op, value.dtype, value.space, *operands, attributes=value.attributes)


def _axis_to_json(axis: Axis) -> Any:
    if isinstance(axis, Clock):
        length = None if axis.length is None else size.to_json(axis.length)
        rate = axis.rate if isinstance(axis.rate, int) else str(axis.rate)
        return {"rate": rate, "length": length, "pace": axis.pace}
    return size.to_json(axis)


def _axis_from_json(data: Any) -> Axis:
    if not isinstance(data, dict):
        return size.from_json(data)
    rate = data["rate"] if isinstance(data["rate"], int) else Fraction(data["rate"])
    return Clock(rate, size.from_json(data["length"]), Pace(data["pace"]))


def _frozen(data: Any) -> Any:
    return tuple(map(_frozen, data)) if isinstance(data, list) else data
