"""One run of one stage on one artifact, taken from the cache where that is possible."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.cache import Record, Result, digest_artifact
from kairo_tool.engine.explain import explain
from kairo_tool.engine.fingerprints import ABSENT
from kairo_tool.engine.messages import StageRun, describe_crash
from kairo_tool.engine.passes import EVERY_PASS, Pass, StopAfterPass, Watch
from kairo_tool.engine.pipeline import Step
from kairo_tool.engine.plugin_files import watching
from kairo_tool.engine.stage import Settings, ToolResult
from kairo_tool.engine.templates import Templates
from kairo_tool.engine.workspace import Workspace
from kairo_tool.errors import KairoError
from kairo_tool.float_mode import default_float_mode
from kairo_tool.ir.applied import noting_ops
from kairo_tool.tools.pins import Package
from kairo_tool.tools.process import ToolError
from kairo_tool.tools.storage import digest_json

if TYPE_CHECKING:
    from kairo_tool.codegen.kernel import Kernel
    from kairo_tool.codegen.target import Target
    from kairo_tool.ir.op import Op
    from kairo_tool.ir.primitive import Primitive
    from kairo_tool.ir.program import Rewrite


@dataclass(frozen=True)
class Finished:
    """Its artifacts have their spans, and its diagnostics have spans in place of op ids."""

    artifacts: tuple[Artifact, ...]
    digests: tuple[str, ...]
    diagnostics: tuple[Diagnostic, ...]
    run: StageRun
    ir: Mapping[str, str]


def has_errors(diagnostics: Sequence[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)


class Job:
    """Also the `Context` that the stage is given."""

    def __init__(self, workspace: Workspace, step: Step, artifact: Artifact, digest: str, goal: str) -> None:
        self._workspace = workspace
        self._step = step
        self._artifact, self._digest = artifact, digest
        self._uses: dict[str, str] = {}
        self._diagnostics: list[Diagnostic] = []
        self._ir: dict[str, str] = {}
        self._read_by_tools: set[str] = set()
        self._seen_by_tools: set[str] = set()
        """What they read, and where they looked."""
        self._reason = ""
        self.goal = goal
        self._subject = [str(workspace.request.root), step.id, artifact.unit, goal]

    @property
    def root(self) -> Path:
        return self._workspace.request.root.resolve()

    @property
    def settings(self) -> Settings:
        self._use("settings")
        return self._workspace.settings

    @property
    def ops(self) -> Sequence["Op"]:
        return self._workspace.plugins.ops

    @property
    def passes(self) -> Sequence[Pass]:
        return self._workspace.plugins.passes

    @property
    def primitives(self) -> Sequence[type["Primitive"]]:
        return self._workspace.plugins.primitives

    @property
    def rewrites(self) -> Sequence["Rewrite"]:
        return self._workspace.plugins.rewrites

    @property
    def kernels(self) -> Sequence[type["Kernel[Any]"]]:
        return self._workspace.plugins.kernels

    @property
    def targets(self) -> Sequence["Target"]:
        return self._workspace.plugins.targets

    @property
    def spans(self) -> Sequence[Span]:
        self._use("spans")
        return self._artifact.spans

    def option(self, stage: str, key: str) -> Any:
        return json.loads(self._use(f"option:{stage}.{key}"))

    def read(self, path: str) -> bytes:
        self._use(f"file:{path}")
        return self._workspace.files.read(path)

    def read_text(self, path: str) -> str:
        self._use(f"file:{path}")
        return self._workspace.files.read_text(path)

    def resolve(self, path: str) -> str:
        self._use(f"link:{path}")
        return self._workspace.files.resolve(path)

    def depend_on(self, read: Iterable[str | Path] = (), absent: Iterable[str | Path] = ()) -> None:
        files = self._workspace.files
        self._read_by_tools.update(map(files.portable, read))
        self._seen_by_tools.update(self._read_by_tools, map(files.portable, absent))
        for path in self._seen_by_tools:
            self._use(f"file:{path}")

    def render(self, template: str, /, **values: Any) -> str:
        return self._templates.render(template, values)

    @property
    def _templates(self) -> Templates:
        return Templates(self._workspace.plugins.template_folders, self._workspace.plugins.digest)

    def tool(
        self,
        name: str,
        *arguments: str,
        inputs: Mapping[str, str | bytes | Path],
        outputs: Sequence[str] = (),
    ) -> ToolResult:
        self._use(f"tool:{name}")
        return ToolResult(*self._workspace.toolbox.run(name, arguments, inputs, outputs))

    def tool_file(self, name: str) -> bytes:
        self._use(f"tool:{name}")
        return self._workspace.toolbox.path(name).read_bytes()

    def package_file(self, package: Package, path: str) -> bytes:
        """Its hash stands in the stage's code, so it needs no record of its own."""
        return self._workspace.toolbox.package_file(package, path)

    def report(self, diagnostic: Diagnostic) -> None:
        self._diagnostics.append(diagnostic)

    def remark(self, text: str) -> None:
        self.report(Diagnostic(f"{self._artifact.unit}: {text}", severity="remark"))

    @property
    def keeps_ir(self) -> bool:
        return bool(json.loads(self._use("keep-ir")))

    def keep_ir(self, name: str, text: str) -> None:
        if self.keeps_ir:
            self._ir[name] = text

    def watch(self, each: Pass) -> Watch:
        asked = Watch(*json.loads(self._use(f"pass:{each.name}"))) if each.name else Watch()
        return asked._replace(subject=f"{self._artifact.unit} for {self.goal}")

    def recall(self) -> Finished | None:
        """From the cache, if it is there."""
        start = time.perf_counter()
        with suppress(Exception):  # `run` meets the same fault, and reports it
            if found := self._workspace.cache.find(self._record(), self._value_of, self._subject):
                return self._finished(found, start, cached=True)
        return None

    @default_float_mode()
    def run(self) -> Finished:
        """A fault of the stage's, of any kind, becomes a diagnostic."""
        start = time.perf_counter()
        step, artifact = self._step, self._artifact
        try:
            result = self._run_and_store()
        except CompileError as error:
            result = self._failure(*error.diagnostics)
        except ToolError as error:
            in_stage = Diagnostic(f"in stage '{step.id}' for {artifact.unit}: {error}")
            result = self._failure(self._templates.fault_behind(error) or in_stage)
        except KairoError as error:
            result = self._failure(Diagnostic(str(error)))
        except (Exception, SystemExit) as error:
            plugin = self._workspace.plugins.culprit(error, step.stage)
            what = f"plugin '{plugin.name}' failed in stage '{step.id}' for {artifact.unit}"
            result = self._failure(Diagnostic(f"{what}: {describe_crash(error)}"))
        return self._finished(result, start, cached=False)

    def _finished(self, result: Result, start: float, cached: bool) -> Finished:
        step, artifact = self._step, self._artifact
        for kind, _, name in (use.partition(":") for use in result.uses):
            match kind:
                case "plugin":
                    self._workspace.use_plugin_file(name)
                case "file" | "link":
                    self._workspace.files.use(name)
                case "distribution":
                    self._workspace.used_distributions.add(name)
                case "pass":
                    self._workspace.used_passes.add(name)
        return Finished(
            tuple(made if made.spans else replace(made, spans=artifact.spans) for made in result.artifacts),
            result.digests,
            tuple(map(self._located, result.diagnostics)),
            StageRun(step.id, artifact.unit, self.goal, cached, time.perf_counter() - start, self._reason),
            result.ir,
        )

    def _record(self) -> Record:
        return {
            "stage": self._step.stage.name,
            "goal": self.goal,
            "options": self._step.options.model_dump(mode="json"),
            "input": self._digest,
            "code": self._workspace.code_digest,
        }

    def _run_and_store(self) -> Result:
        cache, record = self._workspace.cache, self._record()
        self._reason = explain(cache.last(self._subject), record, self._value_of)
        with noting_ops() as ops:
            made = self._run_stage()
        if has_errors(self._diagnostics):
            return self._failure()
        result = Result(made, tuple(map(digest_artifact, made)), tuple(self._diagnostics))
        if self._artifact.spans and _holds_spans(result):
            self._use("spans")  # they can only have come from the input's, which the record leaves out
        files, plugins = self._workspace.files, self._workspace.plugins
        plugin_files = list(map(files.portable, plugins.files))
        for path in plugin_files:
            self._use(f"plugin:{path}")
        passes = {use.removeprefix("pass:") for use in self._uses if use.startswith("pass:")}
        for name in plugins.distributions_of(self._step.stage, self.goal, ops, passes):
            self._use(f"distribution:{name}")
        result = replace(result, uses=self._uses, ir=self._ir)
        # What did not go through `read` may have been another version than the record says.
        is_edited = any(map(files.has_changed, (*self._seen_by_tools, *plugin_files)))
        if not (is_edited or plugins.changed() or self._workspace.toolbox.changed()):
            cache.store(record, result, self._subject)
        return result

    def _run_stage(self) -> tuple[Artifact, ...]:
        while True:
            start_ns = time.time_ns()
            with watching(*self._workspace.plugins.watchers):
                made = self._artifacts()
            if not any(self._is_unsure(path, start_ns) for path in self._seen_by_tools):
                return made
            self._diagnostics.clear()

    def _artifacts(self) -> tuple[Artifact, ...]:
        try:
            return tuple(map(self._checked, self._step.stage.run(self, self._artifact, self._step.options)))
        except StopAfterPass as stop:
            info = {"defines": list(self.settings.defines)}
            return (
                Artifact(
                    self.goal, self._artifact.info.get("module", self._artifact.unit), stop.text, info=info
                ),
            )

    def _is_unsure(self, path: str, start_ns: int) -> bool:
        """Whether the tool may have met another version than the build saw after it. A second run settles
        that, as the build has then seen the file beforehand."""
        files = self._workspace.files
        is_gone = path in self._read_by_tools and files.digest(path) == ABSENT
        return not files.was_seen_before(path, start_ns) and (
            is_gone or files.was_saved_since(path, start_ns)
        )

    def _checked(self, made: Artifact) -> Artifact:
        """The artifact as the cache would give it back, so that a build cannot tell the two apart."""
        if made.kind != self.goal:
            raise TypeError(f"it made an artifact of kind '{made.kind}' where '{self.goal}' was asked for")
        spans = () if made.spans == self._artifact.spans else made.spans
        return replace(made, info=json.loads(json.dumps(dict(made.info))), spans=spans)

    def _failure(self, *diagnostics: Diagnostic) -> Result:
        return Result((), (), (*self._diagnostics, *diagnostics))

    def _use(self, name: str) -> str:
        if name not in self._uses:
            self._uses[name] = self._value_of(name)
        return self._uses[name]

    def _value_of(self, name: str) -> str:
        request = self._workspace.request
        match name.split(":", 1):
            case ["file" | "plugin", path]:
                return self._workspace.files.digest(path)
            case ["link", path]:
                return self._workspace.files.resolve(path)
            case ["tool", tool]:
                return self._workspace.toolbox.identity(tool)
            case ["settings"]:
                return json.dumps(vars(self._workspace.settings), sort_keys=True)
            case ["option", path]:
                stage, _, key = path.rpartition(".")
                return json.dumps(
                    self._workspace.pipeline.step_of(stage).options.model_dump(mode="json")[key]
                )
            case ["pass", pass_name]:
                printed = (request.print_before, request.print_after)
                is_last = pass_name == request.last_pass
                return json.dumps(
                    [*(pass_name in names or EVERY_PASS in names for names in printed), is_last]
                )
            case ["keep-ir"]:
                return json.dumps(request.keeps_ir)
            case ["distribution", _]:
                return ""  # the record's "code" covers it
            case _:
                return digest_json([astuple(span) for span in self._artifact.spans])

    def _located(self, diagnostic: Diagnostic) -> Diagnostic:
        spans = self._artifact.spans or (Span(self._artifact.unit),)

        def located(place: Span | int) -> Span:
            return place if isinstance(place, Span) else spans[place if 0 <= place < len(spans) else 0]

        place = None if diagnostic.place is None else located(diagnostic.place)
        return replace(diagnostic, place=place, lines=tuple(map(located, diagnostic.lines)))


def _holds_spans(result: Result) -> bool:
    placed = any(isinstance(d.place, Span) or d.notes for d in result.diagnostics)
    return placed or any(artifact.spans for artifact in result.artifacts)
