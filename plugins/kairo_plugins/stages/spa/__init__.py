"""The `spa` stage: sparsity propagation. It finds where tensors are zero, and what no output needs."""

from collections.abc import Iterable
from dataclasses import replace

from kairo_plugins.stages.spa.analysis import analyse
from kairo_plugins.stages.spa.report import report
from kairo_tool.api import Artifact, Context, Options, Stage, hookimpl, read_scenes, write_scene


class Spa(Stage):
    """Propagates masks of zeros through tensors, and writes them on the ops."""

    name = "spa"
    routes = {"dialect": ("dialect",)}  # noqa: RUF012
    suffixes = {"dialect": ".mlir"}  # noqa: RUF012
    order = 20

    def run(self, context: Context, artifact: Artifact, options: Options) -> Iterable[Artifact]:
        (scene,) = read_scenes(artifact.text, context.ops, context.settings.rates, blobs=artifact.files)
        values = analyse(scene)
        artifact = replace(artifact, info={**artifact.info, "sparsity": report(scene, values)})
        if not any(value.sparsity or value.live for value in values):
            return [artifact]
        written = write_scene(scene)
        return [replace(artifact, text=written.text, files=written.blobs)]


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Spa()]
