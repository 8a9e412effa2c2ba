"""The `frontend` stage: from sources, Graph IR and dialect IR to checked scenes."""

from collections.abc import Iterable
from typing import Any

from kairo_plugins.stages.frontend import mlir_ops
from kairo_plugins.stages.frontend.calls import Calls
from kairo_plugins.stages.frontend.gradients import has_gradient, vjp_of
from kairo_plugins.stages.frontend.graph_ir import read_graph
from kairo_plugins.stages.frontend.mlir_source import read_mlir
from kairo_plugins.stages.frontend.modules import Modules, check_length
from kairo_plugins.stages.frontend.statements import elaborate_module
from kairo_tool.api import Artifact, Context, Document, Op, Options, Stage, hookimpl, scenes, write_scene


class Frontend(Stage):
    """Checks .kairo, .json and .mlir sources, and writes each scene in Kairo's dialects."""

    name = "frontend"
    routes = dict.fromkeys((".kairo", ".json", ".mlir"), ("dialect",))
    suffixes = {"dialect": ".mlir"}  # noqa: RUF012
    order = 10

    def run(self, context: Context, artifact: Artifact, options: Options) -> Iterable[Artifact]:
        found, defines = _read(context, artifact)
        calls, asked = Calls(context), context.settings.gradients
        for scene in found:
            yield _artifact(scene, {"defines": defines})
            if has_gradient(scene) if asked is True else scene.name in asked:
                yield _artifact(vjp_of(scene, calls), {"vjp_of": scene.name})

    def formatted(self, path: str, text: str) -> str:
        from kairo_plugins.stages.frontend.formatter import formatted  # a build has no need of it

        return formatted(path, text)

    def document(self, context: Context, source: Artifact) -> Document:
        from kairo_plugins.stages.frontend.document import SourceDocument

        return SourceDocument(context, source)

    def scenes(self, context: Context, source: Artifact) -> list[scenes.Scene]:
        """For the reference of `kairo test`, which must not depend on the text."""
        return _read(context, source)[0]


def _artifact(scene: scenes.Scene, info: dict[str, Any]) -> Artifact:
    written = write_scene(scene)
    return Artifact("dialect", scene.name, written.text, written.blobs, info, written.spans)


def _read(context: Context, source: Artifact) -> tuple[list[scenes.Scene], list[str]]:
    """The scenes, and the names given to `-D` that the source declares."""
    path, calls = source.unit, Calls(context)
    defines: list[str] = []
    check_length(path, source.text, source.kind)
    if source.kind == ".mlir":
        found = read_mlir(source.text, path, context)
    elif source.kind == ".json":
        found = read_graph(source.text, path, calls)
    else:
        modules = Modules(calls)
        found = elaborate_module(modules.load(path, source.text), calls)
        defines = modules.defines()
    for scene in found:
        calls.report_warnings(scene)
    return found, defines


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Frontend()]


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return mlir_ops.OPS
