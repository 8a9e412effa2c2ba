"""Takes sources through a plan, running each job as soon as its input is there."""

import os
import sys
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from kairo_tool.diagnostics import CompileError, Diagnostic
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.cache import digest_artifact
from kairo_tool.engine.job import Finished, Job, has_errors
from kairo_tool.engine.jobserver import Jobserver
from kairo_tool.engine.messages import StageRun, render, rendering_errors
from kairo_tool.engine.pipeline import Plan, Step, is_source_kind
from kairo_tool.engine.source_checks import check_gradients, check_names, check_route
from kairo_tool.engine.sources import Module, find_sources, read_source
from kairo_tool.engine.workspace import Workspace
from kairo_tool.errors import KairoError
from kairo_tool.float_mode import default_float_mode
from kairo_tool.tools.storage import remove_abandoned


@dataclass
class Outcome:
    artifacts: list[Artifact] = field(default_factory=list)
    """Those of the wanted kinds, in the order of the sources."""
    origins: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each scene, the digests of its first artifact and of what stages made of it for all targets."""
    warnings: list[Diagnostic] = field(default_factory=list)
    runs: list[StageRun] = field(default_factory=list)
    ir: dict[str, bytes] = field(default_factory=dict)
    """What `--keep-ir` adds to the bundle, by path."""
    modules: int = 0
    """How many of the `origins` are those of modules."""


@dataclass(frozen=True)
class _Item:
    """An artifact on its way."""

    artifact: Artifact
    digest: str
    start: int
    """The first step that it has not passed."""
    trail: tuple[int, ...]
    """The choices that led to it. Sorting by these undoes the threads' order."""
    is_new: bool = False
    """Whether a stage has just made it, so that its next jobs will hardly be in the cache."""
    step: Step | None = None
    """A module's own, in place of the plan's."""


@default_float_mode()
def run_plan(workspace: Workspace, plan: Plan, *, tools: bool = True) -> Outcome:
    """Raises a `BuildError` with the faults of all sources. Without `tools`, a stage that needs them runs
    only on a source."""
    with suppress(OSError):  # there may be no temporary folder, and a build may need none
        remove_abandoned(Path(tempfile.gettempdir()))
    pool = ThreadPoolExecutor(_jobs(workspace), thread_name_prefix="kairo")
    jobserver = Jobserver()
    try:
        with rendering_errors(workspace.files):
            outcome = _Scheduler(workspace, plan, pool, jobserver, tools).run()
    finally:
        # Only after an interrupt is there anything left to stop.
        pool.shutdown(wait=False, cancel_futures=True)
        workspace.toolbox.cancel()
        jobserver.close()
    for warning in outcome.warnings:
        workspace.listener.hear(render(warning, workspace.files))
    return outcome


class _Scheduler:
    def __init__(
        self, workspace: Workspace, plan: Plan, pool: ThreadPoolExecutor, jobserver: Jobserver, tools: bool
    ) -> None:
        self._workspace = workspace
        self._plan = plan
        self._pool = pool
        self._jobserver = jobserver
        self._tools = tools
        self._ir: dict[str, bytes] = {}
        self._shared: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._waiting: deque[tuple[_Item, Job]] = deque()
        self._finished: SimpleQueue[tuple[_Item, Future[Finished]]] = SimpleQueue()
        self._pending = 0
        self._owners: dict[str, str] = {}
        """For a vjp and for its scene, the name of that scene."""
        self._halves: dict[tuple[str, str, str], _Item] = {}
        self._diagnostics: list[tuple[tuple[int, ...], Diagnostic]] = []
        self._runs: list[StageRun] = []

    def run(self) -> Outcome:
        sources, request = find_sources(self._workspace, self._plan), self._workspace.request
        check_route(sources, self._plan, self._workspace.plugins.stages, request.scenes)
        for source in self._read_sources(sources.paths):
            self._submit(source)
        for index, module in enumerate(sources.modules, len(sources.paths)):
            if not request.scenes or module.name in request.scenes:
                digest = digest_artifact(module.artifact)
                self._submit(_Item(module.artifact, digest, module.position, (index,), step=module.step))
        scenes = self._choose_scenes(sorted(self._first_artifacts(), key=_trail), sources.modules)
        # A build that has failed already looks for more faults only where that is cheap.
        self._tools &= not has_errors(self._ordered_diagnostics())
        results = list(self._advance(scenes))
        results += self._advance(self._collect())
        diagnostics = self._ordered_diagnostics()
        if has_errors(diagnostics):
            for output in (diagnostic for diagnostic in diagnostics if diagnostic.severity == "output"):
                self._workspace.listener.show(output.message)
            raise CompileError(*diagnostics)
        origins = {
            unit: {"source": digest, "stages": dict(sorted(self._shared[unit].items()))}
            for unit, digest in ((scene.artifact.unit, scene.digest) for scene in reversed(scenes))
        }
        return Outcome(
            [item.artifact for item in sorted(results, key=_trail)],
            origins,
            diagnostics,
            self._runs,
            self._ir,
            sum(module.name in origins for module in sources.modules),
        )

    def _read_sources(self, paths: Sequence[str]) -> Iterator[_Item]:
        for index, path in enumerate(paths):
            try:
                source = read_source(self._workspace, path)
                yield _Item(source, digest_artifact(source), 0, (index,))
            except KairoError as error:
                self._diagnostics.append(((index,), Diagnostic(str(error))))

    def _first_artifacts(self) -> Iterator[_Item]:
        """A stage may turn one kind of source into another, which holds no scenes yet."""
        for item in self._collect():
            if is_source_kind(item.artifact.kind):
                self._submit(item)
            else:
                yield item

    def _choose_scenes(self, scenes: Sequence[_Item], modules: Sequence[Module]) -> list[_Item]:
        request = self._workspace.request
        complete = not has_errors(self._ordered_diagnostics())
        artifacts = [scene.artifact for scene in scenes]
        faults = list(check_names(artifacts, modules, request, complete))
        if complete and not request.source:
            faults += check_gradients(artifacts, self._workspace.config)
        self._diagnostics += [((sys.maxsize,), fault) for fault in faults]
        owners = [artifact.info.get("vjp_of", artifact.unit) for artifact in artifacts]
        for artifact, owner in zip(artifacts, owners, strict=True):
            self._owners |= {artifact.unit: owner, owner: owner} if owner != artifact.unit else {}
        chosen = (
            s
            for s, owner in zip(scenes, owners, strict=True)
            if not request.scenes or owner in request.scenes
        )
        return list(map(_without_defines, chosen))

    def _advance(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """Start the next jobs of each item, and give back the items that are results."""
        for item in items:
            step = self._plan.steps[item.start - 1]
            if not step.stage.target and all(len(goals) == 1 for goals in step.stage.routes.values()):
                self._shared[item.artifact.unit][step.id] = item.digest
            self._submit(item)
            if self._plan.is_result(item.artifact.kind, item.start):
                yield item

    def _submit(self, item: _Item) -> None:
        for branch, (position, goal) in enumerate(self._plan.moves(item.artifact.kind, item.start)):
            step = item.step or self._plan.steps[position]
            if self._tools or not step.stage.uses_tools or is_source_kind(item.artifact.kind):
                moved = replace(item, start=position + 1, trail=(*item.trail, branch))
                if whole := self._with_partner(moved, step, goal):
                    job = Job(self._workspace, step, whole.artifact, whole.digest, goal)
                    (self._waiting.appendleft if whole.is_new else self._waiting.append)((whole, job))

    def _with_partner(self, item: _Item, step: Step, goal: str) -> _Item | None:
        """Of a scene and its vjp, the first to arrive waits for the other."""
        if not step.stage.takes_vjp or not (owner := self._owners.get(item.artifact.unit)):
            return item
        if (other := self._halves.setdefault((owner, step.id, goal), item)) is item:
            return None
        scene, vjp = (item, other) if item.artifact.unit == owner else (other, item)
        both = scene.artifact.with_vjp(vjp.artifact)
        return replace(scene, artifact=both, digest=digest_artifact(both))

    def _finished_jobs(self) -> Iterator[tuple[_Item, Finished]]:
        """This thread looks in the cache, while the pool runs the jobs that were not there. A scene's next
        job goes first, so that one scene's tools run while Python works on another."""
        most = _jobs(self._workspace)
        while self._waiting or self._pending:
            if self._waiting and self._pending < most and self._finished.empty():
                item, job = self._waiting.popleft()
                if finished := job.recall():
                    yield item, finished
                else:
                    self._pool.submit(self._run, job).add_done_callback(partial(self._on_done, item))
                    self._pending += 1
            else:
                item, future = self._finished.get()
                self._pending -= 1
                yield item, future.result()

    def _run(self, job: Job) -> Finished:
        with self._jobserver.slot():
            return job.run()

    def _keep_ir(self, step: Step, artifact: Artifact, on_the_way: Mapping[str, str]) -> None:
        last = f"{artifact.kind.lstrip('.')}{step.stage.suffixes.get(artifact.kind, '.txt')}"
        for name, text in {**on_the_way, last: artifact.text}.items():
            self._ir[f"ir/{artifact.unit}/{step.id}.{name}"] = text.encode(errors="replace")

    def _on_done(self, item: _Item, future: Future[Finished]) -> None:
        self._finished.put((item, future))

    def _collect(self) -> Iterator[_Item]:
        """What the jobs make, until none is left. More may be submitted meanwhile."""
        for item, finished in self._finished_jobs():
            self._runs.append(finished.run)
            self._workspace.listener.stage_ran(finished.run)
            self._diagnostics += [(item.trail, diagnostic) for diagnostic in finished.diagnostics]
            for index, artifact in enumerate(finished.artifacts):
                if self._workspace.request.keeps_ir:
                    self._keep_ir(self._plan.steps[item.start - 1], artifact, finished.ir)
                trail = (*item.trail, index)
                yield _Item(artifact, finished.digests[index], item.start, trail, not finished.run.cached)

    def _ordered_diagnostics(self) -> list[Diagnostic]:
        """Each once, though a shared import or a second target finds it again."""
        return list(dict.fromkeys(d for _, d in sorted(self._diagnostics, key=lambda pair: pair[0])))


def _trail(item: _Item) -> tuple[int, ...]:
    return item.trail


def _without_defines(scene: _Item) -> _Item:
    info = {key: value for key, value in scene.artifact.info.items() if key != "defines"}
    artifact = replace(scene.artifact, info=info)
    return replace(scene, artifact=artifact, digest=digest_artifact(artifact))


def _jobs(workspace: Workspace) -> int:
    """One more than there are processors, since the jobs that are in Python take turns on one."""
    processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return workspace.request.jobs or processors + 1
