"""The `cuda` stage: a library that holds a scene's PTX and its plan, and needs only the NVIDIA driver."""

import platform
import re
from collections.abc import Iterable
from pathlib import PurePath

from kairo_plugins.targets.cpu.host import host_files
from kairo_plugins.targets.cpu.linking import linked
from kairo_tool.api import Architecture, Artifact, Context, Options, Planned, Stage, plan

_HEADER = re.compile(r"^\.(?:version|target) .*\n", re.MULTILINE)


class Cuda(Stage):
    """Links a library with the C interface over device pointers for each scene, and writes its C header."""

    name = "cuda"
    routes = {"ptx": ("cuda",)}  # noqa: RUF012
    target = "cuda"
    suffixes = {"cuda": ".ll"}  # noqa: RUF012
    uses_tools = True

    def run(self, context: Context, artifact: Artifact, options: Options) -> Iterable[Artifact]:
        if not (signature := artifact.info.get("signature")):
            return []  # a module of kernels has no plan
        built, library = artifact.info["target"], f"libkairo_{artifact.unit}.so"
        tables = {PurePath(path).stem: artifact.files[path] for path in built["tables"].values()}
        newest_first = sorted(built["modules"], key=Architecture.named, reverse=True)
        modules = {
            f"ptx.{arch}": artifact.files[built["modules"][arch]["path"]] + b"\0" for arch in newest_first
        }
        planned = Planned(
            plan.Plan.from_json(built["plan"]), {}, tables, signature, built["plan"]["fences"], ()
        )
        host, header = host_files(context, artifact.unit, planned, list(modules))
        text, binary = linked(context, "cuda", library, host, tables | modules)
        files = {f"cuda/{library}": binary, f"include/{artifact.unit}.h": header.encode()}
        target = {
            "library": f"cuda/{library}",
            "machine": platform.machine(),
            "has_stream": True,
            "headers": ["".join(_HEADER.findall(ptx.decode())) for ptx in modules.values()],
        }
        return [Artifact("cuda", artifact.unit, text, files, {"signature": signature, "target": target})]
