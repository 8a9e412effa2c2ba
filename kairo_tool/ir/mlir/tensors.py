"""The ops of `tensor`, as Kairo's."""

import functools
from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from kairo_tool.ir import construct
from kairo_tool.ir.mlir.maker import Maker, Unreadable
from kairo_tool.ir.mlir.parser import name_of
from kairo_tool.ir.mlir.standard import property_of, read_constant
from kairo_tool.ir.scenes import Value

_GIVEN = -(2**63)
"""In a list of static sizes, it stands for the next operand."""


def read_tensor(
    make: Maker, operation: Operation, operands: Sequence[Value], outer: Mapping[SSAValue, Value]
) -> Value:
    name, written = name_of(operation).removeprefix("tensor."), operation.result_types[0]
    if name == "cast" or (name == "extract" and len(operands) == 1):
        return operands[0]
    if name == "dim" and operands[1].constant is not None:
        return make.extent(operands[0], int(operands[1].constant))
    if name == "extract":
        return make("index.at", x=operands[0], subscripts=tuple(operands[1:]), line=None)
    if not isinstance(written, builtin.TensorType):
        raise Unreadable(name_of(operation))
    shape, rest = written.get_shape(), iter(operands[1:])
    match name:
        case "empty" | "splat":
            filling, *given = operands if name == "splat" else (construct.literal(0), *operands)
            sizes = [given.pop(0) if n == builtin.DYNAMIC_INDEX else construct.literal(n) for n in shape]
            return make.stretched(make.as_written(filling, written), sizes)
        case "from_elements":
            return _reshaped(make, make("list", *operands), list(map(construct.literal, shape)))
        case "reshape":
            return make("reshape", *operands)
        case "expand_shape":
            return _reshaped(make, operands[0], _mixed(operation, "static_output_shape", rest))
        case "collapse_shape":
            extents = (
                [make.extent(operands[0], axis) for axis in group]
                for group in property_of(operation, "reassociation")
            )
            return _reshaped(
                make,
                operands[0],
                [functools.reduce(functools.partial(make, "mul"), each) for each in extents],
            )
        case "concat":
            return make("concat", parts=tuple(operands), axis=property_of(operation, "dim"))
        case "extract_slice":
            form, bounds, sizes = _part(make, operation, rest)
            part = make("subscript", operands[0], form, bounds)
            return part if len(shape) == len(sizes) else _reshaped(make, part, _without_ones(sizes, shape))
        case "insert_slice":
            form, bounds, sizes = _part(make, operation, iter(operands[2:]))
            return make("assign", operands[1], _reshaped(make, operands[0], sizes), form, bounds)
        case "pad":
            return _padded(make, operation, operands[0], rest, outer)
    raise Unreadable(name_of(operation))


def _mixed(operation: Operation, name: str, operands: Iterator[Value]) -> list[Value]:
    return [next(operands) if n == _GIVEN else construct.literal(n) for n in property_of(operation, name)]


def _reshaped(make: Maker, x: Value, sizes: Sequence[Value]) -> Value:
    """Axes of 1 come and go with no copy, and keep what is known of zeros."""
    own = [make.extent(x, axis) for axis in range(x.type.rank)]
    long = [axis for axis, n in enumerate(own) if n.constant != 1]
    wanted = [n.constant for n in sizes if n.constant != 1]
    if [own[axis].constant for axis in long] != wanted or wanted.count(None) > 1:
        return make("reshape", x, make("list", *sizes))
    return make.stretched(
        make.rearranged(x, [None if n.constant == 1 else long.pop(0) for n in sizes]), sizes
    )


def _part(
    make: Maker, operation: Operation, operands: Iterator[Value]
) -> tuple[str, tuple[Value, ...], list[Value]]:
    """A subscript's form and bounds, and the part's sizes."""
    starts, sizes, steps = (
        _mixed(operation, f"static_{name}", operands) for name in ("offsets", "sizes", "strides")
    )
    if any(step.constant is None or step.constant < 1 for step in steps):
        raise Unreadable(f"{name_of(operation)} with a stride that is no constant above 0")
    stops = (
        make("add", start, make("mul", n, step)) for start, n, step in zip(starts, sizes, steps, strict=True)
    )
    bounds = (bound for each in zip(starts, stops, steps, strict=True) for bound in each)
    return ",".join(["_:_:_"] * len(sizes)), tuple(bounds), sizes


def _without_ones(sizes: Sequence[Value], shape: Sequence[int]) -> list[Value]:
    """Those that a slice of a lower rank keeps."""
    long = (n for n in sizes if n.constant != 1)
    return [construct.literal(1) if n == 1 else next(long) for n in shape]


def _padded(
    make: Maker, operation: Operation, x: Value, operands: Iterator[Value], outer: Mapping[SSAValue, Value]
) -> Value:
    before, after = (_mixed(operation, f"static_{side}", operands) for side in ("low", "high"))
    last = operation.regions[0].block.last_op
    assert last
    if (filling := outer.get(last.operands[0])) is None:
        if not isinstance(owner := last.operands[0].owner, Operation) or name_of(owner) != "arith.constant":
            raise Unreadable("tensor.pad with a value that is computed for each place")
        filling = read_constant(make, owner, fills=False)
    padded = make("pad", x, make("list", *(make("list", *pair) for pair in zip(before, after, strict=True))))
    if filling.constant == 0:
        return padded
    filled = make.stretched(
        make.as_written(filling, operation.result_types[0]),
        [make.extent(padded, k) for k in range(x.type.rank)],
    )
    bounds = (
        bound for k, start in enumerate(before) for bound in (start, make("add", start, make.extent(x, k)))
    )
    return make("assign", filled, x, ",".join(["_:_"] * x.type.rank), tuple(bounds))
