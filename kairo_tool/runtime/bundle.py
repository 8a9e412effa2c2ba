"""A built project, loaded for one device."""

import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime import cuda
from kairo_tool.runtime.cuda_versions import unmet_need
from kairo_tool.runtime.devices import check_sanitize, choose_device, ptx_driver
from kairo_tool.runtime.executor import SceneFiles
from kairo_tool.runtime.manifest import read_bundle
from kairo_tool.runtime.ptx_module import PtxModule
from kairo_tool.runtime.scene import Scene
from kairo_tool.runtime.vjp import VJP_SUFFIX


class UnknownSceneError(KairoError, KeyError):
    """Also a KeyError, so that a bundle behaves as any mapping."""

    __str__ = KairoError.__str__


class Bundle(Mapping[str, Any]):
    """Scenes by name, and the modules of .ll and .cu sources. It holds all that it needs, so the folder may
    be rebuilt or removed."""

    def __init__(
        self, manifest: Mapping[str, Any], files: Mapping[str, bytes], device: str, sanitize: bool
    ) -> None:
        self._built: Mapping[str, Any] = manifest["scenes"]
        self._entries = {
            name: e for name, e in self._built.items() if not (e["signature"] or {}).get("is_vjp")
        }
        self._files, self._sanitize = files, sanitize
        self._loaded: dict[str, Scene | PtxModule] = {}
        if device == "auto" and self._prefers_cpu():
            device = "cpu"
        self.device, self._target = choose_device(device)
        check_sanitize(self.device, sanitize)
        self._cuda = cuda.driver() if self.device == "cuda" else None

    @property
    def scenes(self) -> list[str]:
        """The names that are not those of modules."""
        return [name for name, entry in self._entries.items() if entry["signature"]]

    def __getitem__(self, name: str) -> Any:
        """A module that has been closed is loaded anew."""
        if name not in self._entries:
            raise UnknownSceneError(f"the bundle has no scene '{name}'; {suggest(str(name), self._entries)}")
        loaded = self._loaded.get(name)
        if loaded is None or (isinstance(loaded, PtxModule) and loaded.is_closed):
            # Scenes are loaded on demand, in the context that was current for the bundle.
            with self._cuda or nullcontext():
                self._loaded[name] = self._load(name)
        return self._loaded[name]

    def files_of(self, name: str) -> SceneFiles:
        """For the device. A scene's own library serves `cuda` where it has no PTX, or PyCUDA is not there."""
        entry, kind = self._built[name], self._target
        if (
            self._cuda
            and "cuda" in entry["targets"]
            and not (self._cuda.context.pycuda and kind in entry["targets"])
        ):
            kind = "cuda"
        if kind not in entry["targets"]:
            remedy = f"run: kairo build --target {kind}" if entry["signature"] else "use 'cuda' or 'sim'"
            raise KairoError(f"'{name}' was not built for the device '{self.device}'; {remedy}")
        target = entry["targets"][kind]
        return SceneFiles(
            name, entry["signature"], target, {path: self._files[path] for path in target["files"]}
        )

    def _load(self, name: str) -> Scene | PtxModule:
        files = self.files_of(name)
        if files.signature:
            has_vjp = name + VJP_SUFFIX in self._built.keys() - self._entries.keys()
            adjoint = (
                Scene(self.files_of(name + VJP_SUFFIX), self.device, self._sanitize) if has_vjp else None
            )
            return Scene(files, self.device, self._sanitize, adjoint)
        driver = ptx_driver(self.device, self._sanitize)
        path = driver.module_for(files)["path"]
        return PtxModule(driver, self._files[path].decode(), path)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def _prefers_cpu(self) -> bool:
        """Without native code to fall back on, the GPU's own error is the more useful."""
        built = [entry["targets"] for entry in self._entries.values()]
        if not all(targets.keys() & {"ptx", "cuda"} for targets in built) or not cuda.is_usable():
            return True
        has_native_code = bool(self.scenes) and all(
            "cpu" in self._entries[name]["targets"] for name in self.scenes
        )
        return has_native_code and not all(
            self._gpu_takes(targets.get("ptx") or targets["cuda"]) for targets in built
        )

    def _gpu_takes(self, target: Mapping[str, Any]) -> bool:
        driver = cuda.driver()
        texts = target.get("headers") or (self._files[m["path"]].decode() for m in target["modules"].values())
        return any(unmet_need(ptx, driver.version, driver.capability) is None for ptx in texts)


def load(folder: str | os.PathLike[str], device: str = "auto", sanitize: bool = False) -> Bundle:
    """`device` is "cpu", "cuda", "sim", a plugin's, or "auto": "cuda" if it can run the bundle, else
    "cpu"."""
    if not isinstance(folder, str | os.PathLike):
        raise KairoError(f"'folder' must be the path of a bundle, not {type(folder).__name__}")
    return Bundle(*read_bundle(Path(folder)), "sim" if sanitize and device == "auto" else device, sanitize)
