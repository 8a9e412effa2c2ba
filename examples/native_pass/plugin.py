"""Offers the pass in reciprocals.cpp, which the Makefile compiles."""

from pathlib import Path

from kairo_tool.api import Pass, hookimpl


@hookimpl
def kairo_passes() -> list[Pass]:
    library = Path(__file__).with_name("reciprocals.so")
    return [Pass("reciprocals", "nvptx-late", "function(reciprocals)", library=library)]
