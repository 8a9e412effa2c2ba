"""How a primitive reads an operand. Timing, fusion and buffers all follow from this."""

from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

from kairo_tool.ir import size
from kairo_tool.ir.size import Size


@dataclass(frozen=True)
class Access:
    """How a primitive reads one of its operands. Timing, fusion and buffers follow from it."""

    aligns: ClassVar[bool] = False
    """Whether the operand's axes line up with the result's, as when NumPy broadcasts."""


@dataclass(frozen=True)
class SamePoint(Access):
    """Each point of the result reads that point of the operand."""

    aligns = True


@dataclass(frozen=True)
class Neighbour(Access):
    """The point that lies `offsets` away. The boundary says what is read beyond an edge."""

    offsets: tuple[int, ...]
    boundary: str
    aligns = True


@dataclass(frozen=True)
class Past(Access):
    """A sample of a stream of the same rate, from `least` to `most` samples earlier."""

    least: int
    most: int
    aligns = True


@dataclass(frozen=True)
class Window(Access):
    """The samples of a stream of any rate, from `earliest` to `latest` after the one at the result's time.
    The first gives the history that is kept, and the second the look-ahead."""

    earliest: int
    latest: int

    def reached(self, end: Size, ratio: Fraction) -> Size:
        """How many samples so many results read, if `ratio` of them pass for each."""
        last = size.floor_divide(size.multiply(size.add(end, -1), ratio.numerator), ratio.denominator)
        return size.add(last, self.latest + 1)


@dataclass(frozen=True)
class Along(Access):
    """All values along these axes of the operand, which are counted from 0."""

    axes: tuple[int, ...]


@dataclass(frozen=True)
class AcrossBatch(Access):
    """The same point, in all instances along the last batch axis."""

    aligns = True


@dataclass(frozen=True)
class Anywhere(Access):
    """At indices that are computed, so all of the operand must be there first."""

    follows: tuple[int | None, ...] = ()
    """The index map, as far as it is known: for each axis of the operand, the result's axis along which it
    advances one for one, counted back from -1. A transposed matrix has `(-1, -2)`."""


@dataclass(frozen=True)
class InPlace(Access):
    """The result is made in the operand's own memory, so nothing else may read that."""


SAME_POINT = SamePoint()
"""The access of element-wise work."""
