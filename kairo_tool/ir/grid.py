"""Where a field's values sit, and what lies beyond its edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kairo_tool.ir.scenes import Value


@dataclass(frozen=True)
class Grid:
    """An attribute in which the axes differ is a tuple, with an entry for each."""

    boundary: str | tuple[str | tuple[str, str], ...] = "clamp"
    """An axis may have a pair, for its low and its high side."""
    spacing: float | str | tuple[float | str, ...] = 1.0
    """A constant, or the name of a param."""
    origin: float | tuple[float, ...] = 0.0
    centering: str = "cell"

    def sides(self, axis: int) -> tuple[str, str]:
        """Nodes lie on the edge itself, so a reflection does not repeat them: it is a "mirror"."""
        own = self.boundary if isinstance(self.boundary, str) else self.boundary[axis]
        low, high = (
            "mirror" if side == "reflect" and self.centering == "node" else side
            for side in ((own, own) if isinstance(own, str) else own)
        )
        return low, high

    def spacing_along(self, axis: int) -> float | str:
        return self.spacing[axis] if isinstance(self.spacing, tuple) else self.spacing

    def origin_along(self, axis: int) -> float:
        return self.origin[axis] if isinstance(self.origin, tuple) else self.origin

    def transposed(self, axes: Sequence[int]) -> "Grid":
        def permuted(value: Any) -> Any:
            return tuple(value[axis] for axis in axes) if isinstance(value, tuple) else value

        return Grid(permuted(self.boundary), permuted(self.spacing), permuted(self.origin), self.centering)


@dataclass(frozen=True)
class Cut:
    """The points of a grid that slices have kept along one axis. Padding moves the start back."""

    start: "int | Value | None" = 0
    """An i32 scalar if the call's sizes or params decide it; None if it differs from step to step."""
    step: int = 1
