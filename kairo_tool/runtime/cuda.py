"""The `cuda` device, through PyCUDA."""

from kairo_tool.errors import KairoError
from kairo_tool.runtime.driver import Driver


def driver() -> Driver:
    raise KairoError("the device 'cuda' is not written yet")


def describe() -> str:
    raise KairoError("the device 'cuda' is not written yet")


def is_usable() -> bool:
    return False
