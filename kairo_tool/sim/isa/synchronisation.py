"""Barriers, fences, and the exchanges within a warp."""

from collections.abc import Sequence

from kairo_tool.sim.isa.datatypes import TYPES
from kairo_tool.sim.isa.memory import SCOPES
from kairo_tool.sim.isa.site import PRED, Site
from kairo_tool.sim.isa.table import form
from kairo_tool.sim.jit.vectors import S64
from kairo_tool.sim.machine import barriers, collectives
from kairo_tool.sim.machine.barriers import Arrival
from kairo_tool.sim.machine.code import Action, address_of
from kairo_tool.sim.machine.collectives import Reduction, Shuffle, Vote
from kairo_tool.sim.machine.races import fence
from kairo_tool.sim.machine.state import BARRIERS, SINK
from kairo_tool.sim.syntax import Operand

B32 = TYPES["b32"]


def together(site: Site, action: Action, members: Operand, operands: Sequence[int], **fields: object) -> None:
    """Emit a collective of the lanes in the mask `members`."""
    site.act(
        collectives.gather, [site.source(members, B32), *operands], collective=address_of(action), **fields
    )


@form(
    "bar|barrier",
    "cta? sync|arrive aligned?",
    "cta? red popc aligned? u32",
    "cta? red and|or aligned? pred",
)
def _barrier(site: Site) -> None:
    modifiers = site.modifiers
    result, vote = SINK, site.constant(0)
    if "red" in modifiers:
        register, number, *threads, predicate = site.operands(3, optional=1)
        result, vote = site.target(register, modifiers.type), site.source(predicate, PRED)
    else:
        number, *threads = site.operands(2) if "arrive" in modifiers else site.operands(1, optional=1)

    highest = site.immediate(number, range(BARRIERS)) if isinstance(number, int) else BARRIERS - 1
    site.program.barrier_count = max(site.program.barrier_count, highest + 1)
    is_aligned = site.instruction.opcode == "bar" or "aligned" in modifiers
    site.act(
        barriers.arrive,
        [site.source(number, B32), site.source(threads[0] if threads else 0, B32), vote, result],
        mode=Arrival[modifiers.among("sync|arrive|popc|and|or").upper()],
        count=is_aligned and not threads,
    )


@form("bar", "warp sync")
def _warp_barrier(site: Site) -> None:
    together(site, collectives.synchronise, site.operands(1)[0], [])


@form("membar", "cta|gl|sys")
@form("fence", f"sc|acq_rel|acquire|release? {SCOPES}")
def _fence(site: Site) -> None:
    site.operands(0)
    site.act(fence)


@form("activemask", "b32")
def _active_mask(site: Site) -> None:
    site.act(collectives.active_mask, [site.target(site.operands(1)[0], B32)])


def _result_and_flag(site: Site, results: Operand) -> list[int]:
    result, flag = site.pair(results)
    return [site.target(result, B32), site.target(flag, PRED)]


@form("shfl", "sync up|down|bfly|idx b32")
def _shuffle(site: Site) -> None:
    results, *operands, members = site.operands(5)
    slots = _result_and_flag(site, results) + [site.source(operand, B32) for operand in operands]
    together(
        site,
        collectives.shuffle,
        members,
        slots,
        mode=Shuffle[site.modifiers.among("up|down|bfly|idx").upper()],
    )


@form("vote", "sync all|any|uni pred", "sync ballot b32")
def _vote(site: Site) -> None:
    result, predicate, members = site.operands(3)
    slots = [site.target(result, site.modifiers.type), SINK, site.source(predicate, PRED)]
    together(
        site, collectives.vote, members, slots, mode=Vote[site.modifiers.among("all|any|uni|ballot").upper()]
    )


def _extended(site: Site, operand: Operand) -> int:
    """An operand as a whole word, since a register's unused bits may hold anything."""
    return site.derive("extend", site.sources([operand], [site.modifiers.type]), lambda value: value.to(S64))


@form("match", "any|all sync b32|b64")
def _match(site: Site) -> None:
    results, value, members = site.operands(3)
    slots = [*_result_and_flag(site, results), _extended(site, value)]
    together(
        site, collectives.match_values, members, slots, mode=Vote[site.modifiers.among("any|all").upper()]
    )


@form("redux", "sync add|min|max u32|s32", "sync and|or|xor b32")
def _reduce(site: Site) -> None:
    result, value, members = site.operands(3)
    slots = [site.target(result, B32), SINK, _extended(site, value)]
    reduction = Reduction[site.modifiers.among("add|min|max|and|or|xor").upper()]
    together(site, collectives.reduce_values, members, slots, mode=reduction)
