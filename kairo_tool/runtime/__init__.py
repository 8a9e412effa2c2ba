"""Load a bundle and run its scenes. Needs only NumPy, and imports no compiler code."""

from kairo_tool.errors import KairoError
from kairo_tool.runtime.bundle import Bundle, load
from kairo_tool.runtime.device_array import DeviceArray
from kairo_tool.runtime.devices import choose_device, load_ptx
from kairo_tool.runtime.scene import Scene
from kairo_tool.runtime.stream import Stream

__all__ = ["Bundle", "DeviceArray", "KairoError", "Scene", "Stream", "choose_device", "load", "load_ptx"]
