"""The order in which a function's blocks are laid out.

A warp runs its lanes with the lowest pc first. They meet again as early as they can if every jump
goes forward, except to the head of a loop, and a loop's body comes before its exits. Compilers
do not keep to that: they move rare paths to the end.
"""

from itertools import pairwise

from kairo_tool.graph import components
from kairo_tool.sim.syntax import BranchTargets, Instruction, Label, Name

_LEAVING = ("bra", "brx", "ret", "exit")


def falls_through(instruction: Instruction) -> bool:
    return instruction.guard is not None or instruction.opcode not in _LEAVING


def ordered_blocks(body: list[Instruction]) -> list[range]:
    """The basic blocks that can be reached, as ranges of positions. The entry is first."""
    targets = {
        at: _targets(instruction) for at, instruction in enumerate(body) if instruction.opcode in _LEAVING
    }
    starts = {0}.union(*targets.values(), (position + 1 for position in targets))
    blocks = {start: range(start, end) for start, end in pairwise(sorted(starts))}
    successors = {
        start: targets.get(block[-1], []) + ([block.stop] if falls_through(body[block[-1]]) else [])
        for start, block in blocks.items()
    }

    order = []
    pending = [(0, set(blocks))]  # a head, and the blocks of its loop
    while pending:
        head, members = pending.pop()
        order.append(blocks[head])
        inner = members - {head}
        edges = {start: [to for to in successors[start] if to in inner] for start in members}
        pending += [(cycle[-1], set(cycle)) for cycle in components(edges[head], edges.__getitem__)]
    return order


def _targets(instruction: Instruction) -> list[int]:
    """Bad labels are passed over here, and reported when the instruction is translated."""
    last = instruction.operands[-1] if instruction.operands else None
    if not isinstance(last, Name):
        return []
    symbol = instruction.scope.find(last.text)
    labels = map(instruction.scope.find, symbol.labels) if isinstance(symbol, BranchTargets) else [symbol]
    return [label.position for label in labels if isinstance(label, Label)]
