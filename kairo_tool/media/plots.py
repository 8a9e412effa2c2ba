"""Pictures of outputs: curves for what has one axis, heat maps for what has more."""

import math
from typing import IO, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from kairo_tool.errors import KairoError
from kairo_tool.media.files import Array
from kairo_tool.runtime.signature import Port

_MOST_CURVES = 8
_MOST_MAPS = 12
_COLUMNS_OF_MAPS = 4
_ENVELOPE_POINTS = 2000
_DECIBELS_SHOWN = 100
_DPI = 110

_Panels = list[tuple[str, Array]]


def write_plot(name: str, port: Port, array: Array, file: IO[bytes]) -> None:
    draw(name, port, array).savefig(file, format="png", bbox_inches="tight")


def draw(name: str, port: Port, array: Array) -> Figure:
    """Leading axes and a vector's components get a panel each; of many, an even spread is shown."""
    if array.size == 0:
        raise KairoError(f"cannot draw '{name}': it is empty, with the shape {array.shape}")
    if len(port.shape) >= 2:
        panels, total = _panels(name, port, array, 2, _MOST_MAPS)
        figure = _heat_maps(name, panels)
    else:
        panels, total = _panels(name, port, array, 1, _MOST_CURVES)
        figure = _curves(panels, port.sample_rate if port.kind == "stream" else None)
    shown = f" ({len(panels)} of {total})" if total > len(panels) else ""
    figure.suptitle(f"{name}: {port.type}{shown}", parse_math=False)
    return figure


def _panels(name: str, port: Port, array: Array, rank: int, most: int) -> tuple[_Panels, int]:
    if port.components:
        array = np.moveaxis(np.atleast_2d(array), -1, -rank - 1)
    array = np.atleast_1d(array)
    leading = array.shape[:-rank]
    total = math.prod(leading)
    chosen = np.unique(np.linspace(0, total - 1, min(total, most)).round().astype(int))
    indices = [np.unravel_index(flat, leading) for flat in chosen]
    labels = [f"{name}[{', '.join(map(str, index))}]" if index else name for index in indices]
    return [(label, array[index]) for label, index in zip(labels, indices, strict=True)], total


def _curves(panels: _Panels, sample_rate: float | None) -> Figure:
    figure = Figure(figsize=(10, 1.8 + 1.4 * len(panels)), dpi=_DPI, layout="constrained")
    column = figure.subplots(len(panels), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, (label, values) in zip(column, panels, strict=True):
        is_complex = values.dtype.kind == "c"
        _curve(axes, _finite(np.abs(values) if is_complex else values), sample_rate or 1)
        axes.set_ylabel(f"|{label}|" if is_complex else label, parse_math=False)
        axes.margins(x=0)
        axes.grid(alpha=0.3)
    column[-1].set_xlabel("time (s)" if sample_rate else "index")
    return figure


def _curve(axes: Axes, values: Array, rate: float) -> None:
    if len(values) <= 2 * _ENVELOPE_POINTS:
        axes.plot(np.arange(len(values)) / rate, values, linewidth=1, marker="." if len(values) < 64 else "")
        return
    # The lowest and highest value of each stretch, so that no peak is lost between pixels.
    starts = np.linspace(0, len(values), _ENVELOPE_POINTS, endpoint=False).astype(int)
    extremes = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
    axes.plot(np.repeat(starts / rate, 2), extremes.ravel(), linewidth=0.8)


def _heat_maps(name: str, panels: _Panels) -> Figure:
    is_complex = panels[0][1].dtype.kind == "c"
    images = np.stack([_finite(_decibels(values) if is_complex else values) for _, values in panels])
    colours, scale = colour_scale(images, is_complex)
    columns = min(len(panels), _COLUMNS_OF_MAPS)
    rows = -(-len(panels) // columns)
    side = 5.5 if len(panels) == 1 else 3.2
    figure = Figure(figsize=(side * columns + 1.3, side * rows + 0.4), dpi=_DPI, layout="compressed")
    aspect: Literal["equal", "auto"] = (
        "equal" if max(images.shape[1:]) <= 4 * min(images.shape[1:]) else "auto"
    )
    for number, ((label, _), image) in enumerate(zip(panels, images, strict=True), 1):
        axes = figure.add_subplot(rows, columns, number, xlabel="column", ylabel="row")
        drawn = axes.imshow(image, cmap=colours, norm=scale, aspect=aspect)
        axes.locator_params(integer=True)
        if len(panels) > 1:
            axes.set_title(label, parse_math=False)
    figure.colorbar(drawn, ax=figure.axes).set_label(
        f"|{name}| (dB)" if is_complex else name, parse_math=False
    )
    return figure


def colour_scale(images: Array, in_decibels: bool) -> tuple[str, Normalize]:
    """Values that swing well to both sides of zero get a scale with white at zero."""
    values = images[~np.isnan(images)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    if in_decibels:
        return "magma", Normalize(max(low, high - _DECIBELS_SHOWN), high)
    reach = max(-low, high)
    if min(-low, high) > reach / 10:
        return "RdBu_r", Normalize(-reach, reach)
    return "inferno", Normalize(low, high)


def _decibels(values: Array) -> Array:
    levels: Array = 20 * np.log10(np.maximum(np.abs(values), 1e-30))
    return levels


def _finite(values: Array) -> Array:
    """Matplotlib leaves a gap for NaN, but cannot scale to infinity."""
    return np.where(np.isfinite(values), values, np.nan).astype(np.float64)
