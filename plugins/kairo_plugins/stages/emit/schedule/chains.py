"""Chooses which transforms follow each other in one pass over their lines."""

import itertools
from collections.abc import Mapping

from kairo_plugins.stages.emit.schedule.stages import Driver, Stage
from kairo_tool.api import DType, Node

LINE_SINKS = ("fft_input", "addend")
"""They take whole lines, so each ends a link of a chain."""


class Chains:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._open: dict[Stage, tuple[int, DType]] = {}
        """The links that have no sink yet, each with the axis and the type of its lines."""

    def place(self, value: Node, earliest: Stage, stages: Mapping[Node | int, Stage]) -> Stage:
        """The stage of a sink whose inputs are all there by `earliest`, or of a transform's result."""
        if value.op == "fft":
            return _following(stages[value.operands[0]])
        lines = (value.attributes[1] if value.op == "fft_input" else -1, value.dtype)
        if self._open.get(earliest) == lines:
            stage = earliest
            del self._open[stage]
        else:
            stage = Stage(
                earliest.level + (earliest.driver > Driver.TRANSFORM), Driver.TRANSFORM, next(self._numbers)
            )
        if value.op == "fft_input":
            self._open[_following(stage)] = lines
        return stage


def _following(stage: Stage) -> Stage:
    return stage._replace(link=stage.link + 1)
