"""`kairo build`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kairo_tool.cli import options
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.parsed_build import ParsedBuild


@builds
def command(
    context: typer.Context,
    scenes: options.Scenes = (),
    targets: options.Targets = (),
    out: options.Out = None,
    explain: Annotated[
        bool, Option("--explain", help="Say why each stage ran, and what each pass did.")
    ] = False,
    keep_ir: Annotated[
        bool, Option("--keep-ir", help="Leave the IR after each stage in the bundle's ir/.")
    ] = False,
    depfile: Annotated[
        Path | None, options.path_option("--depfile", "FILE", "Write what was read, for Make or Ninja.")
    ] = None,
    no_lock: Annotated[bool, Option("--no-lock", help="Do not write toolchain.lock.")] = False,
    message_format: options.MessageFormat = "human",
    *,
    flags: Flags,
) -> None:
    """Compile the project's scenes into a bundle."""
    parsed = ParsedBuild(
        scenes=scenes,
        targets=targets,
        flags=flags,
        out=str(out) if out else None,
        explain=explain,
        keep_ir=keep_ir,
        depfile=str(depfile) if depfile else None,
        writes_lock=not no_lock,
        message_format=message_format,
    )
    parsed.remember(context.obj)
    parsed.run(context.obj)
