"""Load a bundle and run its scenes. Needs only NumPy, and imports no compiler code."""

from kairo_tool.errors import KairoError

__all__ = ["KairoError"]
