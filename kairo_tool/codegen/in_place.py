"""Finds the arrays that can be changed where they lie, because nothing reads them afterwards."""

from collections import defaultdict

from kairo_tool.codegen.fusion import Fusion
from kairo_tool.codegen.groups import groups_in
from kairo_tool.ir.access import InPlace
from kairo_tool.ir.node import Node


def changed_copies(fusion: Fusion) -> dict[Node, Node]:
    """Each copy that a node changes in place, with that node."""
    nodes = fusion.program.nodes
    return {operand: value for value in nodes for operand, access in value.reads if access == InPlace()}


def needless_copies(fusion: Fusion) -> list[Node]:
    """Of those, the ones for which their operand's memory will do."""
    program, copies = fusion.program, changed_copies(fusion)
    if not copies:
        return []
    turns: dict[Node | None, int] = {}
    last_read: dict[Node, int] = {}
    for turn, group in enumerate(groups_in(fusion.schedule)):
        reads = [read for body in (*group.prologue, *group.bodies) for read in fusion.reads(body)]
        reads += [] if group.anchor is None else fusion.gathered(group.anchor)
        turns[group.anchor] = turn
        last_read |= {value: turn for value, _ in reads}
    # Their readers may be given the same memory, and keep it for longer.
    sharers: defaultdict[Node, int] = defaultdict(int)
    for value in (v for v in program.nodes if v.primitive.is_sink or v.primitive.is_view):
        for operand in value.operands:
            sharers[operand] += 1

    def is_needless(copy: Node) -> bool:
        (source,), primitive = copy.operands, copy.operands[0].primitive
        is_ours = not primitive.is_given or source in program.updates or primitive.awaited_loop is not None
        is_stored = source in fusion.stored or fusion.is_in_memory(source)
        is_alike = (
            fusion.domain(source) == fusion.domain(copy) and program.scopes[source] == program.scopes[copy]
        )
        is_free = sharers[source] == 1 and last_read.get(source, -1) < turns[copies[copy]]
        return is_ours and is_stored and is_alike and is_free and not primitive.is_view

    return list(filter(is_needless, copies))
