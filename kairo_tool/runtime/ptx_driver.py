"""What the devices that run PTX have besides a `Driver`'s own, for raw kernels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime.cuda_versions import Architecture
from kairo_tool.runtime.driver import Driver, Kernels
from kairo_tool.runtime.executor import SceneFiles
from kairo_tool.runtime.images import DeviceImage, Sampling


class Module(Kernels, Protocol):
    """A loaded PTX module."""

    most_shared_bytes: int
    """That a block can ask for."""

    def variable(self, symbol: str) -> tuple[int, int]:
        """Its address, and its size in bytes."""

    def unload(self) -> None: ...


class PtxDriver(Driver, ABC):
    capability: int | None = None
    """The newest architecture that it runs, 80 for sm_80; None if it runs them all."""

    @abstractmethod
    def load(self, ptx: str, name: str) -> Module:
        """Load PTX text; `name` stands for it in messages."""

    @abstractmethod
    def image(self, texels: np.ndarray, sampling: Sampling | None) -> DeviceImage:
        """A texture of these texels; or with no sampling, a surface."""

    def unmet_need(self, ptx: str) -> str | None:
        """Why it cannot take this module, if it cannot."""
        return None

    def load_scene(self, files: SceneFiles) -> Module:
        path = self.module_for(files)["path"]
        return self.load(files.files[path].decode(), path)

    def module_for(self, files: SceneFiles) -> Mapping[str, Any]:
        """The manifest's entry for the newest architecture that both the device and its driver take."""
        built = sorted(map(Architecture.named, files.target["modules"]), reverse=True)
        usable = [each for each in built if self.capability is None or each.runs_on(self.capability)]
        if not usable:
            own = f"sm_{self.capability}"
            raise KairoError(
                f"'{files.name}' was built for {', '.join(map(str, built[::-1]))}, "
                f"and {built[-1].misfit(self.capability or 0)}; "
                f'set arch = "{own}" under [options.nvptx] in toolchain.toml, and build again'
            )
        modules: list[Mapping[str, Any]] = [files.target["modules"][str(each)] for each in usable]
        # If the driver is too old for all, loading the oldest says what it needs.
        return next((m for m in modules if not self.unmet_need(files.files[m["path"]].decode())), modules[-1])
