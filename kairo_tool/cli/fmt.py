"""`kairo fmt`"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kairo_tool.cli import options
from kairo_tool.cli.report import Reporter, count, messages_of, tell
from kairo_tool.engine.editing import editing_step
from kairo_tool.engine.messages import rendering_errors
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace
from kairo_tool.errors import KairoError
from kairo_tool.tools.storage import replacing


def command(
    paths: Annotated[options.Words, options.argument("PATH")] = (),
    check: Annotated[
        bool, Option("--check", help="Change nothing, and fail if a file would change.")
    ] = False,
    _directory: options.Directory = None,
) -> None:
    """Lay out these .kairo files, and those in these folders; by default, all of the project's."""
    workspace = Workspace(Request(Path.cwd(), in_project=False), Reporter())
    (_, stage), files = editing_step(workspace), workspace.files
    found = files.each_once([*_sources(paths or (os.path.relpath(Request.for_project().root),))])
    changed = faulty = 0
    for path in found:
        try:
            with rendering_errors(files):
                text = stage.formatted(path, before := files.read_text(path))
            changed += text != before
            if text != before and check:
                tell(f"Would format {path}")
            elif text != before:
                _write(Path(path), text, has_returns=b"\r" in files.read(path))
        except KairoError as error:
            faulty += 1
            for message in messages_of(error):
                tell(message.rendered)
    said = f"{'Would format' if check else 'Formatted'} {changed} of {count(len(found), 'file')}"
    tell(said + f"; {faulty} could not be" * bool(faulty))
    if faulty or (check and changed):
        raise typer.Exit(1)


def _sources(paths: options.Words) -> Iterator[str]:
    """Hidden folders are left out, and so are virtual environments."""
    for path in paths:
        if not Path(path).is_dir():
            if Path(path).suffix.lower() != ".kairo":
                raise KairoError(f"{path} is neither a folder nor a .kairo file")
            yield path
        for folder, inner, names in os.walk(path):
            inner[:] = sorted(x for x in inner if x[0] != "." and not Path(folder, x, "pyvenv.cfg").exists())
            yield from (str(Path(folder, name)) for name in sorted(names) if name.lower().endswith(".kairo"))


def _write(path: Path, text: str, has_returns: bool) -> None:
    try:
        with replacing(path.resolve()) as temporary:
            temporary.write_text(text, "utf-8", newline="\r\n" if has_returns else "\n")
            shutil.copymode(path, temporary)
    except OSError as error:
        raise KairoError(f"cannot write {path}: {error.strerror}") from None
