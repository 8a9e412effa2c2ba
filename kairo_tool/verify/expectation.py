"""What the reference says that a case should give."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kairo_tool import graph, runtime
from kairo_tool.errors import KairoError
from kairo_tool.ir import reference, scenes
from kairo_tool.verify.cases import Case
from kairo_tool.verify.compare import Comparison, compare_over_time
from kairo_tool.verify.variations import nudged

Outputs = Mapping[str, np.ndarray]


@dataclass
class Expectation:
    """Nothing is evaluated before it is needed."""

    definition: scenes.Scene
    scene: runtime.Scene
    case: Case
    exact: Outputs = field(init=False)
    rounded: Outputs = field(init=False)

    @cached_property
    def refusal(self) -> KairoError | None:
        """If there is none, `exact` and `rounded` are set."""
        try:
            self.exact = reference.evaluate(self.definition, self.case.arguments)
            self.rounded = reference.evaluate(self.definition, self.case.arguments, rounded=True)
        except KairoError as error:
            return error
        return None

    def compare(self, name: str, got: np.ndarray) -> Comparison:
        port, exact = self.scene.outputs[name], self.exact[name]
        is_over_time = port.is_timed or _is_record(self.definition.outputs[name])
        axis = port.time_axis if is_over_time else None
        comparison = compare_over_time(got, exact, self.rounded[name], axis)
        if comparison.passed or got.shape != exact.shape or not regions_of(self.definition):
            return comparison
        return compare_over_time(got, exact, self._farthest[name], axis, in_chaos=True)

    @cached_property
    def _farthest(self) -> Outputs:
        """The worst of several rounded runs, since in chaos one may stay near the exact run by chance."""
        farthest = dict(self.rounded)
        for arguments in nudged(self.scene, self.case):
            with suppress(KairoError), np.errstate(all="ignore"):
                for name, other in reference.evaluate(self.definition, arguments, rounded=True).items():
                    exact = self.exact[name]
                    is_farther = np.abs(other - exact) > np.abs(farthest[name] - exact)
                    farthest[name] = np.where(is_farther, other, farthest[name])
        return farthest


def sources_of(values: Iterable[scenes.Value]) -> Iterable[scenes.Value]:
    return graph.walk(values, lambda value: value.operands)


def _is_record(value: scenes.Value) -> bool:
    return isinstance(value, scenes.Result) and value.index >= len(value.region.carried)


def regions_of(definition: scenes.Scene) -> list[scenes.Region]:
    """Its flows and its cycles of feedback."""
    values = sources_of(definition.outputs.values())
    return list(dict.fromkeys(value.region for value in values if isinstance(value, scenes.Result)))
