"""The entry point: the list of commands, and how each kind of failure ends the process."""

import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from kairo_tool.cli import build, check, clean, opt, options
from kairo_tool.cli.report import messages_of, tell
from kairo_tool.engine.messages import BuildError, debugging, describe_crash
from kairo_tool.errors import KairoError

_COMMANDS = (build.build, check.check, opt.opt, clean.clean)
_FAULT = 1
_INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in _COMMANDS:
    app.command()(_command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"kairo {version('kairo-tool')}")
        raise typer.Exit


@app.callback()
def _kairo(
    _directory: options.Directory = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Compile stream, field and tensor programs to PTX and native code, and run them."""


def execute(arguments: Sequence[str]) -> int:
    """Run a command line, and give its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: tell(f"warning: {message}")
            app(list(arguments), prog_name="kairo")
    except SystemExit as request:
        return int(request.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except KairoError as error:
        if debugging() and not isinstance(error, BuildError):
            traceback.print_exc()
        for message in messages_of(error):
            tell(message.rendered)
    except MemoryError as error:
        tell(f"error: out of memory. {error}".rstrip())
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        tell(f"error: {describe_crash(error) if debugging() else f'{subject}{error.strerror or error}'}")
    except Exception as error:
        tell(f"error: this is a fault in Kairo: {describe_crash(error)}")
    return _FAULT


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = execute(sys.argv[1:])
    if status == _INTERRUPTED:
        # A normal exit would wait for threads that are deep in a stage or in native code.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
