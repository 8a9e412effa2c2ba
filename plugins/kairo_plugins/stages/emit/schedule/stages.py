"""The order of kernels."""

from enum import IntEnum
from typing import NamedTuple


class Driver(IntEnum):
    """How a kernel goes over its points. Within one level, kernels run in this order."""

    MAP = 0
    """The points are independent."""
    PRODUCT = 1
    """It takes a matrix product while that is still in the cache, or in a block's shared memory."""
    TRANSFORM = 2
    """It gives whole lines to a Fourier transform, or takes them from one."""
    VARYING_SCAN = 3
    """The states are linear in themselves, so stretches of time run in parallel, and are joined."""
    SCAN = 4
    """The same with coefficients that only events change, which makes joining far cheaper."""
    WINDOW = 5
    """Feedback with no state: the points within its shortest delay are independent."""
    SEQUENTIAL = 6


class Stage(NamedTuple):
    level: int
    driver: Driver
    chain: int = 0
    link: int = 0
    """Transforms that feed each other line by line form a chain. A link is the work between two of them.
    Each product has a number here too."""

    def after(self) -> "Stage":
        """The first stage at which all that this one stores can be read."""
        return Stage(self.level + 1, Driver.MAP)


FIRST = Stage(0, Driver.MAP)
