"""Kairo: an ahead-of-time compiler for streams, fields and tensors."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.runtime import Bundle

__all__ = ["compile"]


def compile(source_text: str, device: str = "auto", gradients: bool = False) -> "Bundle":
    """Build the scenes of a source text through the cache, and load them on `device`.

    The text's imports and loads are relative to the current folder. With `gradients`, each scene has a `vjp`.
    """
    # Every user of the runtime imports this package, and must not pay for the compiler.
    from kairo_tool.engine.load import load_scenes
    from kairo_tool.engine.request import Request

    return load_scenes(Request.for_text(source_text, bool(gradients)), device)
