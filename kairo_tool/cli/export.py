"""`kairo export`"""

import platform
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kairo_tool.cli import options
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.call import only_name, request_for
from kairo_tool.cli.report import Reporter, tell
from kairo_tool.engine.driver import compile_project
from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace
from kairo_tool.errors import KairoError
from kairo_tool.export.pycuda import launcher_files
from kairo_tool.export.wheel import Distribution
from kairo_tool.tools.storage import write_whole

command = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Write scenes for use without Kairo.")
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where the files go.")]


@command.command()
@builds
def wheel(
    folder: Folder, scenes: options.Scenes = (), targets: options.Targets = (), *, flags: Flags
) -> None:
    """Write the project as a wheel that needs only NumPy, one for each machine that it builds for."""
    request = replace(Request.for_project(), scenes=tuple(scenes), targets=tuple(targets), **flags)
    workspace = Workspace(request, Reporter())
    distribution = Distribution(workspace.config.project.name, workspace.config.project.version)
    wheels = distribution.wheels(compile_project(workspace).contents, platform.machine())
    _write({folder / name: content for name, content in wheels.items()})


@command.command()
@builds
def pycuda(
    subject: options.Subject,
    folder: Folder,
    scene: options.Scene = None,
    *,
    flags: Flags,
) -> None:
    """Write a scene's PTX, its data, and a module that launches it with only NumPy and PyCUDA."""
    bundle = load_scenes(replace(request_for(subject, scene), **flags), "sim", Reporter())
    _write(launcher_files(bundle.files_of(only_name(bundle, subject)), folder))


def _write(files: Mapping[Path, bytes]) -> None:
    for path, content in files.items():
        try:
            write_whole(path, content)
        except OSError as error:
            raise KairoError(f"cannot write {path}: {error.strerror}") from None
    tell(f"Wrote {', '.join(map(str, files))}")
