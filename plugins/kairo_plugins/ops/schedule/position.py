"""The current sample's number."""

import numpy as np

from kairo_tool.api import F64, Builder, Clock, Element, Node, Op, Run, Site, Stream


class Position(Op):
    """The index of each sample, from 0: what the block of a `kairo.schedule.hop` takes."""

    name = None
    qualified_name = "kairo.schedule.position"
    signature = ()
    generates = "audio"
    samples = True

    def infer(self, site: Site) -> Stream:
        return Stream(Element(F64), site.sample_rate, endless=True)

    def reference(self, run: Run, site: Site) -> np.ndarray:
        return np.arange(run.samples(site.sample_rate), dtype=float)[None]

    def expand(self, builder: Builder, site: Site) -> Node:
        return builder.index((Clock(site.sample_rate),), 0).cast(F64)
