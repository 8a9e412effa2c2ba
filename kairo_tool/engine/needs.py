"""What a project needs besides LLVM, as far as that is known without building it."""

from collections.abc import Iterator

from kairo_tool.engine.messages import rendering_errors
from kairo_tool.engine.pipeline import Plan
from kairo_tool.engine.sources import find_sources, source_kind
from kairo_tool.engine.workspace import Workspace
from kairo_tool.project.lock import Lock
from kairo_tool.tools.pins import Package


def needs_of(workspace: Workspace) -> list[str | Package]:
    """What the stages on its sources' ways declare, and the programs that its lock names."""
    if not workspace.request.in_project:
        return []
    needs: list[str | Package] = []
    for plan in map(workspace.pipeline.to_targets, dict.fromkeys([(), workspace.request.targets])):
        with rendering_errors(workspace.files):
            sources = find_sources(workspace, plan)
        paths = [*sources.paths, *(path for module in sources.modules for path in module.paths)]
        needs += (
            need for kind in dict.fromkeys(map(source_kind, paths)) for need in _on_the_way(plan, kind, 0)
        )
    return list(dict.fromkeys([*needs, *Lock(workspace.request.root, is_binding=False).programs]))


def _on_the_way(plan: Plan, kind: str, start: int) -> Iterator[str | Package]:
    for position, goal in plan.moves(kind, start):
        yield from plan.steps[position].stage.needs.get(kind, ())
        yield from _on_the_way(plan, goal, position + 1)
