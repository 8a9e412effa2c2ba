"""A reshaped array is in memory. So element-wise work on it is better done before, by the kernel that makes
it."""

from collections import Counter

from kairo_tool.api import Builder, Node, Program, Size, clock_of, node, sizes_of
from kairo_tool.api import primitives as p


def sink_reshapes(program: Program) -> Program:
    users = Counter(operand for value in program.nodes for operand in set(program.inputs_of(value)))
    builder, movable = Builder(), set[Node]()

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        new = old.with_operands(operands)
        view = next((x for x in operands if x in movable and x.space == old.space), None)
        if view is not None and old.is_a(p.Apply, p.Cast, p.Select):
            source = view.operands[0]
            before = [source if x is view else _as_before(builder, x, view) for x in operands]
            if len(own := [x for x in before if x is not None]) == len(operands):
                new = node(
                    view.primitive, old.dtype, old.space, node(old.primitive, old.dtype, source.space, *own)
                )
        elif new.is_a(p.Reshape) and not (users[old.operands[0]] == 1 and operands[0].primitive.is_map):
            return new
        if new.is_a(p.Reshape) and users[old] == 1 and not clock_of(new.operands[0].space):
            movable.add(new)
        return new

    return program.rewrite(rule) if any(value.is_a(p.Reshape) for value in program.nodes) else program


def _as_before(builder: Builder, operand: Node, view: Node) -> Node | None:
    """Another operand on the axes of the view's source: a scalar, or a smaller array if the view only adds
    and drops axes of one."""
    before, after = sizes_of(view.operands[0].space), sizes_of(view.space)
    if not operand.space:
        return operand
    if operand.space == view.space or [n for n in before if n != 1] != [n for n in after if n != 1]:
        return None
    padded: list[Size] = [*[1] * (len(after) - len(operand.space)), *sizes_of(operand.space)]
    own = (n for n, whole in zip(padded, after, strict=True) if whole != 1)
    return builder.reshape(operand, [1 if n == 1 else next(own) for n in before])
