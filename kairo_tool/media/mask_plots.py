"""A picture of what `kairo spa` reports."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from kairo_tool.errors import KairoError
from kairo_tool.ir import masks

_MOST_PANELS, _COLUMNS, _MOST_PIXELS = 24, 4, 512
_COLOURS = {"zero": "#ffffff", "not needed": "#c9d3df", "needed": "#1f4e8c"}


def draw_masks(functions: Mapping[str, Any]) -> Figure:
    """A panel for each op on tensors. Of many, the products and the last ones are shown."""
    every = [(name, op) for name, report in functions.items() for op in report["operations"]]
    if not every:
        raise KairoError("there is nothing to draw, as there is no op on tensors")
    chosen = sorted(sorted(range(len(every)), key=lambda k: ("kernel" in every[k][1], k))[-_MOST_PANELS:])
    columns = min(len(chosen), _COLUMNS)
    rows = -(-len(chosen) // columns)
    figure = Figure(figsize=(max(3.2 * columns, 5), 3 * rows + 0.6), dpi=110, layout="constrained")
    for place, k in enumerate(chosen, start=1):
        (name, op), axes = every[k], figure.add_subplot(rows, columns, place)
        picture, (height, width) = _picture(op)
        colours = ListedColormap(list(_COLOURS.values()))
        axes.imshow(
            picture,
            colours,
            aspect="auto",
            interpolation="nearest",
            vmin=0,
            vmax=2,
            extent=(0, width, height, 0),
        )
        where = f"{name}:{op['line']}" if op["line"] else name
        saved = f", {op['saved']:.0%} saved" if "saved" in op else ""
        axes.set_title(f"{where} {op['op']}{saved}\n{op['type']}", fontsize=9, parse_math=False)
        axes.locator_params(integer=True)
    patches = [Patch(facecolor=colour, edgecolor="grey", label=label) for label, colour in _COLOURS.items()]
    title = f"{len(chosen)} of {len(every)} ops" if len(chosen) < len(every) else None
    figure.legend(handles=patches, loc="outside lower center", ncols=3, title=title)
    return figure


def _picture(op: Mapping[str, Any]) -> tuple[np.ndarray, tuple[int, int]]:
    """An axis that is sized at run time shows one period."""
    own, live = (
        [masks.parse(op.get(kind + axis, "1")) for axis in ("rows", "cols")] for kind in ("", "live_")
    )
    height, width = (max(len(a), len(b)) for a, b in zip(own, live, strict=True))
    # An odd step does not fall in with a pattern's period.
    ys, xs = (np.arange(0, n, -(-n // _MOST_PIXELS) | 1) for n in (height, width))
    maybe, needed = (np.outer(rows[ys % len(rows)], cols[xs % len(cols)]) for rows, cols in (own, live))
    if op["tiles"]:
        maybe &= np.array(list(map(masks.parse, op["tiles"])))[np.ix_(ys // masks.TILE, xs // masks.TILE)]
    return maybe * (1 + needed), (height, width)
