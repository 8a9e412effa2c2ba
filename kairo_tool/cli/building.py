"""The options of every command that builds."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from kairo_tool.cli import options

Flags = dict[str, Any]
"""Fields of a `Request`, as JSON data."""


def _passes(name: str, description: str) -> Any:
    return Option(name, metavar="PASS", help=f"{description} Repeatable.")


def _flags(
    defines: options.Defines = (),
    profile: options.Profile = None,
    stage_options: Annotated[
        options.Words,
        Option("--option", metavar="STAGE.KEY=VALUE", help="Override one of [options.STAGE]. Repeatable."),
    ] = (),
    jobs: options.Jobs = None,
    is_locked: Annotated[
        bool, Option("--locked", help="Fail unless the tools and plugins are those of toolchain.lock.")
    ] = False,
    is_offline: Annotated[bool, Option("--offline", help="Download nothing.")] = False,
    extra_passes: Annotated[options.Words, _passes("--extra-pass", "Turn a pass on.")] = (),
    skip_passes: Annotated[options.Words, _passes("--skip-pass", "Turn a pass off.")] = (),
    print_before: Annotated[options.Words, _passes("--print-before", "Show the IR before it, or all.")] = (),
    print_after: Annotated[options.Words, _passes("--print-after", "Show the IR after it, or all.")] = (),
    _directory: options.Directory = None,
) -> None:
    """Only its signature serves."""


def builds(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these options. It takes them together, as `flags`."""
    shared = inspect.signature(_flags).parameters
    own = [
        parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "flags"
    ]
    signature = inspect.Signature([*own, *shared.values()])

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        flags = {name: given.pop(name) for name in shared}
        del flags["_directory"]
        flags["options"] = options.parse_stage_options(flags.pop("stage_options"))
        command(**given, flags=flags | {"defines": options.parse_defines(flags["defines"])})

    # Typer reads both.
    with_flags.__signature__ = signature  # type: ignore[attr-defined]
    with_flags.__annotations__ = {
        name: parameter.annotation for name, parameter in signature.parameters.items()
    }
    return with_flags
