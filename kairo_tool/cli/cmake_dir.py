"""`kairo cmake-dir`"""

import os
import sys
from importlib import resources

import typer

from kairo_tool.errors import KairoError
from kairo_tool.tools.storage import digest_json, tools_folder, write_whole

_CONFIG = """\
# Written by `kairo cmake-dir`, for one installation of Kairo.
set_property(GLOBAL PROPERTY KAIRO_COMMAND [====[{python}]====] -P -m kairo_tool)
include([====[{module}]====])
"""


def command() -> None:
    """Print the folder for Kairo_DIR, so that CMake's find_package(Kairo) finds this Kairo."""
    module = resources.files("kairo_templates") / "cmake/Kairo.cmake"
    content = os.fsencode(_CONFIG.format(python=sys.executable, module=module))
    path = tools_folder() / f"cmake-{digest_json([sys.executable, str(module)])[:8]}" / "KairoConfig.cmake"
    try:
        # A newer file would make CMake configure again.
        if not path.is_file() or path.read_bytes() != content:
            write_whole(path, content)
    except OSError as error:
        raise KairoError(
            f"cannot write {path}: {error.strerror}; KAIRO_TOOLS_DIR chooses another place"
        ) from None
    typer.echo(path.parent)
