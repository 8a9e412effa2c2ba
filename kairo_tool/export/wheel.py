"""A bundle as a wheel. With its own copy of the runtime, it needs only NumPy and meets no other release."""

import base64
import csv
import hashlib
import io
import keyword
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

import kairo_tool
from kairo_tool.engine.contents import Contents, encode_manifest
from kairo_tool.errors import KairoError
from kairo_tool.export.stubs import stub
from kairo_tool.runtime.manifest import MANIFEST, listed_files

_CARRIED = ("errors.py", "float_mode.py", "graph.py", "runtime", "sim", "interop")
_IMPORT = re.compile(rb"^( *from )kairo_tool\b", re.MULTILINE)
_PLATFORM = "manylinux_2_27_{}"
"""That glibc has `memfd_create`, through which the runtime loads a library."""
_NEEDED_MODULES = frozenset(
    ("numpy", "kairo_tool", "kairo_plugins", "kairo_templates", *sys.stdlib_module_names)
)
_PACKAGE = '''\
"""Scenes that Kairo has built."""

from pathlib import Path

from ._kairo import interop, runtime
from ._kairo.errors import KairoError

__all__ = ["KairoError", "interop", "load"]


def load(device="auto", sanitize=False):
    """The scenes by name. `device` is "cpu", "cuda", "sim", or "auto": "cuda" if that can run them."""
    return runtime.load(Path(__file__).with_name("bundle"), device, sanitize)
'''
_WHEEL = "Wheel-Version: 1.0\nGenerator: kairo\nRoot-Is-Purelib: false\nTag: {tag}\n"
_METADATA = """\
Metadata-Version: 2.1
Name: {name}
Version: {version}
Requires-Python: >=3.11
Requires-Dist: numpy>=2.1
Provides-Extra: sim
Requires-Dist: llvmlite>=0.45; extra == "sim"
"""


class Distribution:
    def __init__(self, name: str, version: str) -> None:
        try:
            self.package = canonicalize_name(name, validate=True).replace("-", "_")
            self.name, self.version = name, Version(version)
        except InvalidName:
            hint = "use letters, digits, - and _ in 'name' under [project]"
            raise KairoError(f"a wheel cannot be named {name!r}; {hint}") from None
        except InvalidVersion:
            hint = "write one such as 1.2.0 under [project]"
            raise KairoError(f"a wheel cannot have the version {version!r}; {hint}") from None
        if not self.package.isidentifier() or keyword.iskeyword(self.package):
            raise KairoError(f"Python cannot import '{self.package}'; change 'name' under [project]")
        if self.package in _NEEDED_MODULES:
            raise KairoError(f"there is a module '{self.package}' already; change 'name' under [project]")

    def wheels(self, contents: Contents, default_machine: str) -> dict[str, bytes]:
        """By file name: one for each machine that has native code."""
        targets = (target for scene in contents.scenes.values() for target in scene["targets"].values())
        machines = sorted({machine for target in targets for machine in _libraries(target)})
        tags = {f"py3-none-{_PLATFORM.format(machine)}": machine for machine in machines or [default_machine]}
        return {
            f"{self.package}-{self.version}-{tag}.whl": self._archive(
                dict(self._files(contents, machine)), tag
            )
            for tag, machine in tags.items()
        }

    def _files(self, contents: Contents, machine: str) -> Iterator[tuple[str, bytes]]:
        scenes = {name: _for_machine(scene, machine) for name, scene in contents.scenes.items()}
        manifest = replace(contents, scenes=scenes, ir={}).manifest()
        yield "__init__.py", _PACKAGE.encode()
        yield "__init__.pyi", stub(scenes).encode()
        yield from (("py.typed", b""), ("_kairo/__init__.py", b""))
        yield f"bundle/{MANIFEST}", encode_manifest(manifest)
        yield from ((f"bundle/{path}", contents.files[path]) for path in listed_files(manifest))
        root = Path(kairo_tool.__file__).parent
        for path in (each for name in _CARRIED for each in (root / name, *(root / name).rglob("*"))):
            if path.suffix == ".py":
                package = rb"\1%b._kairo" % self.package.encode()
                yield f"_kairo/{path.relative_to(root)}", _IMPORT.sub(package, path.read_bytes())
            elif path.is_file() and path.suffix != ".pyc" and (path.suffix != ".so" or machine in path.name):
                yield f"_kairo/{path.relative_to(root)}", path.read_bytes()

    def _archive(self, files: Mapping[str, bytes], tag: str) -> bytes:
        about, record = f"{self.package}-{self.version}.dist-info", io.StringIO()
        files = {f"{self.package}/{path}": files[path] for path in sorted(files)} | {
            f"{about}/METADATA": _METADATA.format(name=self.name, version=self.version).encode(),
            f"{about}/WHEEL": _WHEEL.format(tag=tag).encode(),
        }
        rows = [(path, _digest(content), len(content)) for path, content in files.items()]
        csv.writer(record).writerows([*rows, (f"{about}/RECORD", "", "")])
        with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
            for path, content in (*files.items(), (f"{about}/RECORD", record.getvalue().encode())):
                entry = zipfile.ZipInfo(path)  # its date is fixed
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
        return wheel.getvalue()


def _digest(content: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def _libraries(target: Mapping[str, Any]) -> Mapping[str, str]:
    return target.get("libraries") or ({target["machine"]: target["library"]} if "library" in target else {})


def _for_machine(scene: Mapping[str, Any], machine: str) -> dict[str, Any]:
    """Without headers, archives, and the libraries of other machines."""
    targets = {}
    for kind, target in scene["targets"].items():
        if not (libraries := _libraries(target)):
            targets[kind] = target
        elif path := libraries.get(machine):
            own = {"library": path, "machine": machine, "libraries": {machine: path}}
            targets[kind] = target | own | {"files": {path: target["files"][path]}}
    return {**scene, "targets": targets}
