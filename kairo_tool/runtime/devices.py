"""The devices by name."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime import cuda
from kairo_tool.runtime.driver import Device, Driver
from kairo_tool.runtime.ptx_driver import PtxDriver
from kairo_tool.runtime.ptx_module import PtxModule

TARGETS = {"cpu": "cpu", "cuda": "ptx", "sim": "ptx"}
"""What each of Kairo's own devices runs."""

_of_plugins: dict[str, Device] = {}


def add(devices: Iterable[Device]) -> None:
    _of_plugins.update({device.name: device for device in devices})


@functools.cache
def _add_installed() -> None:
    """Only a name that is not Kairo's own leads here, since importing a plugin imports the compiler."""
    for entry in metadata.entry_points(group="kairo"):
        with _blaming(f"plugin '{entry.name}' cannot be loaded"):
            add(getattr(entry.load(), "kairo_devices", tuple)())


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except KairoError:
        raise
    except Exception as error:
        raise KairoError(f"{what}: {type(error).__name__}: {error}") from error


def of_plugins() -> Mapping[str, Device]:
    _add_installed()
    return _of_plugins


def choose_device(device: str) -> tuple[str, str]:
    """The device that a name stands for, and the target that it runs."""
    if device == "auto":
        device = "cuda" if cuda.is_usable() else "cpu"
    if not isinstance(device, str) or (device not in TARGETS and device not in of_plugins()):
        raise KairoError(
            f"unknown device '{device}'; {suggest(str(device), ['auto', *TARGETS, *of_plugins()])}"
        )
    if device == "cuda":
        cuda.driver()
    return device, TARGETS.get(device) or _of_plugins[device].target


def usable_devices() -> list[str]:
    usable = ["cpu"]
    for name in ("sim", "cuda", *of_plugins()):
        with suppress(KairoError):
            open_device(name)
            usable.append(name)
    return usable


def open_device(device: str, sanitize: bool = False) -> tuple[Driver, int | None]:
    """Its driver, and its longest segment."""
    if choose_device(device)[0] in TARGETS:
        return ptx_driver(device, sanitize), None
    with _blaming(f"the device '{device}' cannot be opened"):
        return _of_plugins[device].open(), _of_plugins[device].longest_segment


def ptx_driver(device: str, sanitize: bool) -> PtxDriver:
    if device not in ("cuda", "sim"):
        raise KairoError(f"the device '{device}' does not run PTX modules; use 'cuda' or 'sim'")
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
    driver = ptx_driver(choose_device(device)[0], sanitize)
    check_sanitize(device, sanitize)
    try:
        text = Path(path).read_text("utf-8-sig")
    except (OSError, TypeError, ValueError) as error:
        raise KairoError(f"cannot read {path} as PTX: {getattr(error, 'strerror', None) or error}") from None
    return PtxModule(driver, text, Path(path).name)
