"""Checks that concern a project's sources as a whole."""

from collections.abc import Iterator, Mapping, Sequence

from kairo_tool.diagnostics import CompileError, Diagnostic
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.pipeline import Plan, is_source_kind
from kairo_tool.engine.request import Request
from kairo_tool.engine.sources import Module, Sources, source_kind
from kairo_tool.engine.stage import Stage
from kairo_tool.errors import did_you_mean, suggest
from kairo_tool.project.config import Config


def check_route(sources: Sources, plan: Plan, stages: Mapping[str, Stage], named: Sequence[str]) -> None:
    """Refuse a source that no step reads, and a plan that makes nothing of all, or of a `named` one."""
    paths, wanted = sources.paths, " or ".join(sorted(plan.wanted)) or "a target"
    readable = {kind for step in plan.steps for kind in step.stage.routes if is_source_kind(kind)}
    faults = []
    for path in paths:
        kind = source_kind(path)
        if kind not in readable:
            readers = [name for name, stage in stages.items() if kind in stage.routes]
            hint = (
                f"it needs stage '{readers[0]}'"
                if readers
                else f"sources end in {', '.join(sorted(readable))}"
            )
            faults.append(Diagnostic(f"no stage of the pipeline reads a file such as {path}", hint=hint))
    if faults:
        raise CompileError(*faults)
    if not paths and not sources.modules:
        raise CompileError.at(None, "the project has only modules of kernels, and no scene")
    left_out = [module for module in sources.modules if not plan.moves(module.artifact.kind)]
    for module in left_out:
        if module.name in named or (not paths and len(left_out) == len(sources.modules)):
            made = " or ".join(module.step.stage.routes[module.artifact.kind])
            message = f"'{module.name}' is a module of kernels, not a scene: it is built only for {made}"
            raise CompileError.at(module.place, f"{message}, not for {wanted}")
    if len(left_out) == len(sources.modules) and not any(plan.moves(source_kind(path)) for path in paths):
        order = ", ".join(step.id for step in plan.steps)
        usual = sorted((stage.order, name) for name, stage in stages.items() if stage.order is not None)
        raise CompileError.at(
            plan.steps[-1].place,
            f"the stages {order} do not lead from {paths[0]} to {wanted}",
            f"the default pipeline is {', '.join(name for _, name in usual)}" if usual else "",
        )


def check_names(
    scenes: Sequence[Artifact], modules: Sequence[Module], request: Request, complete: bool
) -> Iterator[Diagnostic]:
    """`scenes` holds the modules that were built too. It is not `complete` if a source has failed, and then
    any name may be among those lost."""
    places = {module.name: module.place for module in modules}
    for scene in scenes:
        if scene.unit in places and scene.spans[:1] != (places[scene.unit],):
            notes = (("the module is here", places[scene.unit]),)
            hint = "rename the scene, or give the file another name in a [module.NAME] table"
            message = f"a scene and a module are both named '{scene.unit}'"
            yield Diagnostic(message, scene.spans[0] if scene.spans else None, hint, notes=notes)
    seen: dict[tuple[str, str], Artifact] = {}
    for scene in scenes:
        first = seen.setdefault((scene.unit, scene.kind), scene)
        if first is not scene:
            yield Diagnostic(
                f"there are two scenes named '{scene.unit}'",
                scene.spans[0] if scene.spans else None,
                notes=tuple(("the other is here", span) for span in first.spans[:1]),
            )
    if not complete:
        return
    built = dict.fromkeys(scene.unit for scene in scenes if "vjp_of" not in scene.info)
    names = built | places
    for name in request.scenes:
        if name not in names:
            yield Diagnostic(f"there is no scene named '{name}'", hint=suggest(name, names))
    declared = {name for scene in scenes for name in scene.info.get("defines", ())}
    for name in request.defines if places.keys() <= built.keys() else ():
        if name not in declared:
            yield Diagnostic(
                f"-D {name}: no source declares that constant" + " or macro" * bool(modules),
                hint=did_you_mean(name, declared),
            )


def check_gradients(scenes: Sequence[Artifact], config: Config) -> Iterator[Diagnostic]:
    known, place = [scene.unit for scene in scenes], config.places.key("project", "gradients")
    for name in (name for name in config.project.gradients if name not in known):
        yield Diagnostic(f"'gradients' names '{name}', which is not a scene", place, suggest(name, known))
