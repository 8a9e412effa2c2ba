"""Finds a project's sources, and groups those that a stage links into modules."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.pipeline import Plan, Step
from kairo_tool.engine.workspace import Workspace
from kairo_tool.errors import KairoError
from kairo_tool.project.layout import has_wildcard


@dataclass(frozen=True)
class Module:
    """The files of a `[module]` table, or one that is in none."""

    name: str
    paths: tuple[str, ...]
    place: Span
    position: int
    """Of its step in the plan."""
    step: Step

    @property
    def artifact(self) -> Artifact:
        unit = self.place.file if self.place.file in self.paths else self.name
        info = {"module": self.name, "sources": list(self.paths)}
        return Artifact(source_kind(self.paths[0]), unit, "", info=info, spans=(self.place,))


@dataclass(frozen=True)
class Sources:
    paths: list[str]
    """Those that are in no module."""
    modules: list[Module]


def source_kind(path: str) -> str:
    return PurePath(path).suffix.lower()


def read_source(workspace: Workspace, path: str) -> Artifact:
    return Artifact(source_kind(path), path, workspace.files.read_text(path))


def find_sources(workspace: Workspace, plan: Plan) -> Sources:
    """A file that is asked for by itself stands for the first module that has it, if one does."""
    config, files, alone = workspace.config, workspace.files, workspace.request.source
    whole = Plan((*plan.steps, *plan.later), plan.wanted)
    declared = [_declared(workspace, whole, name) for name in config.modules]
    reached = [module for module in declared if module.position < len(plan.steps)]
    if alone:
        holders = (module for module in reached if files.resolve(alone) in map(files.resolve, module.paths))
        declared = reached = list(holders)[:1]
    linked = {files.resolve(path) for module in declared for path in module.paths}
    paths = [alone] if alone else _matches(workspace, config.project.sources, ("project",), bool(declared))
    sources = Sources([], reached)
    for path in (path for path in paths if files.resolve(path) not in linked):
        if (position := plan.linker(source_kind(path))) is None:
            sources.paths.append(path)
        else:
            sources.modules.append(
                Module(PurePath(path).stem, (path,), Span(path), position, plan.steps[position])
            )
    if faults := list(_naming_faults(sources.modules)):
        raise CompileError(*faults)
    return sources


def _declared(workspace: Workspace, plan: Plan, name: str) -> Module:
    places = workspace.config.places
    paths = _matches(workspace, workspace.config.modules[name].sources, ("module", name), False)
    position = plan.linker(source_kind(paths[0]))
    kinds = [kind for step in plan.steps for kind in step.stage.links]
    for path in paths:
        if position is None or plan.linker(source_kind(path)) != position:
            hint = (
                f"a module's sources end in {', '.join(kinds)}" if kinds else "no stage of the pipeline links"
            )
            raise CompileError.at(places.key("module", name, "sources"), f"{path} cannot be linked", hint)
    assert position is not None
    step = workspace.pipeline.for_module(plan.steps[position], name)
    return Module(name, tuple(paths), places.key("module", name), position, step)


def _matches(
    workspace: Workspace, patterns: Sequence[str], table: Sequence[str], has_others: bool
) -> list[str]:
    matches = {pattern: workspace.files.match(pattern) for pattern in patterns}
    paths = sorted(workspace.files.each_once(sorted({path for found in matches.values() for path in found})))
    # A wildcard may match nothing, as long as something is left to build.
    unmatched = [p for p in patterns if not matches[p] and not ((paths or has_others) and has_wildcard(p))]
    if unmatched:
        raise CompileError(*(_unmatched(workspace, pattern, table) for pattern in unmatched))
    return paths


def _unmatched(workspace: Workspace, pattern: str, table: Sequence[str]) -> Diagnostic:
    message, hint = f"no file matches '{pattern}'", ""
    if (workspace.request.root / pattern).is_dir():
        example = "*.cu" if table[0] == "module" else "*.kairo"
        hint = f"it is a folder; name the files in it, as in '{PurePath(pattern)}/{example}'"
    elif not has_wildcard(pattern):
        try:
            workspace.files.read(pattern)
        except KairoError as error:
            message = str(error)
    return Diagnostic(message, workspace.config.places.string(pattern, *table, "sources"), hint)


def _naming_faults(modules: Sequence[Module]) -> Iterator[Diagnostic]:
    seen: dict[str, Module] = {}
    for module in modules:
        first = seen.setdefault(module.name, module)
        if not re.fullmatch(r"\w[\w.+-]{0,99}", module.name, re.ASCII):
            hint = "use up to 100 ASCII letters, digits and _ . + -; a [module.NAME] table renames a file"
            yield Diagnostic(f"'{module.name}' cannot name a module", module.place, hint)
        elif first is not module:
            listed = json.dumps([*first.paths, *module.paths], ensure_ascii=False)
            hint = (
                "link them in toolchain.toml, or give one a table with another name:\n"
                f"    [module.{module.name if module.name.isidentifier() else json.dumps(module.name)}]\n"
                f"    sources = {listed}"
            )
            notes = (("the other is here", first.place),)
            yield Diagnostic(f"there are two modules named '{module.name}'", module.place, hint, notes=notes)
