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
    return Operand(name, (Scalar, Stream), unit=unit, real=True, **options)


def per_sample(length: int, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    """For references: scalars and streams alike as arrays of one shape, `(batch, length)`."""
    columns = (array.astype(float) if array.ndim == 2 else array[:, None].astype(float) for array in arrays)
    return tuple(np.broadcast_arrays(*columns, np.zeros(length))[:-1])


class Generator(Op):
    """An op that makes an f32 stream. It is endless unless one of its arguments ends."""

    generates = "audio"

    def infer(self, site: Site, *arguments: Any) -> Stream:
        streams = {name: type_ for name, type_ in site.types.items() if isinstance(type_, Stream)}
        for name, stream in streams.items():
            if stream.sample_rate != site.sample_rate:
                message = (
                    f"'{name}' runs at {stream.sample_rate} Hz, and {self.label} at {site.sample_rate} Hz"
                )
                raise Mismatch(message, "resample it", name)
        return Stream(Element(F32), site.sample_rate, endless=all(s.endless for s in streams.values()))

    @staticmethod
    def clock(site: Site, *operands: Node) -> Clock:
        (clock,) = common_space([(Clock(site.sample_rate),), *(operand.space for operand in operands)])
        assert isinstance(clock, Clock)
        return clock

    @staticmethod
    def length(run: Run, site: Site, *arrays: np.ndarray) -> int:
        return next((array.shape[1] for array in arrays if array.ndim == 2), run.samples(site.sample_rate))
