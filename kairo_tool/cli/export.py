"""`kairo export`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kairo_tool.cli import options
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.call import only_name, request_for
from kairo_tool.cli.report import Reporter, tell
from kairo_tool.engine.load import load_scenes
from kairo_tool.errors import KairoError
from kairo_tool.export.pycuda import launcher_files

command = typer.Typer(
    rich_markup_mode=None, no_args_is_help=True, help="Write a scene for use without Kairo."
)


@command.command()
@builds
def pycuda(
    subject: options.Subject,
    folder: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where the files go.")],
    scene: options.Scene = None,
    *,
    flags: Flags,
) -> None:
    """Write a scene's PTX, its data, and a module that launches it with only NumPy and PyCUDA."""
    bundle = load_scenes(replace(request_for(subject, scene), **flags), "sim", Reporter())
    files = launcher_files(bundle.files_of(only_name(bundle, subject)), folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            path.write_bytes(content)
    except OSError as error:
        raise KairoError(f"cannot write {error.filename}: {error.strerror}") from None
    tell(f"Wrote {', '.join(map(str, files))}")
