"""A program as JSON data, in which it passes from one stage to the next."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from fractions import Fraction
from typing import Any

from kairo_tool.ir import size
from kairo_tool.ir.dtype import DType
from kairo_tool.ir.node import Node, node
from kairo_tool.ir.primitive import Primitive
from kairo_tool.ir.program import Loop, Program, Requirement
from kairo_tool.ir.space import Clock, Pace, as_rate


def encode_program(program: Program) -> dict[str, Any]:
    """All but its tables."""
    numbers = {value: number for number, value in enumerate(program.nodes)}
    nodes = [
        [v.primitive.name, _fields(v.primitive), v.dtype, _encoded(v.space), [numbers[x] for x in v.operands]]
        for v in numbers
    ]
    return {
        "name": program.name,
        "signature": program.signature,
        "nodes": nodes,
        "outputs": [numbers[output] for output in program.outputs],
        "checks": [numbers[check] for check in program.checks],
        "updates": [[k, numbers[program.updates[v]]] for v, k in numbers.items() if v in program.updates],
        "loops": list(map(_fields, program.loops)),
        "requirements": list(map(_fields, program.requirements)),
        "fences": program.fences,
        "places": [program.places.get(value, 0) for value in numbers],
        "op_names": list(program.op_names.items()),
    }


def decode_program(
    data: Mapping[str, Any], tables: Mapping[str, bytes], primitives: Iterable[type[Primitive]]
) -> Program:
    classes, nodes = {each.name: each for each in primitives}, list[Node]()
    for name, values, dtype, space, operands in data["nodes"]:
        primitive = classes[name](*_decoded(values))
        nodes.append(node(primitive, DType(dtype), _decoded(space), *(nodes[k] for k in operands)))
    return Program(
        data["name"],
        data["signature"],
        tuple(nodes[k] for k in data["outputs"]),
        tuple(nodes[k] for k in data["checks"]),
        {nodes[value]: nodes[update] for value, update in data["updates"]},
        tuple(Loop(*loop) for loop in _decoded(data["loops"])),
        tuple(Requirement(*requirement) for requirement in _decoded(data["requirements"])),
        _decoded(data["fences"]),
        tables,
        {value: place for value, place in zip(nodes, data["places"], strict=True) if place},
        dict(data["op_names"]),
    )


def _fields(record: Any) -> Any:
    return [_encoded(getattr(record, field.name)) for field in fields(record)]


def _encoded(value: Any) -> Any:
    match value:
        case size.Formula():
            return {"size": size.to_json(value)}
        case Fraction():
            return {"fraction": str(value)}
        case Clock(rate, length, pace):
            return {"rate": _encoded(rate), "length": _encoded(length), "pace": pace}
        case tuple():
            return list(map(_encoded, value))
    return value


def _decoded(data: Any) -> Any:
    match data:
        case {"size": formula}:
            return size.from_json(formula)
        case {"fraction": text}:
            return as_rate(Fraction(text))
        case {"rate": rate, "length": length, "pace": pace}:
            return Clock(_decoded(rate), _decoded(length), Pace(pace))
        case list() | tuple():
            return tuple(map(_decoded, data))
    return data
