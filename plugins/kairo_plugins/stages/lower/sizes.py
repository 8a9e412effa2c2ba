"""Finds the sizes that must be equal, requires it of each call, and gives them one name."""

from collections.abc import Iterator
from dataclasses import replace

from kairo_tool.api import Clock, Node, Program, Requirement, Size, node, primitives, size, variables


def unify_sizes(program: Program) -> Program:
    leaders: dict[Size, Size] = {}
    requirements = []

    def leader(extent: Size) -> Size:
        while extent in leaders:
            extent = leaders[extent]
        return extent

    for a, b, unit in _equalities(program):
        if leader(a) != leader(b):
            requirements.append(_agreement(program, a, b, unit))
            first, second = sorted((leader(a), leader(b)), key=_complexity)
            if not isinstance(second, int):
                leaders[second] = first
    names = {extent: leader(extent) for extent in leaders}

    def renamed(extent: Size) -> Size:
        # As a whole first: once its parts have other names, it would no longer be found.
        return size.substitute(leader(extent), names)

    def rename(axis: Clock | Size) -> Clock | Size:
        if isinstance(axis, Clock):
            return axis if axis.length is None else replace(axis, length=renamed(axis.length))
        return renamed(axis)

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        space = tuple(map(rename, old.space))
        is_idle = old.is_a(primitives.Broadcast) and operands[0].space == space
        return operands[0] if is_idle else node(old.primitive, old.dtype, space, *operands)

    return replace(program.rewrite(rule), requirements=(*requirements, *program.requirements))


def _agreement(program: Program, a: Size, b: Size, unit: str) -> Requirement:
    one, other = _describe(program, a), _describe(program, b)
    if a == 1 and size.is_at_most_one(b):
        message = f"a slice is empty, but it must hold one value to be broadcast; see {other}"
        return Requirement(size.equal(a, b), message, ())
    message = f"{one} has %ld {unit} and {other} has %ld, but they must agree"
    return Requirement(size.equal(a, b), message, (a, b))


def _equalities(program: Program) -> Iterator[tuple[Size, Size, str]]:
    named: dict[str, Size] = {}
    for port in program.signature["inputs"]:
        for axis, declared in enumerate(port["shape"]):
            variable = variables.axis_variable(port["name"], axis)
            if isinstance(declared, str):
                yield named.setdefault(declared, variable), variable, "values"

    for value in program.nodes:
        aligned = [operand for operand, access in value.reads if access.aligns]
        for operand in (*aligned, *program.inputs_of(value)[len(value.operands) :]):
            for own, other in zip(reversed(value.space), reversed(operand.space), strict=False):
                a, b = (axis.length if isinstance(axis, Clock) else axis for axis in (own, other))
                if size.is_at_most_one(other) and not size.is_at_most_one(own):
                    a = 1
                if a is not None and b is not None and other != 1:
                    yield a, b, "samples" if isinstance(other, Clock) and len(value.space) == 1 else "values"


def _complexity(extent: Size) -> tuple[int, str]:
    """Of equal sizes, the plainest names them all."""
    if isinstance(extent, int):
        return (0, "")
    return (
        1 if extent == variables.SAMPLES else 2 if isinstance(extent, str) else 3 + len(repr(extent)),
        repr(extent),
    )


def _describe(program: Program, extent: Size) -> str:
    streams = [port["name"] for port in program.signature["inputs"] if port["kind"] == "stream"]
    for variable in size.variables(extent):
        name, _, axis = variable.partition(".")
        if variable == variables.SAMPLES and streams:
            name = streams[0]
        if name in streams:
            return f"'{name}'" if variable == extent else f"what is made of '{name}'"
        if variable == variables.SAMPLES:
            return "a generated stream"
        if variable == variables.param_variable(name):
            return f"the axis that '{name}' sets"
        return f"axis {axis} of '{name}'"
    return "an array that it meets"
