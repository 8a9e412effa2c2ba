"""Turns a tile's lines into one woven slot, and back.

A first pass has vectors along a line only if the lanes divide its length. Other lines, and short ones, are
woven for their passes, whose vectors then go across them.
"""

from collections.abc import Sequence

from kairo_plugins.kernels.fft.tile import Tile
from kairo_tool.api import Emitter, Size, Store, apply, plan, select, size, vectors

LONGEST = 4096
"""Longer lines would leave the cache together, and have many passes beside the slow ones."""
LONGEST_ALWAYS = 64
"""A vector along such a line would be all of a pass, whose start costs as much again."""
FEWEST = 3
"""Lines that are worth weaving."""


def weave(
    emitter: Emitter, tile: Tile, lines: Size, length: Size, lanes: int, back: bool
) -> Sequence[plan.Step]:
    """The weave is a whole number of `lanes`. Spare lines repeat the last."""
    code, width = emitter.code(), size.round_up(lines, lanes)
    # Both directions are one kernel, which gets the steps from a square's row to the next.
    steps = [emitter.storage.name(x) for x in (size.multiply(2, tile.pitch), width)][:: -1 if back else 1]
    is_back = emitter.storage.name(int(back))
    down, onward = (code.size(step.variable) for step in steps)
    woven, goes_back = tile.woven(width), code.size(is_back.variable).differs(0)
    sides = [code.size(tile.side), code.size(tile.other_side)]
    with code.loop(0, 2) as part, code.loop(0, width, lanes) as line, code.loop(0, length, lanes) as index:
        in_rows = (2 * line + part) * code.size(tile.pitch) + index
        in_weave = part * code.size(woven.pitch) + index * code.size(width) + line
        source, target = (
            sides[0] + select(goes_back, in_weave, in_rows),
            sides[1] + select(goes_back, in_rows, in_weave),
        )
        last = select(goes_back, lanes, code.size(lines) - line) - 1
        rows = [code.load(tile.buffer, source + apply("min", last, k) * down, 0, lanes) for k in range(lanes)]
        columns = enumerate(vectors.transposed(rows))
        code.store(*(Store(tile.buffer, target + k * onward, (column,), lanes) for k, column in columns))
    return [*steps, is_back, emitter.launch(code, "weave", 1), tile.flip()]
