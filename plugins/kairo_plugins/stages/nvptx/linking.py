"""Makes one module of LLVM IR from `.cu`, `.ll` and `.bc` sources, and places its faults in them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath

from kairo_plugins.stages.nvptx.backend import machine_for
from kairo_plugins.stages.nvptx.cuda_source import compile_cuda
from kairo_plugins.stages.nvptx.options import NvptxOptions
from kairo_tool.api import (
    Artifact,
    CompileError,
    Context,
    Diagnostic,
    IrError,
    Pass,
    Span,
    ToolError,
    demangle,
    did_you_mean,
    plain_name,
    run_on_llvm,
)

_HERE = Path(__file__).parent
_ADMIT = Pass("", "", _HERE / "checks/admit.py")
_STRIDED_LOOPS, _STRUCT_ARGUMENTS = (
    Pass("", "", _HERE / f"repairs/{name}.py") for name in ("strided_loops", "struct_arguments")
)
_REPAIRS = [
    Pass("", "", _HERE / f"repairs/{name}.py")
    for name in ("annotations", "image_calls", "math_calls", "unions")
]
_FOR_CUDA = (
    "-unroll-threshold=2000",
    "-vectorize-slp=false",
    "-hoist-cheap-insts",
    "-expand-fp-convert-bits=64",
)
"""CUDA's sources count on loops of constant length being unrolled, so that their arrays stay in registers.
Pairs of floats that SLP has made cost instructions to pack and unpack.
No library is there to convert between `__int128` and floats.
"""
_SHORT_POINTERS = "-nvptx-short-ptr"
_DEFINITION = re.compile(r'^(?:define\b[^@]*@"?([^\s"(]+)|@"?([^\s"]+)"? = (?!external))', re.MULTILINE)
_DEFINED_TWICE = re.compile(r"Linking globals named '(.*)': symbol multiply defined")
_COMMENT = {".cu": r"//.*|/\*[\s\S]*?\*/", ".ll": ";.*"}


@dataclass(frozen=True)
class Source:
    path: str
    kind: str
    generated: str | None = None
    """Its text, if an earlier stage made it."""

    @classmethod
    def all_of(cls, artifact: Artifact) -> list["Source"]:
        if "sources" not in artifact.info:
            return [cls(artifact.unit, artifact.kind, artifact.text)]
        return [cls(path, PurePath(path).suffix.lower()) for path in artifact.info["sources"]]


@dataclass(frozen=True)
class _Unit:
    """A source, compiled."""

    kind: str
    texts: dict[str, str]
    """Of the source, and then of the project's headers that it includes."""
    ir: str = ""

    @property
    def definitions(self) -> list[str]:
        return list(map("".join, _DEFINITION.findall(self.ir)))

    def place_of(self, symbol: str, is_definition: bool = False) -> Span | None:
        """Where the text first has it, apart from in comments."""
        name = symbol if self.kind != ".cu" else plain_name(symbol).partition("<")[0].rpartition("::")[2]
        ending = r"(?=\s*\([^;]*?\{|[^;(]*=)" * is_definition
        for path, text in self.texts.items() if name else ():
            code = re.sub(_COMMENT.get(self.kind, "$"), lambda comment: re.sub(".", " ", comment[0]), text)
            if found := re.search(rf"(?<!\w){re.escape(name)}(?!\w){ending}", code):
                *above, before = code[: found.start()].split("\n")
                return Span(path, len(above) + 1, len(before) + 1, len(name))
        return self.place_of(symbol) if is_definition else None

    @property
    def start(self) -> Span:
        return Span(next(iter(self.texts)))


class Linked:
    def __init__(self, context: Context, sources: Sequence[Source], options: NvptxOptions, arch: str) -> None:
        self._context, self._options, self._arch = context, options, arch
        kinds = {source.kind for source in sources}
        # IR that people wrote may keep pointers to shared memory in 64 bits.
        has_cuda, has_short_pointers = ".cu" in kinds, kinds == {".cu"}
        self.machine = machine_for(arch, _FOR_CUDA * has_cuda + (_SHORT_POINTERS,) * has_short_pointers)
        self.late_repairs = [_STRIDED_LOOPS] * has_cuda + [_STRUCT_ARGUMENTS] * has_short_pointers
        """They follow the passes."""
        self._units, faults = list[_Unit](), list[Diagnostic]()
        for source in sources:
            try:
                self._units.append(self._compiled(source))
            except CompileError as error:
                faults += error.diagnostics
        if faults:
            raise CompileError(*faults)
        self.is_whole = len(sources) > 1 or sources[0].kind == ".cu"
        """Whether only its kernels and variables are for others. A lone `.ll` file keeps its own linkage."""
        self.text = self._joined() if len(sources) > 1 else self._units[0].ir

    @property
    def cuda_texts(self) -> list[str]:
        return [text for unit in self._units if unit.kind == ".cu" for text in unit.texts.values()]

    @contextmanager
    def placing_faults(self, module: Span) -> Iterator[None]:
        try:
            yield
        except IrError as error:
            symbol = error.symbol
            first, *others = [place for unit in self._units if (place := unit.place_of(symbol))] or [module]
            message = str(error).replace(f"'{symbol}'", f"'{plain_name(symbol)}'")
            hint = self._hint_for(symbol) if "is not defined" in message else ""
            notes = tuple(("it is named here too", place) for place in others)
            raise CompileError(Diagnostic(message, first, hint, notes=notes)) from None

    def _hint_for(self, undefined: str) -> str:
        defined = {name: plain_name(name) for unit in self._units for name in unit.definitions}
        wanted = plain_name(undefined)
        for name in (name for name, plain in defined.items() if plain == wanted):
            if demangle(name) == demangle(undefined):
                return "another file has it, but as static"
            return f"{demangle(undefined)} is wanted, and {demangle(name)} is defined"
        return (
            did_you_mean(wanted, defined.values()) or "list the file that defines it in a [module.NAME] table"
        )

    def _compiled(self, source: Source) -> _Unit:
        context, path = self._context, source.path
        if source.kind == ".cu":
            ir, texts = compile_cuda(context, path, source.generated, self._options, self._arch)
        elif source.kind == ".bc":
            ir, texts = self._disassembled(path), {path: ""}
        else:
            ir = context.read_text(path) if source.generated is None else source.generated
            texts = {path: ir}
        unit, steps = _Unit(source.kind, texts), [_ADMIT, *_REPAIRS * (source.kind == ".cu")]
        settings = {"is_cuda": source.kind == ".cu", "fast_math": self._options.fast_math}
        try:
            return _Unit(source.kind, texts, run_on_llvm(context, ir, steps, self.machine, settings))
        except IrError as error:
            is_placed = error.line and source.kind == ".ll"
            place = Span(path, error.line, error.column) if is_placed else unit.place_of(error.symbol)
            raise CompileError.at(place or unit.start, str(error)) from None

    def _disassembled(self, path: str) -> str:
        try:
            return self._context.tool("opt", "-S", "in.bc", inputs={"in.bc": self._context.read(path)}).stdout
        except ToolError as error:
            reason = error.log.partition("error: ")[2].partition("\n")[0]
            raise CompileError.at(None, f"{path} is not bitcode that this LLVM reads: {reason}") from None

    def _joined(self) -> str:
        inputs = {f"{number}.ll": unit.ir for number, unit in enumerate(self._units)}
        try:
            return self._context.tool("llvm-link", "-S", *inputs, inputs=inputs).stdout
        except ToolError as error:
            if not (twice := _DEFINED_TWICE.search(error.log)):
                raise
        owners = [unit for unit in self._units if twice[1] in unit.definitions]
        places = [unit.place_of(twice[1], is_definition=True) or unit.start for unit in owners]
        files = " and ".join(unit.start.file for unit in owners)
        message = f"'{demangle(twice[1])}' is defined more than once: in {files}"
        notes = tuple(
            ("it is defined here too", place) for place in dict.fromkeys(places) if place != places[0]
        )
        raise CompileError(
            Diagnostic(message, places[0], "remove one, or make them static or inline", notes=notes)
        )
