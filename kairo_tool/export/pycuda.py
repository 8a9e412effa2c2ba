"""A scene as a module of plain Python, which launches its PTX through PyCUDA."""

import keyword
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from kairo_tool.errors import KairoError
from kairo_tool.runtime.cuda_versions import Architecture
from kairo_tool.runtime.executor import SceneFiles
from kairo_tool.runtime.plan_source import PlanSource, identifier, nested
from kairo_tool.runtime.signature import Signature

_MARK = "Written by `kairo export pycuda`"
_TEMPLATE_NAMES = (
    "np", "driver", "gpuarray", "call", "launch", "allocate", "search", "refusal", "blocks", "stream",
    "samples", "math", "min", "max", "range",
)  # fmt: skip


class _Names(dict[str, str]):
    """Gives each key a name of its own in Python."""

    def __missing__(self, key: str) -> str:
        name = key if key.isidentifier() and key.isascii() else identifier(key)
        while keyword.iskeyword(name) or name in (*_TEMPLATE_NAMES, *self.values()):
            name += "_"
        self[key] = name
        return name


def launcher_files(files: SceneFiles, folder: Path) -> dict[Path, bytes]:
    """With the PTX for the oldest architecture, which the newer ones run too."""
    target, signature, names = files.target, Signature.from_json(files.signature), _Names()
    plan, script = target["plan"], folder / f"{files.name}.py"
    if script.is_file() and _MARK.encode() not in script.read_bytes():
        raise KairoError(f"{script} is there already, and is not Kairo's; move it, or choose another folder")
    # The arguments come first, and so keep their names where they can.
    arguments = {name: names[name] for name in (*signature.inputs, *signature.params)}
    data, tables = b"", {}
    for table, path in target["tables"].items():
        data += bytes(-len(data) % 256)
        tables[table], data = len(data), data + files.files[path]

    def variable(name: str) -> str:
        return names[f"${name}"]

    source = PlanSource(variable)
    sections = {
        "measure": source.lines(plan["measure"]),
        "prepare": source.lines([*plan["state"], *plan["prepare"]]),
        "segment": source.lines([*plan["vet"], *plan["segment"]]),
    }
    template = (resources.files("kairo_templates") / "cuda/launcher.py.j2").read_text()
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["repr"] = repr
    text = environment.from_string(template).render(
        name=files.name,
        mark=_MARK,
        signature=signature,
        arguments=arguments,
        v=variable,
        needed=source.inputs,
        zeroed=[name for name in (*plan["counters"], *plan["caches"]) if name in source.inputs],
        state=[name for _, name, _ in plan["state"]],
        fences=[tuple(fence) for fence in plan["fences"]],
        tables=tables,
        sections=sections,
        searches=_searches([*plan["prepare"], *plan["vet"], *plan["segment"]]),
    )
    ptx = files.files[target["modules"][min(target["modules"], key=Architecture.named)]["path"]]
    written = {script: text.encode(), script.with_suffix(".ptx"): ptx}
    return written | {script.with_suffix(".bin"): data} if tables else written


def _searches(steps: Sequence[Any]) -> bool:
    return any(step[0] == "search" for step in nested(steps))
