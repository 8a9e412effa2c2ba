"""The sections of a plan as Python functions, and the launches that they have given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kairo_tool.errors import KairoError
from kairo_tool.runtime.integers import formatted
from kairo_tool.runtime.plan_source import PART, PlanSource, identifier, nested

Variables = dict[str, int]
LONGEST_BATCH = 1024
_MOST_RECORDED_BATCHES, _MOST_RECORDINGS = 16, 4


@dataclass(eq=False)
class Batch:
    """Launches in order. Each is a kernel, its blocks, threads and shared bytes, and then its arguments."""

    launches: list[tuple[Any, ...]] = field(default_factory=list)

    @cached_property
    def kernels(self) -> tuple[str, ...]:
        return tuple([launch[0] for launch in self.launches])


def _refusal(message: str, *values: int) -> KairoError:
    return KairoError(formatted(message, map(int, values)))


class Section:
    def __init__(self, steps: Sequence[Any]) -> None:
        source = PlanSource(lambda name: identifier(name) if name.startswith(PART) else f"v[{name!r}]")
        lines = [
            "def run(v, launch, allocate, search):",
            *(f"    {x}" for x in source.lines(steps) or ["pass"]),
        ]
        scope: dict[str, Any] = {"refusal": _refusal}
        exec(compile("\n".join(lines), "<plan>", "exec"), scope)
        self.run: Callable[..., None] = scope["run"]
        self.inputs = list(source.inputs)
        kinds = {step[0] for step in nested(steps)}
        self.may_replay = "launch" in kinds and kinds.isdisjoint(("allocate", "search"))
        """Whether the same inputs always give the same launches."""


class Runner:
    """Runs sections for one instance, and hands their launches over in batches."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._recordings: dict[tuple[Any, ...], tuple[list[Batch], Mapping[str, int]]] = {}

    def run(
        self,
        section: Section,
        submit: Callable[[Batch], None],
        allocate: Callable[[str, int], int],
        search: Callable[[int, int], tuple[int, int]],
    ) -> None:
        variables, key = self._variables, None
        if section.may_replay:
            if recording := self._recordings.get(key := (section, *map(variables.get, section.inputs))):
                for batch in recording[0]:
                    submit(batch)
                variables |= recording[1]
                return
            variables = {name: variables[name] for name in section.inputs if name in variables}
        pending: list[tuple[Any, ...]] = []
        batches: list[Batch] = []

        def flush() -> None:
            if pending:
                del batches[_MOST_RECORDED_BATCHES:]
                batches.append(Batch(pending.copy()))
                pending.clear()
                submit(batches[-1])

        def launch(*each: Any) -> None:
            pending.append(each)
            if len(pending) == LONGEST_BATCH:
                flush()

        def search_in_turn(address: int, count: int) -> tuple[int, int]:
            flush()
            return search(address, count)

        try:
            section.run(variables, launch, allocate, search_in_turn)
        finally:
            flush()
        if key:
            self._variables |= variables
            if len(self._recordings) == _MOST_RECORDINGS:
                del self._recordings[next(iter(self._recordings))]
            if len(batches) <= _MOST_RECORDED_BATCHES:
                self._recordings[key] = batches, variables
