"""What generators share."""

from typing import Any

import numpy as np

from kairo_tool.api import (
    F32,
    Clock,
    Element,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Stream,
    Unit,
    common_space,
)


def control(name: str, unit: Unit | None = None, **options: Any) -> Operand:
    """A real argument that may change over time."""
    return Operand(name, (Scalar, Stream), unit=unit, real=True, precise=True, **options)


def per_sample(length: int, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    """For references: scalars and streams alike as arrays of one shape, `(batch, length)`."""
    columns = (array.astype(float) if array.ndim == 2 else array[:, None].astype(float) for array in arrays)
    return tuple(np.broadcast_arrays(*columns, np.zeros(length))[:-1])


class Generator(Op):
    """An op that makes an f32 stream. It is endless unless one of its arguments ends."""

    generates = "audio"

    def infer(self, site: Site, *arguments: Any) -> Stream:
        streams = {name: type_ for name, type_ in site.types.items() if isinstance(type_, Stream)}
        own_rates = [p.name for p in self.signature if isinstance(p, Operand) and p.own_rate]
        for name, stream in streams.items():
            is_faster = name in own_rates and stream.sample_rate > site.sample_rate
            if stream.sample_rate != site.sample_rate and not is_faster:
                message = (
                    f"'{name}' runs at {stream.sample_rate} Hz, and {self.label} at {site.sample_rate} Hz"
                )
                raise Mismatch(message, "resample it", name)
        # A faster argument leaves it endless, as one that is resampled to fit does.
        endless = all(stream.endless or stream.sample_rate > site.sample_rate for stream in streams.values())
        return Stream(Element(F32), site.sample_rate, endless=endless)

    @staticmethod
    def clock(site: Site, *operands: Node) -> Clock:
        (clock,) = common_space([(Clock(site.sample_rate),), *(operand.space for operand in operands)])
        assert isinstance(clock, Clock)
        return clock

    @staticmethod
    def length(run: Run, site: Site, *arrays: np.ndarray) -> int:
        return next((array.shape[1] for array in arrays if array.ndim == 2), run.samples(site.sample_rate))
