"""Finds the sizes that must be equal, requires it of each call, and gives them one name."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from kairo_tool.api import Clock, Node, Size, node, primitives, size

_OPERATIONS: dict[str, Callable[[Size, Size], Size]] = {
    "add": size.add,
    "sub": size.subtract,
    "mul": size.multiply,
    "min": size.minimum,
    "max": size.maximum,
}


def as_size(value: Node) -> Size | None:
    """An integer scalar as a plan's expression, if it can be one."""
    if value.value is not None:
        return int(value.value)
    if value.op == "cast" and value.operands[0].op == "param":
        return primitives.param_variable(value.operands[0].attributes[0])
    if value.op not in _OPERATIONS:
        return None
    a, b = map(as_size, value.operands)
    return None if a is None or b is None else _OPERATIONS[value.op](a, b)


def unify_sizes(program: primitives.Program) -> primitives.Program:
    leaders: dict[Size, Size] = {}
    requirements = []

    def leader(extent: Size) -> Size:
        while extent in leaders:
            extent = leaders[extent]
        return extent

    for a, b, unit in _equalities(program):
        if leader(a) != leader(b):
            one, other = _describe(program, a), _describe(program, b)
            message = f"{one} has %ld {unit} and {other} has %ld, but they must agree"
            requirements.append(primitives.Requirement(size.equal(a, b), message, (a, b)))
            first, second = sorted((leader(a), leader(b)), key=_complexity)
            if not isinstance(second, int):
                leaders[second] = first
    names = {extent: leader(extent) for extent in leaders}

    def rename(axis: Clock | Size) -> Clock | Size:
        if isinstance(axis, Clock):
            return axis if axis.length is None else Clock(axis.rate, size.substitute(axis.length, names))
        return size.substitute(axis, names)

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        return node(old.op, old.dtype, tuple(map(rename, old.space)), *operands, attributes=old.attributes)

    return replace(program.rewrite(rule), requirements=(*requirements, *program.requirements))


def _equalities(program: primitives.Program) -> Iterator[tuple[Size, Size, str]]:
    named: dict[str, Size] = {}
    for port in program.signature["inputs"]:
        for axis, declared in enumerate(port["shape"]):
            variable = primitives.axis_variable(port["name"], axis)
            if isinstance(declared, str):
                yield named.setdefault(declared, variable), variable, "values"

    for value in program.nodes():
        for operand in () if value.op in ("tick", "polyphase") else program.inputs_of(value):
            for own, other in zip(reversed(value.space), reversed(operand.space), strict=False):
                if isinstance(own, Clock) and isinstance(other, Clock):
                    if own.length is not None and other.length is not None:
                        yield own.length, other.length, "samples"
                elif not isinstance(own, Clock) and not isinstance(other, Clock) and other != 1:
                    yield own, other, "values"


def _complexity(extent: Size) -> tuple[int, str]:
    """Of equal sizes, the plainest names them all."""
    if isinstance(extent, int):
        return (0, "")
    return (
        1 if extent == primitives.SAMPLES else 2 if isinstance(extent, str) else 3 + len(repr(extent)),
        repr(extent),
    )


def _describe(program: primitives.Program, extent: Size) -> str:
    streams = [port["name"] for port in program.signature["inputs"] if port["kind"] == "stream"]
    for variable in size.variables(extent):
        name, _, axis = variable.partition(".")
        if variable == primitives.SAMPLES and streams:
            name = streams[0]
        if name in streams:
            return f"'{name}'" if variable == extent else f"'{name}', once resampled,"
        return f"axis {axis} of '{name}'"
    return "an array that it meets"
