"""The `vulkan` device, which runs the target `spirv` through wgpu."""

from collections.abc import Iterable

from kairo_tool.api import Device, Driver, KairoError, hookimpl

LONGEST_SEGMENT = 8192
"""A recurrence goes through a segment in one kernel, and drivers end those that take long."""


def _open() -> Driver:
    try:
        from kairo_plugins.devices.vulkan.driver import shared_driver  # wgpu is an extra
    except ImportError as error:
        raise KairoError(f"the device 'vulkan' needs the package {error.name}: pip install wgpu") from None
    return shared_driver()


@hookimpl
def kairo_devices() -> Iterable[Device]:
    return [Device("vulkan", "spirv", _open, LONGEST_SEGMENT)]
