"""A built project, loaded for one device."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime import cuda
from kairo_tool.runtime.cuda_versions import unmet_need
from kairo_tool.runtime.devices import check_sanitize, choose_device
from kairo_tool.runtime.executor import SceneFiles
from kairo_tool.runtime.manifest import read_bundle
from kairo_tool.runtime.scene import Scene


class UnknownSceneError(KairoError, KeyError):
    """Also a KeyError, so that a bundle behaves as any mapping."""

    __str__ = KairoError.__str__


class Bundle(Mapping[str, Scene]):
    """Scenes by name. It holds all that it needs, so the folder may be rebuilt or removed."""

    def __init__(
        self, manifest: Mapping[str, Any], files: Mapping[str, bytes], device: str, sanitize: bool
    ) -> None:
        self._entries: Mapping[str, Any] = manifest["scenes"]
        self._files, self._sanitize = files, sanitize
        self._scenes: dict[str, Scene] = {}
        if device == "auto" and self._prefers_cpu():
            device = "cpu"
        self.device, self._target = choose_device(device)
        check_sanitize(self.device, sanitize)

    def __getitem__(self, name: str) -> Scene:
        if name not in self._entries:
            raise UnknownSceneError(f"the bundle has no scene '{name}'; {suggest(str(name), self._entries)}")
        if name not in self._scenes:
            entry = self._entries[name]
            if self._target not in entry["targets"]:
                remedy = f"run: kairo build --target {self._target}"
                raise KairoError(f"'{name}' was not built for the device '{self.device}'; {remedy}")
            target = entry["targets"][self._target]
            files = {path: self._files[path] for path in target["files"]}
            self._scenes[name] = Scene(
                SceneFiles(name, entry["signature"], target, files), self.device, self._sanitize
            )
        return self._scenes[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def _prefers_cpu(self) -> bool:
        """Without native code to fall back on, the GPU's own error is the more useful."""
        built = [entry["targets"] for entry in self._entries.values()]
        if not all("ptx" in targets for targets in built) or not cuda.is_usable():
            return True
        has_native_code = all("cpu" in targets for targets in built)
        return has_native_code and not all(self._gpu_takes(targets["ptx"]) for targets in built)

    def _gpu_takes(self, target: Mapping[str, Any]) -> bool:
        driver = cuda.driver()
        texts = (self._files[module["path"]].decode() for module in target["modules"].values())
        return any(unmet_need(ptx, driver.version, driver.capability) is None for ptx in texts)


def load(folder: str | os.PathLike[str], device: str = "auto", sanitize: bool = False) -> Bundle:
    """`device` is "cpu", "cuda", "sim", or "auto": "cuda" if it can run the bundle, else "cpu"."""
    if not isinstance(folder, str | os.PathLike):
        raise KairoError(f"'folder' must be the path of a bundle, not {type(folder).__name__}")
    return Bundle(*read_bundle(Path(folder)), "sim" if sanitize and device == "auto" else device, sanitize)
