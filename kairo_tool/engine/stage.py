"""The contract between the engine and a stage."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from pydantic import BaseModel, ConfigDict

from kairo_tool.diagnostics import Diagnostic, Span
from kairo_tool.engine.artifact import Artifact
from kairo_tool.tools.pins import Package

if TYPE_CHECKING:
    from kairo_tool.codegen.kernel import Kernel
    from kairo_tool.codegen.target import Target
    from kairo_tool.engine.passes import Pass, Watch
    from kairo_tool.ir.op import Op
    from kairo_tool.ir.primitive import Primitive
    from kairo_tool.ir.program import Rewrite


class Options(BaseModel):
    """The keys of a stage's tables in `toolchain.toml`."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


@dataclass(frozen=True)
class Settings:
    """What the project and the command line say about sources."""

    rates: Mapping[str, int]
    """Samples a second of "audio", "control", "visual" and "sim"."""
    defines: Mapping[str, str]
    """New values for constants, as typed after `-D`."""
    input_rates: Mapping[str, int]
    """The rates of the sound files given to `kairo run`, by input."""
    gradients: Sequence[str] | Literal[True] = ()
    """The scenes that are to have a `vjp`, or all."""


class Context(Protocol):
    """A stage's only way to the world. The engine records each use, and caches by the record.

    A stage that lets a tool read files by itself, as a compiler reads headers, points the tool at `root`,
    and afterwards tells `depend_on` what the tool read and where it looked in vain. Those paths then count
    like any that `read` was given: in the cache's key, the receipt and the depfile. If one of them was saved
    while the tool ran, the engine runs the stage again or keeps its result out of the cache.
    """

    @property
    def root(self) -> Path:
        """The project's folder, absolute and through no link. It must not show in what the stage makes."""

    @property
    def goal(self) -> str:
        """The kind of artifact that this run is to make."""

    @property
    def settings(self) -> Settings: ...

    @property
    def ops(self) -> Sequence["Op"]:
        """The ops of all plugins."""

    @property
    def passes(self) -> Sequence["Pass"]:
        """Their passes."""

    @property
    def primitives(self) -> Sequence[type["Primitive"]]: ...

    @property
    def rewrites(self) -> Sequence["Rewrite"]:
        """In the order in which they run."""

    @property
    def kernels(self) -> Sequence[type["Kernel[Any]"]]:
        """Kairo's own come first."""

    @property
    def targets(self) -> Sequence["Target"]: ...

    @property
    def spans(self) -> Sequence[Span]:
        """Those of the artifact. A stage that asks runs again when a line moves."""

    def option(self, stage: str, key: str) -> Any:
        """One of another stage's options, as JSON data."""

    def read(self, path: str) -> bytes:
        """A file, by its path from the project's root. Raises `KairoError` if it cannot be read."""

    def read_text(self, path: str) -> str:
        """Like `read`, decoded as editors save text, with every line end as a line feed."""

    def resolve(self, path: str) -> str:
        """The one name of a file, however it is reached: its path from the root, through no symbolic link."""

    def depend_on(self, read: Iterable[str | Path] = (), absent: Iterable[str | Path] = ()) -> None:
        """Record the files that a tool `read` by itself, and the paths where it would have found one.

        Paths start from the root, or are absolute. Give them as the tool spelled them, with their links and
        `..`. It does no harm if one of those called `absent` exists. A pinned package needs no record.
        """

    def render(self, template: str, /, **values: Any) -> str:
        """Fill a Jinja template: a plugin's if one has that name, else the built-in one."""

    def tool(
        self,
        name: str,
        *arguments: str,
        inputs: Mapping[str, str | bytes | Path],
        outputs: Sequence[str] = (),
    ) -> "ToolResult":
        """Run a program in a fresh folder of `inputs`, and collect `outputs`. A `Path` becomes a link.

        It is one of LLVM's, `clang` or `ptxas`; or else any on PATH, or at a path from the project's root.
        Its hash joins the cache's key and the lock. A failure raises `ToolError`.
        """

    def tool_file(self, name: str) -> bytes:
        """A data file that comes with the tools: "libdevice.10.bc"."""

    def package_file(self, package: Package, path: str) -> bytes:
        """A data file of a package that the stage pins. That is downloaded when it is first needed."""

    def report(self, diagnostic: Diagnostic) -> None:
        """Show a diagnostic. After an error the stage may go on to find more, but its results are dropped."""

    def remark(self, text: str) -> None:
        """Say what was done or left, for `kairo build --explain`."""

    @property
    def keeps_ir(self) -> bool:
        """Whether anyone will read the IR, so that a target may spare itself printing it."""

    def keep_ir(self, name: str, text: str) -> None:
        """Offer IR from within the stage to `--keep-ir`, under a file's name such as "linked.ll"."""

    def watch(self, each: "Pass") -> "Watch":
        """Record that a pass is to run, and learn what the command line asks about it."""


@dataclass(frozen=True)
class ToolResult:
    stdout: str
    stderr: str
    outputs: Mapping[str, bytes]


class Stage:
    """A pure function from an artifact to artifacts. Faults in its input raise `CompileError`."""

    name: ClassVar[str]
    routes: ClassVar[Mapping[str, tuple[str, ...]]]
    """For each kind of artifact that it reads, the kinds that it can make of it. It is run once
    for each of those that the build needs."""
    target: ClassVar[str | None] = None
    """Set if what it makes goes into the bundle: the name for `--target`, and that artifact's kind."""
    order: ClassVar[int | None] = None
    """Its place in the default pipeline, lowest first; None if a project has to list it."""
    uses_tools: ClassVar[bool] = False
    """Whether it runs tools. `kairo check` then runs it only on sources."""
    takes_vjp: ClassVar[bool] = False
    """Whether one run takes a scene and its vjp together. `Artifact.scenes` parts them."""
    needs: ClassVar[Mapping[str, tuple[str | Package, ...]]] = MappingProxyType({})
    """For `kairo doctor`: the programs and packages besides LLVM's that each kind of input needs."""
    links: ClassVar[tuple[str, ...]] = ()
    """The kinds of source that it links into modules. Such a source comes with no text. Its `info` has the
    name of its "module" and the paths of all its "sources", and its one span is the module's place."""
    suffixes: ClassVar[Mapping[str, str]] = MappingProxyType({})
    """By kind, that of the file in which `--keep-ir` leaves an artifact's text; else ".txt"."""
    options: ClassVar[type[Options]] = Options

    def for_targets(self, targets: Sequence["Target"]) -> "Stage":
        """The stage as it is once all plugins have given their targets."""
        return self

    def run(self, context: Context, artifact: Artifact, options: Any) -> Iterable[Artifact]:
        raise NotImplementedError
