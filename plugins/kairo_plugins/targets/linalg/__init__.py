"""The target `linalg`: one call of a scene on one instance, in MLIR's upstream dialects, for other
compilers."""

from collections.abc import Iterable, Sequence

from kairo_plugins.targets.linalg.scene import SceneFunction
from kairo_tool.api import (
    Artifact,
    Context,
    Pass,
    Program,
    Target,
    hookimpl,
    inline_fences,
    signature_with_latency,
)


class Linalg(Target):
    name = makes = "linalg"

    def emit(self, context: Context, program: Program, passes: Sequence[Pass]) -> Artifact:
        text, path = SceneFunction(inline_fences(program)).text(), f"linalg/{program.name}.mlir"
        context.tool("mlir-opt", "scene.mlir", "-o", "verified.mlir", inputs={"scene.mlir": text})
        info = {"signature": signature_with_latency(program), "target": {"path": path}}
        return Artifact(self.name, program.name, text, {path: text.encode()}, info)


@hookimpl
def kairo_targets() -> Iterable[Target]:
    return [Linalg()]
