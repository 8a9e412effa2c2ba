"""Reads a command line with typer."""

import os
import re
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command, get_group

from kairo_tool.cli import options
from kairo_tool.cli.invocation import Invocation
from kairo_tool.errors import suggest

# Each is a module of this package whose `command` is a function, or a `Typer` of subcommands.
_COMMANDS = (
    "init",
    "build",
    "check",
    "fmt",
    "lock",
    "run",
    "test",
    "profile",
    "export",
    "opt",
    "spa",
    "lsp",
    "plugins",
    "doctor",
    "llvm-flags",
    "cmake-dir",
    "clean",
    "cache",
)
_COMPLETION_VARIABLE = "_KAIRO_COMPLETE"


class _Commands(TyperGroup):
    """Imports only the command that is asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing:  # a shell is asking what may follow
                return None
            ctx.fail(f"unknown command '{cmd_name}'; {suggest(cmd_name, _COMMANDS)}")
        command = import_module(f"{__package__}.{cmd_name.replace('-', '_')}").command
        holder = typer.Typer(rich_markup_mode=None)
        if isinstance(command, typer.Typer):
            holder.add_typer(command, name=cmd_name)
        else:
            holder.command(cmd_name)(command)
        return get_group(holder).commands[cmd_name]


_app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version  # slow to import

        typer.echo(f"kairo {version('kairo-tool')}")
        raise typer.Exit


@_app.callback()
def _kairo(
    _directory: options.Directory = None,
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Compile stream, field and tensor programs to PTX and native code, and run them."""


def dispatch(invocation: Invocation) -> int:
    """Run the command that the line names, and give its exit status."""
    # A shell's start-up file asks for its script as `bash_source`, which typer spells `source_bash`.
    if asked := re.fullmatch(r"(\w+)_source", os.environ.get(_COMPLETION_VARIABLE, "")):
        os.environ[_COMPLETION_VARIABLE] = f"source_{asked[1]}"
    try:
        get_command(_app).main(invocation.arguments, "kairo", _COMPLETION_VARIABLE, obj=invocation)
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0
