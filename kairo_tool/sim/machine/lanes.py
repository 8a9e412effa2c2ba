"""Divergence: moves a warp's lanes between running, ready and waiting."""

from kairo_tool.sim.jit.primitives import ones
from kairo_tool.sim.machine.state import Warp

NOWHERE = 1 << 62


def hold(warp: Warp, lanes: int) -> None:
    """Stop running lanes. When woken, they go on after the present op."""
    for lane in ones(lanes):
        warp.positions[lane] = warp.pc
    warp.active &= ~lanes


def wake(warp: Warp, lanes: int) -> None:
    warp.ready |= lanes
    warp.meeting = 0


def send(warp: Warp, lanes: int, pc: int) -> None:
    """Make running lanes jump."""
    if lanes == warp.active:
        warp.pc = pc
        return
    for lane in ones(lanes):
        warp.positions[lane] = pc
    warp.active &= ~lanes
    wake(warp, lanes)


def regroup(warp: Warp) -> None:
    """Run the lanes that are furthest behind, so that they catch up with the others."""
    warp.meeting = NOWHERE
    if not warp.ready:
        return
    warp.ready |= warp.active
    hold(warp, warp.active)
    if not warp.ready & ~warp.resting:
        warp.resting = 0

    pc = NOWHERE
    for lane in ones(warp.ready & ~warp.resting):
        pc = min(pc, warp.positions[lane])
    active = 0
    meeting = NOWHERE
    for lane in ones(warp.ready):
        if warp.positions[lane] == pc:
            active |= 1 << lane
        elif warp.positions[lane] > pc:
            meeting = min(meeting, warp.positions[lane])
    warp.pc = pc
    warp.active = active
    warp.meeting = meeting
    warp.ready &= ~active
    warp.resting &= ~active
