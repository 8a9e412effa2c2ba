"""The `cuda` stage: a library that holds a scene's PTX and its plan, and needs only the NVIDIA driver."""

import platform
import re
from collections.abc import Iterable
from pathlib import PurePath

from kairo_plugins.targets.cpu.host import header, host_module
from kairo_plugins.targets.cpu.linking import linked
from kairo_tool.api import Architecture, Artifact, Context, Options, Planned, Stage, plan

_HEADER = re.compile(r"^\.(?:version|target) .*\n", re.MULTILINE)


class Cuda(Stage):
    """Links a library with the C interface over device pointers for each scene, and writes its C header."""

    name = "cuda"
    routes = {"ptx": ("cuda",)}  # noqa: RUF012
    target = "cuda"
    suffixes = {"cuda": ".ll"}  # noqa: RUF012
    uses_tools = takes_vjp = True

    def run(self, context: Context, artifact: Artifact, options: Options) -> Iterable[Artifact]:
        if not artifact.info.get("signature"):
            return  # a module of kernels has no plan
        scenes, machine = [_host_of(context, scene) for scene in artifact.scenes()], platform.machine()
        texts, libraries = linked(context, "cuda", machine, scenes)
        ((name, binary),) = libraries.items()
        files = {f"cuda/{name}": binary, f"include/{artifact.unit}.h": header(context, scenes)}
        for scene, text in zip(scenes, texts, strict=True):
            modules = (data.decode() for key, data in scene.files.items() if key.startswith("ptx."))
            headers = ["".join(_HEADER.findall(ptx)) for ptx in modules]
            target = {"library": f"cuda/{name}", "machine": machine, "has_stream": True, "headers": headers}
            yield Artifact("cuda", scene.unit, text, files, {**scene.info, "target": target})


def _host_of(context: Context, scene: Artifact) -> Artifact:
    """Its LLVM IR, with its PTX among the tables."""
    built, signature = scene.info["target"], scene.info["signature"]
    tables = {PurePath(path).stem: scene.files[path] for path in built["tables"].values()}
    newest_first = sorted(built["modules"], key=Architecture.named, reverse=True)
    modules = {f"ptx.{arch}": scene.files[built["modules"][arch]["path"]] + b"\0" for arch in newest_first}
    planned = Planned(plan.Plan.from_json(built["plan"]), {}, tables, signature, built["plan"]["fences"], ())
    text = host_module(context, scene.unit, planned, list(modules))
    return Artifact("cuda", scene.unit, text, tables | modules, {"signature": signature})
