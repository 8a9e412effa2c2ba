"""Finds accesses to the same byte that nothing puts in order.

Time advances at every launch, block, barrier and fence. An access leaves a *stamp* of its time and
thread in the history of each word that it touches, or of each byte once a word is used in parts. A
history holds the last write and two reads. A thread has *seen* a stamp if it is its own, or is older
than a synchronisation between the two threads: `warps_seen` and `lanes_seen` hold those times.
So a race is found whichever way the threads happened to be scheduled.
"""

from kairo_tool.sim.jit.primitives import ones
from kairo_tool.sim.jit.records import Array
from kairo_tool.sim.machine.state import (
    WARP_SIZE,
    Access,
    Fault,
    Machine,
    Op,
    Region,
    Space,
    Warp,
    fail_access,
    thread_of,
)

THREAD_MASK = 1023
STRONG = 1024
TIME_SHIFT = 11

LAST_WRITE, FIRST_READ, LATER_READ = range(3)
HISTORY_WORDS = 3
SPLIT = -1  # in place of a word's last write: its bytes have histories of their own


def tick(machine: Machine) -> int:
    machine.time += 1
    return machine.time


def merge_seen(into: Array[int], other: Array[int]) -> None:
    for index in range(WARP_SIZE):
        into[index] = max(into[index], other[index])


def order_lanes(machine: Machine, warp: Warp, lanes: int) -> None:
    """Let these lanes see all that the others among them have done or seen."""
    if not machine.sanitize:
        return
    now = tick(machine)
    if lanes == warp.live:
        warp.warps_seen[warp.index] = now
        return
    for other in range(WARP_SIZE):
        latest = now if lanes >> other & 1 else 0
        for lane in ones(lanes):
            latest = max(latest, warp.lanes_seen[lane * WARP_SIZE + other])
        for lane in ones(lanes):
            warp.lanes_seen[lane * WARP_SIZE + other] = latest


def fence(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """Publish all that came before to whoever next reads with an atomic or volatile access.

    That orders more than a real fence does: it can hide a race, but never invents one.
    """
    machine.release_time = tick(machine)


def check_races(machine: Machine, warp: Warp, lane: int, region: Region, offset: int, access: Access) -> None:
    end = offset + access.size
    for word in range(offset // 4, (end + 3) // 4):
        history = word * HISTORY_WORDS
        if access.size < 4 and region.word_history[history + LAST_WRITE] != SPLIT:
            _split(region, word)
        if region.word_history[history + LAST_WRITE] != SPLIT:
            _record(machine, warp, lane, region, region.word_history, history, access)
            continue
        for byte in range(max(offset, 4 * word), min(end, 4 * word + 4)):
            _record(machine, warp, lane, region, region.byte_history, byte * HISTORY_WORDS, access)


def _split(region: Region, word: int) -> None:
    for index in range(4 * HISTORY_WORDS):
        stamp = region.word_history[word * HISTORY_WORDS + index % HISTORY_WORDS]
        region.byte_history[4 * word * HISTORY_WORDS + index] = stamp
    region.word_history[word * HISTORY_WORDS + LAST_WRITE] = SPLIT


def _record(
    machine: Machine, warp: Warp, lane: int, region: Region, stamps: Array[int], history: int, access: Access
) -> None:
    stamp = machine.time << TIME_SHIFT | access.is_strong * STRONG | thread_of(warp, lane)
    for entry in range(HISTORY_WORDS if access.writes else 1):
        rival = stamps[history + entry]
        if not stamp & rival & STRONG and not _has_seen(machine, warp, lane, region, rival):
            if not machine.fault:
                machine.fault_rival = rival
            fault = Fault.RACE_WITH_WRITE if entry == LAST_WRITE else Fault.RACE_WITH_READ
            fail_access(machine, warp, lane, fault, access)
    if access.writes:
        stamps[history + LAST_WRITE] = stamp
    elif _has_seen(machine, warp, lane, region, stamps[history + FIRST_READ]):
        stamps[history + FIRST_READ] = stamp
    else:
        stamps[history + LATER_READ] = stamp


def _has_seen(machine: Machine, warp: Warp, lane: int, region: Region, stamp: int) -> bool:
    time = stamp >> TIME_SHIFT
    if time < machine.acquire_time:  # which is never before the launch
        return True
    if time < machine.block_time:
        return region.space == Space.SHARED  # each block has its own
    thread = stamp & THREAD_MASK
    if time < machine.barrier_time or thread == thread_of(warp, lane):
        return True
    if time < warp.warps_seen[thread // WARP_SIZE]:
        return True
    return thread // WARP_SIZE == warp.index and time < warp.lanes_seen[lane * WARP_SIZE + thread % WARP_SIZE]
