"""The stages of a project in their order, and the ways through them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine.stage import Options, Stage
from kairo_tool.engine.stage_options import StageOptions
from kairo_tool.errors import KairoError, suggest
from kairo_tool.project.config import Config, StageTable
from kairo_tool.project.places import Places
from kairo_tool.project.validation import Layer


@dataclass(frozen=True)
class Step:
    """One use of a stage."""

    id: str
    stage: Stage
    options: Options
    place: Span | None = None
    table: Layer | None = None
    """Its `[[stage]]` table, if it has one."""

    @property
    def goals(self) -> set[str]:
        return {goal for goals in self.stage.routes.values() for goal in goals}


@dataclass(frozen=True)
class Plan:
    """Steps, and the kinds of artifact that are wanted of them."""

    steps: tuple[Step, ...]
    wanted: frozenset[str]
    later: tuple[Step, ...] = ()
    """The pipeline's further steps, if it stops before its end."""

    def moves(self, kind: str, start: int = 0) -> list[tuple[int, str]]:
        """The step and goal of each job that brings an artifact nearer to a wanted kind."""
        for position, step in enumerate(self.steps[start:], start):
            if kind in step.stage.routes:
                return [
                    (position, goal)
                    for goal in step.stage.routes[kind]
                    if goal in self.wanted or self.moves(goal, position + 1)
                ]
        return []

    def linker(self, kind: str) -> int | None:
        """The step that makes modules of such sources, if it is the first to read them."""
        readers = (position for position, step in enumerate(self.steps) if kind in step.stage.routes)
        first = next(readers, None)
        return first if first is not None and kind in self.steps[first].stage.links else None

    def is_result(self, kind: str, start: int) -> bool:
        """Whether an artifact is wanted as it is, with no later step still to rework it."""
        return kind in self.wanted and all(goal != kind for _, goal in self.moves(kind, start))


class Pipeline:
    def __init__(
        self, config: Config, stages: Mapping[str, Stage], options: StageOptions, targets: Iterable[str] = ()
    ) -> None:
        """`targets` are those that plugins give, which need no stage of their own."""
        self._stages, self._options, self._targets = stages, options, set(targets)
        if config.stages:
            self.steps = _listed_steps(config.stages, config.places, stages, options)
            _check_order(self.steps, stages.values())
        else:
            ordered = sorted((s.order, s.name) for s in stages.values() if s.order is not None)
            self.steps = tuple(self._default_step(stages[name]) for _, name in ordered)
        by_id = {step.id: step.stage for step in self.steps}
        options.check({**stages, **by_id}, {step.id: step.table for step in self.steps if step.table})

    def for_module(self, step: Step, module: str) -> Step:
        """With the options of a `[module]` table."""
        return replace(step, options=self._options.of(step.stage, step.id, step.table, module))

    def step_of(self, stage: str) -> Step:
        """The first use of a stage, or else the one that naming its target would add."""
        uses = (step for step in self.steps if step.stage.name == stage)
        return next(uses, None) or self._default_step(self._stages[stage])

    def _default_step(self, stage: Stage) -> Step:
        return Step(stage.name, stage, self._options.of(stage, stage.name))

    def to_targets(self, targets: Sequence[str] = ()) -> Plan:
        """With no target named, all that the steps make. Naming another adds its stage."""
        steps = list(self.steps)
        stages = self._stages.values()
        known = {
            kind: s for s in stages for kinds in s.routes.values() for kind in kinds if kind in self._targets
        }
        known |= {stage.target: stage for stage in stages if stage.target}
        for target in targets:
            if target not in known:
                raise KairoError(f"unknown target '{target}'; {suggest(target, known)}")
            if all(step.stage is not known[target] for step in steps):
                steps.append(self._default_step(known[target]))
        wanted = targets or [step.stage.target for step in steps if step.stage.target]
        return Plan(tuple(steps), frozenset(wanted))

    def until(self, name: str, targets: Sequence[str] = ()) -> Plan:
        """Up to and including a step, or the one that runs a pass, for the goals that lead to `targets`."""
        whole = self.to_targets(targets)
        ids, homes = [step.id for step in whole.steps], self._options.homes
        with_pass = (step.id for step in whole.steps if step.stage.name == homes.get(name))
        if (step_id := name if name in ids else next(with_pass, None)) is None:
            raise KairoError(f"the pipeline has no stage or pass '{name}'; {suggest(name, [*ids, *homes])}")
        end = ids.index(step_id) + 1
        goals = whole.steps[end - 1].goals
        leading = {goal for goal in goals if goal in whole.wanted or whole.moves(goal, end)}
        goals = leading if targets else leading or goals
        if not goals:
            raise KairoError(f"stage '{step_id}' is not on the way to {' or '.join(targets)}")
        return Plan(whole.steps[:end], frozenset(goals), whole.steps[end:])


def is_source_kind(kind: str) -> bool:
    return kind.startswith(".")


def _listed_steps(
    tables: Sequence[StageTable], places: Places, stages: Mapping[str, Stage], options: StageOptions
) -> tuple[Step, ...]:
    steps: dict[str, Step] = {}
    faults: list[Diagnostic] = []
    for index, table in enumerate(tables):
        place = places.string(table.name, "stage", index, "name")
        step_id = table.id or table.name
        if table.name not in stages:
            faults.append(Diagnostic(f"unknown stage '{table.name}'", place, suggest(table.name, stages)))
        elif step_id in steps:
            faults.append(Diagnostic(f"stage '{step_id}' is listed twice", place, "give each its own id"))
        else:
            stage, layer = stages[table.name], Layer(("stage", index), table.options)
            try:
                steps[step_id] = Step(step_id, stage, options.of(stage, step_id, layer), place, layer)
            except CompileError as error:
                faults += error.diagnostics
    if faults:
        raise CompileError(*faults)
    return tuple(steps.values())


def _check_order(steps: Sequence[Step], stages: Iterable[Stage]) -> None:
    """Follow every kind of source down the list, and refuse a step that nothing reaches."""
    waiting = {kind for step in steps for kind in step.stage.routes if is_source_kind(kind)}
    for step in steps:
        routes = step.stage.routes
        arriving = waiting & routes.keys()
        if not arriving:
            makers = [s.name for s in stages if s is not step.stage and _turns_into(s, routes.keys())]
            readers = [s.id for s in steps[: steps.index(step)] if s.stage.routes.keys() & routes.keys()]
            hint = f"list it before '{readers[-1]}'" if readers else ""
            if makers and not readers:
                hint = f"list '{makers[0]}' before it"
            message = (
                f"stage '{step.id}' reads {' or '.join(routes)}, and none arrives at this place in the list"
            )
            raise CompileError.at(step.place, message, hint)
        waiting = (waiting - arriving) | {goal for kind in arriving for goal in routes[kind]}


def _turns_into(stage: Stage, kinds: Iterable[str]) -> bool:
    return any(kind in goals and kind != read for kind in kinds for read, goals in stage.routes.items())
