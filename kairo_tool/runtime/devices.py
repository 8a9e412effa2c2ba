"""The devices by name."""

import os
from pathlib import Path

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime import cuda
from kairo_tool.runtime.driver import Driver
from kairo_tool.runtime.ptx_module import PtxModule

TARGETS = {"cpu": "cpu", "cuda": "ptx", "sim": "ptx"}
"""What each device runs."""


def choose_device(device: str) -> tuple[str, str]:
    """The device that a name stands for, and the target that it runs."""
    if device == "auto":
        device = "cuda" if cuda.is_usable() else "cpu"
    if not isinstance(device, str) or device not in TARGETS:
        raise KairoError(f"unknown device '{device}'; {suggest(str(device), ['auto', *TARGETS])}")
    if device == "cuda":
        cuda.driver()
    return device, TARGETS[device]


def gpu_driver(device: str, sanitize: bool) -> Driver:
    if device == "cuda":
        return cuda.driver()
    try:
        # Only this device needs llvmlite.
        from kairo_tool.runtime.sim import SimDriver
    except ImportError as error:
        raise KairoError(
            f"the device 'sim' needs the package {error.name}: pip install {error.name}"
        ) from None
    return SimDriver(sanitize)


def check_sanitize(device: str, sanitize: bool) -> None:
    if sanitize and device != "sim":
        raise KairoError(f"'sanitize' is for the device 'sim', not '{device}'")


def load_ptx(path: str | os.PathLike[str], device: str = "auto", sanitize: bool = False) -> PtxModule:
    """Any PTX file, on "cuda" or "sim". "auto" is "cuda" if that is usable and `sanitize` is off."""
    if device == "auto":
        device = "cuda" if not sanitize and cuda.is_usable() else "sim"
    if choose_device(device)[1] != "ptx":
        raise KairoError(f"the device '{device}' does not run PTX; use 'cuda' or 'sim'")
    check_sanitize(device, sanitize)
    try:
        text = Path(path).read_text("utf-8-sig")
    except (OSError, TypeError, ValueError) as error:
        raise KairoError(f"cannot read {path} as PTX: {getattr(error, 'strerror', None) or error}") from None
    return PtxModule(gpu_driver(device, sanitize), text, Path(path).name)
