"""Options that several commands share."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from kairo_tool.errors import KairoError
from kairo_tool.project.layout import BUILD_FOLDER, require_root

PATH = click.Path(path_type=Path, readable=False)


def pairs(option: str, words: Iterable[str], example: str) -> list[tuple[str, str]]:
    """The names and values of a repeated NAME=VALUE option."""
    split = []
    for word in words:
        name, _, value = (part.strip() for part in word.partition("="))
        if not (name and value):
            raise KairoError(f"{option} {word}: expected a name and a value, as in {option} {example}")
        split.append((name, value))
    return split


def _by_name(example: str) -> Callable[[click.Context, click.Parameter, Iterable[str]], dict[str, str]]:
    def convert(_context: click.Context, option: click.Parameter, words: Iterable[str]) -> dict[str, str]:
        values: dict[str, str] = {}
        for name, value in pairs(option.opts[0], words, example):
            if name in values:
                raise KairoError(f"{option.opts[0]} {name} is given twice")
            values[name] = value
        return values

    return convert


def _unique(_context: click.Context, _option: click.Parameter, words: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(words)))


def _enter(_context: click.Context, _option: click.Parameter, folder: str | None) -> None:
    if folder is not None:
        try:
            os.chdir(folder)
        except OSError as error:
            raise KairoError(f"-C {folder}: {error.strerror}") from None


def scene_names(_context: click.Context, _option: click.Parameter, start: str) -> list[CompletionItem]:
    """For a shell: those of the last build, since reading the sources would take too long; or else files."""
    with suppress(OSError, ValueError, KeyError, TypeError, KairoError):
        scenes = json.loads((require_root() / BUILD_FOLDER / "manifest.json").read_bytes())["scenes"]
        if found := [
            CompletionItem(name) for name in scenes if name.startswith(start) and name.isidentifier()
        ]:
            return found
    return [CompletionItem(start, "file")]


def _one_of(*words: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda _context, _option, start: [word for word in words if word.startswith(start)]


device_names = _one_of("auto", "cpu", "cuda", "sim", "vulkan")
directory = click.option(
    "-C", metavar="DIR", callback=_enter, is_eager=True, expose_value=False, help="Run as if started in DIR."
)
scenes = click.argument(
    "scenes", metavar="[SCENE]...", nargs=-1, callback=_unique, shell_complete=scene_names
)
scene = click.option("--scene", metavar="NAME", help="One of the file's scenes.")
targets = click.option(
    "--target",
    "targets",
    metavar="TARGET",
    multiple=True,
    callback=_unique,
    shell_complete=_one_of("cpu", "ptx", "spirv", "hsaco"),
    help="Only this target, such as ptx or cpu. Repeatable.",
)
defines = click.option(
    "-D",
    "--define",
    "defines",
    metavar="CONST=VALUE",
    multiple=True,
    callback=_by_name("GAIN=2"),
    help="Give a constant another value.",
)
inputs = click.option(
    "-i",
    "--input",
    "inputs",
    metavar="NAME=FILE",
    multiple=True,
    callback=_by_name("x=in.wav"),
    help="Read an input from WAV, FLAC, OGG, NPY or PNG.",
)
params = click.option(
    "-p",
    "--param",
    "params",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_by_name("gain=-6dB"),
    help="Set a param, such as gain=-6dB. A list such as 1,2,3 makes a batch.",
)
device = click.option(
    "--device",
    default="auto",
    metavar="DEVICE",
    shell_complete=device_names,
    help="auto (the default), cpu, cuda, sim or a plugin's.",
)
out = click.option("--out", type=PATH, metavar="DIR", help="The bundle's folder, in place of build/.")
jobs = click.option(
    "-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Jobs at once; by default one a processor."
)
message_format = click.option(
    "--message-format",
    type=click.Choice(["human", "json"]),
    default="human",
    help="json prints one object a line on standard output.",
)
