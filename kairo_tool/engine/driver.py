"""The work behind the commands that need the compiler."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from kairo_tool.diagnostics import Diagnostic
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.bundle import write_bundle
from kairo_tool.engine.contents import Contents
from kairo_tool.engine.fingerprints import digest_environment
from kairo_tool.engine.messages import Listener, render
from kairo_tool.engine.passes import EVERY_PASS
from kairo_tool.engine.pipeline import Plan
from kairo_tool.engine.receipt import Receipt
from kairo_tool.engine.request import Request
from kairo_tool.engine.scheduler import Outcome, run_plan
from kairo_tool.engine.workspace import Workspace
from kairo_tool.errors import KairoError
from kairo_tool.project.lock import Lock, Versions


@dataclass(frozen=True)
class Compiled:
    """A bundle that is not on disk yet."""

    workspace: Workspace
    outcome: Outcome
    contents: Contents
    environment: str

    def write(self, folder: Path, listener: Listener) -> tuple[Receipt, bool]:
        """Gives the receipt, and whether the folder held just this already."""
        workspace, contents = self.workspace, self.contents
        outputs, was_up_to_date = write_bundle(folder, contents, workspace.request, listener)
        receipt = Receipt(
            environment=self.environment,
            code={str(path): value for path, value in workspace.plugins.code.items()},
            local_code=[str(path) for path in workspace.plugins.local_code],
            files=workspace.files.used(),
            matches=workspace.files.matches,
            llvm=workspace.config.tools.llvm,
            tools=workspace.toolbox.identities,
            programs=list(map(str, workspace.toolbox.programs.values())),
            versions=workspace.versions(),
            has_profiles=bool(workspace.config.profiles),
            outputs=outputs,
            built=[
                (name, kind, list(target["files"]))
                for name, scene in contents.scenes.items()
                for kind, target in scene["targets"].items()
            ],
            units=sum(not (scene["signature"] or {}).get("is_vjp") for scene in contents.scenes.values()),
            modules=self.outcome.modules,
            jobs=[(run.stage, run.unit, run.goal) for run in self.outcome.runs],
            warnings=[asdict(warning) for warning in self.outcome.warnings],
        )
        if not workspace.changed_inputs():
            receipt.store(workspace.request, folder)
        return receipt, was_up_to_date


def check(workspace: Workspace) -> Outcome:
    """Run the stages that read sources, and the others that need no tool."""
    return _run(workspace, workspace.pipeline.to_targets(workspace.request.targets), tools=False)


def run_until(workspace: Workspace, name: str) -> list[Artifact]:
    """What one stage makes, or the IR after one pass."""
    plan = workspace.pipeline.until(name, workspace.request.targets)
    if name != plan.steps[-1].id:
        workspace = Workspace(replace(workspace.request, last_pass=name), workspace.listener)
    elif plan.steps[-1].stage.target:
        workspace = Workspace(replace(workspace.request, keeps_ir=True), workspace.listener)
    artifacts = _run(workspace, plan).artifacts
    if workspace.request.last_pass and name not in workspace.used_passes:
        raise KairoError(f"the pass '{name}' is off; --extra-pass {name} turns it on")
    return artifacts


def versions_used(request: Request, listener: Listener) -> Versions:
    """By every profile, for the usual targets and the requested ones. Only making them tells."""
    used: defaultdict[str, dict[str, Mapping[str, str]]] = defaultdict(dict)
    profiles = [None, *Workspace(request, listener).config.profiles]
    for profile, targets in itertools.product(profiles, dict.fromkeys([(), request.targets])):
        workspace = Workspace(replace(request, profile=profile, targets=targets), listener)
        _run(workspace, workspace.pipeline.to_targets(targets))
        for section, entries in workspace.versions().items():
            used[section] |= entries
    return used


def compile_project(workspace: Workspace) -> Compiled:
    """Make the requested targets."""
    environment, plan = digest_environment(), workspace.pipeline.to_targets(workspace.request.targets)
    outcome = _run(workspace, plan)
    built = [artifact for artifact in outcome.artifacts if artifact.kind in plan.wanted]
    contents = Contents.gather(workspace.config.project.name, built, outcome.origins, outcome.ir)
    return Compiled(workspace, outcome, contents, environment)


def _run(workspace: Workspace, plan: Plan, tools: bool = True) -> Outcome:
    request = workspace.request
    lock = Lock(request.root, is_binding=True) if request.is_locked else None
    outcome = run_plan(workspace, plan, tools=tools)
    if lock:
        lock.check(workspace.versions())
    for name in sorted({*request.print_before, *request.print_after} - {EVERY_PASS, *workspace.used_passes}):
        message = f"the pass '{name}' did not run, so there is no IR to print"
        outcome.warnings.append(Diagnostic(message, None, f"--extra-pass {name} turns it on", "warning"))
        workspace.listener.warn(render(outcome.warnings[-1], workspace.files))
    return outcome
