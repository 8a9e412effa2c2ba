"""Finds reductions of the same arrays, which can share their way through memory."""

from kairo_tool.api import Group, Node, Repeat, Schedule, Storage, primitives, sizes_of

MOST_SIBLINGS = 8


def with_siblings(storage: Storage, schedule: Schedule) -> Schedule:
    """Among reductions that follow each other, one joins the first that is its sibling."""
    runs: list[list[Group] | Group | Repeat] = []
    first = 0  # nothing moves up to a run before this one
    for item in schedule:
        if isinstance(item, Repeat) or not _goes_along_rows(item):
            runs.append(item)
            first = len(runs)
            continue
        earlier = [run for run in runs[first:] if isinstance(run, list)]
        read = {value for value, _ in storage.fusion.reads(item.prologue[0])}
        if any(group.anchor in read for run in earlier for group in run):
            earlier, first = [], len(runs)
        if own := next((run for run in earlier if _are_siblings(storage, [*run, item])), None):
            own.append(item)
        else:
            runs.append([item])
    return [_joined(run) if isinstance(run, list) else run for run in runs]


def _joined(run: list[Group]) -> Group:
    return run[0] if len(run) == 1 else Group(run[0].domain, run[0].placement, run[0].anchor, parts=run)


def _goes_along_rows(group: Group) -> bool:
    if (value := group.anchor) is None or type(value.primitive) is not primitives.Reduce or group.parts:
        return False
    return len(value.operands[0].space) - 1 in primitives.Reduce.of(value).axes(value)


def _are_siblings(storage: Storage, groups: list[Group]) -> bool:
    def arrays(group: Group) -> set[Node]:
        points = sizes_of((body := group.prologue[0]).space)
        return {value for value, _ in storage.fusion.reads(body) if sizes_of(value.space) == points}

    is_alike = len({group.domain for group in groups}) == 1
    return is_alike and len(groups) <= MOST_SIBLINGS and bool(set.intersection(*map(arrays, groups)))
