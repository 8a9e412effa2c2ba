"""A filter on a GPU. A block copies the inputs of some tiles to shared memory, history and zeros included,
and its threads compute the tiles there. So one launch serves a whole segment, and every access coalesces."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.kernels.fir.filters import Filter
from kairo_plugins.kernels.fir.tiling import padded_sample
from kairo_tool.api import (
    BLOCK,
    I32,
    I64,
    THREAD,
    Buffer,
    GpuEmitter,
    Node,
    Point,
    Store,
    apply,
    divided_in_32_bits,
    plan,
    size,
)


@dataclass(frozen=True)
class _Staged:
    """Neighbouring threads take neighbouring tiles. If those are a multiple of 4 apart, a gap after each
    keeps the threads in different banks."""

    inputs: Buffer
    outputs: Buffer
    tile_inputs: int
    tile: int

    def input(self, point: Point, tile: Node, offset: Node, lanes: int) -> Node:
        return point.code.load(self.inputs, _spread(tile, offset, self.tile_inputs), 0, lanes)

    def output(self, point: Point, tile: Node, offset: Node, value: Node) -> Store:
        return Store(self.outputs, _spread(tile, offset, self.tile), (value,))


def _spread(tile: Node, offset: Node, distance: int) -> Node:
    if distance % 4 or not distance:
        return tile * distance + offset
    offset = offset.cast(I32)
    return (tile.cast(I32) * (distance + 1) + offset + apply("quotient", offset, distance)).cast(I64)


def _room(count: int, distance: int) -> int:
    return count + (count // distance + 1 if distance and distance % 4 == 0 else 0)


def tiles_a_block(emitter: GpuEmitter, fir: Filter) -> int:
    """0 if not even one fits."""
    costs, rows = emitter.costs, size.multiply(*fir.outer[1:])
    assert isinstance(rows, int)
    tiles = max(4 * costs.threads // rows // costs.warp, 1) * costs.warp
    while tiles and sum(_counts(fir, tiles)) * fir.value.dtype.size > costs.shared_bytes:
        tiles //= 2
    return tiles


def _counts(fir: Filter, tiles: int) -> tuple[int, int]:
    """Of the inputs and the outputs in shared memory."""
    inputs = (tiles - 1) * fir.tile * fir.advance_by // fir.period + fir.longest_span + 1
    return _room(inputs, fir.tile_inputs), _room(tiles * fir.tile, fir.tile)


def staged_steps(emitter: GpuEmitter, fir: Filter, tiles: int) -> Sequence[plan.Step]:
    storage, code, threads = emitter.storage, emitter.code(), emitter.costs.threads
    positions, home = storage.positions(fir.value), storage.homes[fir.value]
    start = size.subtract(positions.first, size.remainder(positions.first, fir.alignment))
    stretches = size.ceil_divide(size.subtract(positions.last, start), tiles * fir.tile)
    instance, number = divided_in_32_bits(BLOCK, code.size(stretches))
    origin = code.bound[fir.origin] = code.size(start) + number * (tiles * fir.tile)
    count = apply("min", code.size(positions.last) - origin, tiles * fir.tile)
    own_tiles, _ = divided_in_32_bits(count + (fir.tile - 1), code.size(fir.tile))
    code.bound[fir.tiles] = own_tiles
    inputs, outputs = (code.array(fir.value.dtype, n) for n in _counts(fir, tiles))
    fir.memory, zero = _Staged(inputs, outputs, fir.tile_inputs, fir.tile), code.size(0)

    with code.loop(THREAD, fir.inputs_for(fir.tiles), threads) as k:
        point = Point(storage, code, instance, [fir.source_start(code, origin) + k])
        code.store(Store(inputs, _spread(zero, k, fir.tile_inputs), (padded_sample(fir, point),)))
    code.barrier()
    with code.loop(THREAD, size.multiply(tiles, *fir.outer[1:]), threads) as row:
        group, tile = divided_in_32_bits(row, code.size(tiles))
        with code.when(tile < own_tiles):
            fir.at = instance, [tile, *[group] * len(fir.outer[1:])]
            emitter.along_row(code, fir, row)
    code.barrier()
    with code.loop(apply("max", code.size(positions.first) - origin, 0) + THREAD, count, threads) as k:
        point, sample = (
            Point(storage, code, instance, [origin + k]),
            code.load(outputs, _spread(zero, k, fir.tile)),
        )
        code.store(point.store(home, fir.value.space, positions, [sample]))
    blocks = size.multiply(plan.BATCH, stretches, size.less(positions.first, positions.last))
    return [emitter.launch(code, fir.name, blocks, threads)]
