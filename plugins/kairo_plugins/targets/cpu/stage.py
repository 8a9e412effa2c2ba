"""The `cpu` stage: from LLVM IR to a scene's libraries and its header."""

import platform
from collections.abc import Iterable
from dataclasses import replace

from pydantic import field_validator

from kairo_plugins.targets.cpu.host import for_machine, header
from kairo_plugins.targets.cpu.linking import MACHINES, linked, triple
from kairo_tool.api import Artifact, Context, LlvmTarget, PassOptions, Stage, run_on_llvm, suggest

_OTHER_NAMES = {"arm64": "aarch64", "amd64": "x86_64", "x86-64": "x86_64", "x64": "x86_64"}


class CpuOptions(PassOptions):
    arch: str | list[str] = platform.machine()
    static: bool = False

    @property
    def machines(self) -> list[str]:
        """This one's first."""
        named = {self.arch} if isinstance(self.arch, str) else set(self.arch)
        return sorted(named, key=lambda machine: machine != platform.machine())

    @field_validator("arch")
    @classmethod
    def _known(cls, arch: str | list[str]) -> str | list[str]:
        for name in [arch] if isinstance(arch, str) else arch or [""]:
            if name not in MACHINES:
                meant = _OTHER_NAMES.get(name.lower(), name.lower())
                hint = f"did you mean '{meant}'?" if meant in MACHINES else suggest(name, MACHINES)
                raise ValueError(f"unknown architecture '{name}'; {hint}")
        return arch


class Cpu(Stage):
    """Compiles and links a native library for each scene, and writes its C header."""

    name = "cpu"
    routes = {"cpu-llvm": ("cpu",)}  # noqa: RUF012
    target = "cpu"
    suffixes = {"cpu": ".ll"}  # noqa: RUF012
    order = 60
    options = CpuOptions
    uses_tools = takes_vjp = True

    def run(self, context: Context, artifact: Artifact, options: CpuOptions) -> Iterable[Artifact]:
        scenes, passes = artifact.scenes(), options.chosen(context.passes, "cpu")
        files, paths, texts = {f"include/{artifact.unit}.h": header(context, scenes)}, {}, {}
        for machine in options.machines:
            own = [
                replace(
                    x,
                    text=run_on_llvm(
                        context, for_machine(x.text, machine), passes, LlvmTarget(triple(machine))
                    ),
                )
                for x in scenes
            ]
            texts[machine], libraries = linked(context, "cpu", machine, own, options.static)
            folder = "cpu" if machine == platform.machine() else f"cpu/{machine}"
            files |= {f"{folder}/{name}": content for name, content in libraries.items()}
            paths[machine] = f"{folder}/libkairo_{artifact.unit}.so"
        first = options.machines[0]
        for scene, text in zip(scenes, texts[first], strict=True):
            target = {"library": paths[first], "machine": first, "libraries": paths, "has_stream": True}
            info = {
                "signature": scene.info["signature"],
                "target": target | {"kernels": scene.info["kernels"]},
            }
            yield Artifact("cpu", scene.unit, text, files, info)
