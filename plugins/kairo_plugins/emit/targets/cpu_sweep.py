"""Several steps of a stencil in one pass over memory.

The field is cut into bands along its first axis. In a first launch each band goes through the steps
on a trapezoid, which narrows by the stencil's reach at each step. A second fills the wedges that are
left between the bands. Within both, each step follows the one before by just that reach, so the few
rows in use stay in the cache. Nothing is computed twice, and the flow's own two buffers suffice.
"""

from collections.abc import Sequence
from dataclasses import replace

from kairo_plugins.emit.schedule import plan
from kairo_plugins.emit.schedule.planner import Stencil
from kairo_plugins.emit.targets.kernels import Draft, Run
from kairo_tool.api import Size, size

CACHE_BYTES = 384 * 1024
"""Of the second-level cache that most processors have for each core."""
MOST_STEPS = 16
LEAST_BAND_UPDATES = 1 << 17
_WEDGES = "$wedges"


def sweep(draft: Draft, run: Run, lanes: int, stencil: Stencil) -> Sequence[plan.Step]:
    job, storage, arguments, reach = stencil.job, stencil.job.storage, draft.arguments, stencil.reach
    height, *inner = job.outer
    slab = size.maximum(size.multiply(*inner, job.columns), 1)
    point_bytes = sum(current.dtype.size + following.dtype.size for current, following in stencil.buffers)
    fitting = size.add(size.floor_divide(CACHE_BYTES, size.multiply(slab, point_bytes * reach)), -2)
    # Two wedges must not meet, so a band is at least twice as high as one of them reaches.
    most = size.minimum(size.minimum(fitting, MOST_STEPS), size.floor_divide(height, 2 * reach))
    depth = storage.name(size.maximum(most, 1))
    worthwhile = size.ceil_divide(LEAST_BAND_UPDATES, size.multiply(slab, depth.variable))
    band_height = size.maximum(worthwhile, size.multiply(size.add(depth.variable, -1), 4 * reach))
    bands = storage.name(size.maximum(size.floor_divide(height, band_height), 1))

    # The first step goes alone, since it reads the initial values, which it must not overwrite.
    group = f"{stencil.counter}.group"
    start = size.maximum(size.add(size.multiply(size.add(group, -1), depth.variable), 1), 0)
    count = size.select(group, size.minimum(depth.variable, size.subtract(stencil.steps, start)), 1)
    groups = size.add(
        size.ceil_divide(size.add(stencil.steps, -1), depth.variable), size.less(0, stencil.steps)
    )

    swaps: dict[int, int] = {}
    for current, following in stencil.buffers:
        for buffer in (current, following):
            arguments.pointer(buffer)
            arguments.size(buffer.stride)
        for a, b in ((current.address, following.address), (current.stride, following.stride)):
            swaps |= {arguments.numbers[a]: arguments.numbers[b], arguments.numbers[b]: arguments.numbers[a]}
    sizes: dict[str, Size] = {"height": height, "slab_rows": size.multiply(*inner), "bands": bands.variable}
    sizes |= {"reach": reach, "count": count, "wedges": _WEDGES}
    counter = arguments.numbers.get(stencil.counter)
    tasks = size.select(size.less(0, job.rows), size.multiply(plan.BATCH, bands.variable), 0)
    launch = draft.launch(
        "sweep", tasks, sizes, label="sweep", lanes=lanes, run=run, swaps=swaps, counter=counter
    )
    both_shapes = (
        plan.Set(_WEDGES, 0),
        launch,
        plan.Set(_WEDGES, 1),
        replace(launch, tasks=size.select(size.less(1, count), launch.tasks, 0)),
    )
    return [
        depth,
        bands,
        plan.Loop(group, groups, (plan.Set(stencil.counter, start), *stencil.aim, *both_shapes)),
    ]
