"""The `cpu` stage: from LLVM IR to a scene's library and its header."""

import platform
from collections.abc import Iterable

from kairo_plugins.targets.cpu.linking import linked, triple
from kairo_tool.api import (
    Artifact,
    Context,
    LlvmTarget,
    PassOptions,
    Stage,
    run_on_llvm,
)


class Cpu(Stage):
    """Compiles and links a native library for each scene, and writes its C header."""

    name = "cpu"
    routes = {"cpu-llvm": ("cpu",)}  # noqa: RUF012
    target = "cpu"
    suffixes = {"cpu": ".ll"}  # noqa: RUF012
    order = 60
    options = PassOptions
    uses_tools = True

    def run(self, context: Context, artifact: Artifact, options: PassOptions) -> Iterable[Artifact]:
        machine, library = platform.machine(), f"libkairo_{artifact.unit}.so"
        text = run_on_llvm(
            context, artifact.text, options.chosen(context.passes, "cpu"), LlvmTarget(triple())
        )
        optimised, binary = linked(context, "cpu", library, text, artifact.files)
        files = {f"cpu/{library}": binary, f"include/{artifact.unit}.h": artifact.info["header"].encode()}
        target = {
            "library": f"cpu/{library}",
            "machine": machine,
            "kernels": artifact.info["kernels"],
            "has_stream": True,
        }
        info = {"signature": artifact.info["signature"], "target": target}
        return [Artifact("cpu", artifact.unit, optimised, files, info)]
