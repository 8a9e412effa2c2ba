"""The `frontend` stage: from sources, Graph IR and dialect IR to checked scenes."""

from collections.abc import Iterable

from kairo_plugins.frontend.calls import Calls
from kairo_plugins.frontend.graph_ir import read_graph
from kairo_plugins.frontend.mlir_source import read_mlir
from kairo_plugins.frontend.modules import Modules, check_length
from kairo_plugins.frontend.statements import elaborate_module
from kairo_tool.api import Artifact, Context, Options, Stage, hookimpl, write_scene


class Frontend(Stage):
    """Checks .kairo, .json and .mlir sources, and writes each scene in Kairo's dialects."""

    name = "frontend"
    routes = dict.fromkeys((".kairo", ".json", ".mlir"), ("dialect",))
    suffixes = {"dialect": ".mlir"}  # noqa: RUF012
    order = 10

    def run(self, context: Context, artifact: Artifact, options: Options) -> Iterable[Artifact]:
        path, calls = artifact.unit, Calls(context)
        defines: list[str] = []
        check_length(path, artifact.text, artifact.kind)
        if artifact.kind == ".mlir":
            scenes = read_mlir(artifact.text, path, context)
        elif artifact.kind == ".json":
            scenes = read_graph(artifact.text, path, calls)
        else:
            modules = Modules(calls)
            scenes = elaborate_module(modules.load(path, artifact.text), calls)
            defines = modules.defines()
        for scene in scenes:
            calls.report_warnings(scene)
            written = write_scene(scene)
            yield Artifact(
                "dialect", scene.name, written.text, written.blobs, {"defines": defines}, written.spans
            )


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Frontend()]
