"""`kairo.stream`: generators, delays and filters."""

from collections.abc import Iterable

from kairo_plugins.ops.stream import biquads, oscillators
from kairo_plugins.ops.stream.delay import Delay
from kairo_plugins.ops.stream.direct_form import DirectForm
from kairo_plugins.ops.stream.envelope import Adsr
from kairo_plugins.ops.stream.filters import Filter, Sosfilt
from kairo_plugins.ops.stream.moving_sum import MovingSum
from kairo_plugins.ops.stream.noise import Noise, Normal, Uniform
from kairo_plugins.ops.stream.routing import Pan, Sample
from kairo_plugins.ops.stream.runtime_filters import Convolve, RuntimeFilter, RuntimeSections
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (
        *oscillators.OPS,
        Noise(),
        Uniform(),
        Normal(),
        Adsr(),
        Delay(),
        MovingSum(),
        Pan(),
        Sample(),
        Filter(),
        DirectForm(),
        Sosfilt(),
        RuntimeFilter(),
        RuntimeSections(),
        Convolve(),
        *biquads.OPS,
    )
