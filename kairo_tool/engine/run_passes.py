"""Runs passes on MLIR and LLVM IR, verifies what each leaves, and shows what was asked for."""

import itertools
import json
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine import plugin_files, watch_script
from kairo_tool.engine.passes import Pass, StopAfterPass
from kairo_tool.engine.printed import capturing
from kairo_tool.engine.stage import Context
from kairo_tool.errors import KairoError
from kairo_tool.tools.editor.run import STEP_MARK
from kairo_tool.tools.process import ToolError

_PLACED = re.compile(r"in\.(?:ll|mlir):(\d+):(\d+): error: (.*)")
_ANCHOR = re.compile(r"\s*builtin\.module\s*\((.*)\)\s*", re.DOTALL)


class IrError(KairoError):
    """A fault of the IR. Its `line` and `column` are in the text that was given, if they are known."""

    def __init__(self, message: str, symbol: str = "", line: int = 0, column: int = 0) -> None:
        super().__init__(message)
        self.symbol, self.line, self.column = symbol, line, column


@dataclass(frozen=True)
class LlvmTarget:
    """The processor that passes on LLVM IR run for."""

    triple: str
    cpu: str = ""
    features: str = ""
    flags: tuple[str, ...] = ()
    """LLVM's own, as `opt` takes them."""


def run_on_llvm(
    context: Context,
    text: str,
    passes: Sequence[Pass],
    machine: LlvmTarget,
    options: Mapping[str, object] = {},
) -> str:
    """Each is followed by the verifier. One with no name is the stage's own, and cannot be watched."""
    return _Llvm(context, machine, options).run(text, passes)


def run_on_mlir(context: Context, text: str, passes: Sequence[Pass]) -> str:
    """The MLIR after these passes. The verifier follows each."""
    return _Mlir(context, "").run(text, passes)


class _Runner:
    suffix: str
    comment: str

    def __init__(self, context: Context, processor: str) -> None:
        self.context, self._processor = context, processor

    def run(self, text: str, passes: Sequence[Pass]) -> str:
        """Passes that nobody watches may run together, which saves starting a tool for each."""
        watches = {each: self.context.watch(each) for each in passes}
        for together, group in itertools.groupby(
            passes, lambda p: self.batches(p) and not any(watches[p][:3])
        ):
            if together:
                text = self.through(text, list(group))
            for each in () if together else group:
                watch = watches[each]
                subject = watch.subject + f", {self._processor}" * bool(self._processor)
                if watch.prints_before:
                    self.show(f"{self.comment} IR before {each.name}, of {subject}\n{text}")
                text = (
                    self._called(text, each, each.run) if callable(each.run) else self.through(text, [each])
                )
                if watch.prints_after:
                    self.show(f"{self.comment} IR after {each.name}, of {subject}\n{text}")
                if watch.is_last:
                    raise StopAfterPass(text)
        return text

    def batches(self, each: Pass) -> bool:
        return False

    def through(self, text: str, passes: Sequence[Pass]) -> str:
        """After these pipelines or scripts. With none, the text as the tool prints it, or an `IrError`."""
        raise NotImplementedError

    def show(self, output: str) -> None:
        if output.strip():
            self.context.report(Diagnostic(output.rstrip("\n"), severity="output"))

    def broken(self, name: str, problem: str, text: str, fault: IrError) -> CompileError:
        """The IR goes to a folder that outlives the build."""
        path = Path(tempfile.mkdtemp(prefix="kairo-pass-"), re.sub(r"[^\w-]", "_", name) + self.suffix)
        path.write_text(text, "utf-8", "replace")
        place = Span(str(path), fault.line or 1, fault.column or 1)
        return CompileError.at(place, f"the pass '{name}' {problem}: {fault}")

    def changed(self, each: Pass, before: str, after: str) -> None:
        self.context.remark(f"{each.name}: changed {'nothing' if after == before else 'the IR'}")

    def _called(self, text: str, each: Pass, function: Callable[[str], object]) -> str:
        with capturing(self.show):
            made = function(text)
        if not isinstance(made, str):
            raise KairoError(f"the pass '{each.name}' gave {type(made).__name__}, not the text of IR")
        self.changed(each, text, made)
        try:
            return self.through(made, [])
        except IrError as fault:
            raise self.broken(each.name, "left IR that is not valid", made, fault) from None


class _Mlir(_Runner):
    suffix, comment = ".mlir", "//"

    def through(self, text: str, passes: Sequence[Pass]) -> str:
        text = self._opt(text)
        for each in passes:
            flags = [f"--load-pass-plugin={each.library}"] if each.library else []
            try:
                made = self._opt(
                    text, *flags, f"--pass-pipeline=builtin.module({_unanchored(str(each.run))})"
                )
            except IrError as fault:
                raise self.broken(each.name, "failed on this IR", text, fault) from None
            except ToolError as error:
                raise KairoError(f"in the pass '{each.name}': {error}") from None
            self.changed(each, text, text := made)
        return text

    def _opt(self, text: str, *flags: str) -> str:
        lines = ("--mlir-print-debuginfo", "--mlir-print-local-scope") if ' loc("' in text else ()
        try:
            arguments = (*flags, *lines, "in.mlir", "-o", "out.mlir")
            done = self.context.tool("mlir-opt", *arguments, inputs={"in.mlir": text}, outputs=["out.mlir"])
        except ToolError as error:
            raise _placed(error.log) or error from None
        self.show(done.stdout + done.stderr)
        return done.outputs["out.mlir"].decode()


def _unanchored(pipeline: str) -> str:
    """The kernels' module is the outermost, so a pipeline in a further `builtin.module` meets nothing."""
    depths = itertools.accumulate((letter in "({") - (letter in ")}") for letter in pipeline)
    commas = [at for at, depth in enumerate(depths) if pipeline[at] == "," and not depth]
    parts = (pipeline[start + 1 : stop] for start, stop in itertools.pairwise([-1, *commas, len(pipeline)]))
    return ",".join(_unanchored(inner[1]) if (inner := _ANCHOR.fullmatch(part)) else part for part in parts)


class _Llvm(_Runner):
    suffix, comment = ".ll", ";"

    def __init__(self, context: Context, machine: LlvmTarget, options: Mapping[str, object]) -> None:
        super().__init__(context, machine.cpu)
        self._machine, self._options = machine, options

    def batches(self, each: Pass) -> bool:
        return not callable(each.run) and not each.library

    def through(self, text: str, passes: Sequence[Pass]) -> str:
        if passes and passes[0].library:
            return self._called(
                self.through(text, []), passes[0], lambda text: self._natively(text, passes[0])
            )
        return self._in_editor(text, passes)

    def _natively(self, text: str, each: Pass) -> str:
        """LLVM's C API cannot load a pass plugin, so `opt` runs it."""
        machine = self._machine
        try:
            done = self.context.tool(
                "opt", f"-load-pass-plugin={each.library}", f"-passes={each.run}", f"-mcpu={machine.cpu}",
                f"-mattr={machine.features}", "-disable-verify", "-S", "in.ll", "-o", "out.ll",
                inputs={"in.ll": text}, outputs=["out.ll"],
            )  # fmt: skip
        except ToolError as error:
            raise KairoError(f"in the pass '{each.name}': {error}") from None
        self.show(done.stdout + done.stderr)
        return done.outputs["out.ll"].decode()

    def _in_editor(self, text: str, passes: Sequence[Pass]) -> str:
        scripts = [p.run for p in passes if isinstance(p.run, Path) and plugin_files.is_foreign(p.run)]
        steps = [
            {
                "name": p.name,
                "script" if isinstance(p.run, Path) else "pipeline": str(p.run),
                "is_own": p.run not in scripts,
            }
            for p in passes
        ]
        if scripts:
            steps.insert(0, {"name": "", "script": watch_script.__file__, "is_own": True})
        job = json.dumps({**vars(self._machine), "options": self._options, "steps": steps})
        inputs = {"job.json": job, "in.ll": text, "reads.json": "[]"}
        try:
            done = self.context.tool(
                "libLLVM", inputs=inputs, outputs=["out.ll", "report.json", "reads.json"]
            )
        except ToolError as error:
            name, _, printed = error.log.rpartition(STEP_MARK)[2].partition("\n")
            ending, *_, repeat = str(error).split("\n")
            where = f"the pass '{name}'" if name else "a step of the stage"
            raise KairoError(
                f"in {where}: LLVM{ending[ending.index(' ') :]}\n{printed[-2000:]}{repeat}"
            ) from None
        self.show("".join(part.partition("\n")[2] for part in done.stderr.split(STEP_MARK)[1:]))
        self.context.depend_on(plugin_files.record_reads(json.loads(done.outputs["reads.json"]), scripts))
        report, made = json.loads(done.outputs["report.json"]), done.outputs["out.ll"].decode()
        for name, remark in report["remarks"]:
            self.context.remark(f"{name}: {remark}")
        if "error" not in report:
            return made
        fault = _placed(report["error"]) or _quoted(report["error"], report["symbol"], made or text)
        if not report["step"]:
            raise fault
        if made:
            raise self.broken(report["step"], "left IR that is not valid", made, fault)
        raise KairoError(f"in the pass '{report['step']}': {fault}")


def _placed(log: str) -> IrError | None:
    found = _PLACED.search(log)
    return IrError(found[3], "", int(found[1]), int(found[2])) if found else None


def _quoted(message: str, symbol: str, text: str) -> IrError:
    """LLVM's verifier gives no line, but ends by quoting the instruction, or else names the function."""
    lines = text.split("\n")
    for quote in filter(None, (line.partition(", align")[0].strip() for line in message.split("\n")[:0:-1])):
        is_there = (quote in line or quote.removeprefix("ptr ") + "(" in line for line in lines)
        for number in itertools.compress(range(len(lines)), is_there):
            return IrError(message, symbol, number + 1, len(lines[number]) - len(lines[number].lstrip()) + 1)
    return IrError(message, symbol)
