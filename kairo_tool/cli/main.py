"""The entry point: the list of commands, and how each kind of failure ends the process."""

import gc
import io
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

import click

from kairo_tool.cli import options
from kairo_tool.cli.report import messages_of, tell
from kairo_tool.engine.messages import BuildError, debugging, describe_crash
from kairo_tool.errors import KairoError, suggest

# Each is a module of this package that defines `command`.
_COMMANDS = (
    "init",
    "build",
    "check",
    "run",
    "test",
    "profile",
    "opt",
    "spa",
    "plugins",
    "doctor",
    "clean",
    "cache",
)
_FAULT = 1
_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""A compiler makes many objects and few cycles. Python's default of 700 wastes time."""


class _Commands(click.Group):
    """Imports only the command that is asked for, so that a build with nothing to do is quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing:  # a shell is asking what may follow
                return None
            ctx.fail(f"unknown command '{cmd_name}'; {suggest(cmd_name, _COMMANDS)}")
        command: click.Command = import_module(f"{__package__}.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@options.directory
@click.version_option(package_name="kairo-tool", message="%(prog)s %(version)s")
def kairo() -> None:
    """Compile stream, field and tensor programs to PTX and native code, and run them."""


def execute(arguments: Sequence[str]) -> int:
    """Run a command line, and give its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: tell(f"warning: {message}")
            return int(kairo.main(arguments, "kairo", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except KairoError as error:
        if debugging() and not isinstance(error, BuildError):
            traceback.print_exc()
        for message in messages_of(error):
            tell(message.rendered)
    except MemoryError as error:
        tell(f"error: out of memory. {error}".rstrip())
    except OSError as error:
        tell(f"error: {describe_crash(error) if debugging() else error}")
    except Exception as error:
        tell(f"error: this is a fault in Kairo: {describe_crash(error)}")
    return _FAULT


def main() -> None:
    # NumPy folds constants, and its code for newer processors rounds a few of them otherwise.
    os.environ.pop("NPY_DISABLE_CPU_FEATURES", None)
    os.environ["NPY_ENABLE_CPU_FEATURES"] = ","
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does, for narrow locales
    status = execute(sys.argv[1:])
    if status == _INTERRUPTED:
        # A normal exit would wait for threads that are deep in a stage or in native code.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    gc.freeze()  # or Python would search all objects for garbage on its way out
    sys.exit(status)
