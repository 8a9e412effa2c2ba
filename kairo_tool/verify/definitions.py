"""Scenes as the frontend makes them, for the reference.

Compiled code comes by way of IR text. The reference must not, or it would share the faults of that text
and of the stages that rewrite it.
"""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.cache import digest_artifact
from kairo_tool.engine.job import Job
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.pipeline import Plan
from kairo_tool.engine.request import Request
from kairo_tool.engine.sources import find_sources, read_source
from kairo_tool.engine.stage import Context
from kairo_tool.engine.workspace import Workspace
from kairo_tool.ir.mlir.reader import read_scenes
from kairo_tool.ir.scenes import Scene

_DIALECT = "dialect"


@runtime_checkable
class ReadsScenes(Protocol):
    """A stage that can hand over its scenes before it writes them."""

    def scenes(self, context: Context, source: Artifact) -> list[Scene]: ...


def read_definitions(request: Request) -> dict[str, Scene]:
    """By name, the scenes of a project that builds."""
    workspace = Workspace(request, Listener())
    plan = Plan(workspace.pipeline.steps, frozenset([_DIALECT]))
    sources = (read_source(workspace, path) for path in find_sources(workspace, plan).paths)
    return {scene.name: scene for source in sources for scene in _scenes(workspace, plan, source, 0)}


def _scenes(workspace: Workspace, plan: Plan, artifact: Artifact, start: int) -> Iterator[Scene]:
    if artifact.kind == _DIALECT:
        # A plugin's own source format may give nothing but text.
        ops, rates = workspace.plugins.ops, workspace.settings.rates
        yield from read_scenes(artifact.text, ops, rates, blobs=artifact.files)
        return
    for position, goal in plan.moves(artifact.kind, start):
        step = plan.steps[position]
        job = Job(workspace, step, artifact, digest_artifact(artifact), goal)
        if isinstance(step.stage, ReadsScenes):
            yield from step.stage.scenes(job, artifact)
        else:
            for made in (job.recall() or job.run()).artifacts:
                yield from _scenes(workspace, plan, made, position + 1)
