"""Options that several commands share."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from kairo_tool.cli.invocation import Invocation
from kairo_tool.errors import KairoError
from kairo_tool.project.layout import BUILD_FOLDER, require_root

Words = tuple[str, ...]
"""The values of a repeated option or argument."""


def pairs(option: str, words: Iterable[str], example: str) -> list[tuple[str, str]]:
    """The names and values of a repeated NAME=VALUE option."""
    split = []
    for word in words:
        name, _, value = (part.strip() for part in word.partition("="))
        if not (name and value):
            raise KairoError(f"{option} {word}: expected a name and a value, as in {option} {example}")
        split.append((name, value))
    return split


def _by_name(option: str, example: str) -> Callable[[Words], dict[str, str]]:
    def convert(words: Words) -> dict[str, str]:
        values: dict[str, str] = {}
        for name, value in pairs(option, words, example):
            if name in values:
                raise KairoError(f"{option} {name} is given twice")
            values[name] = value
        return values

    return convert


parse_defines = _by_name("-D", "GAIN=2")
parse_inputs = _by_name("-i", "x=in.wav")
parse_params = _by_name("-p", "gain=-6dB")


def argument(metavar: str, **settings: Any) -> Any:
    """The usage line shows it. A row of help would add only its type in Python."""
    return Argument(metavar=metavar, hidden=True, readable=False, **settings)


def path_option(name: str, metavar: str, description: str) -> Any:
    """The command that opens the path reports what is wrong with it."""
    return Option(name, metavar=metavar, help=description, readable=False)


def scene_names() -> list[str]:
    """For a shell: those of the last build, since reading the sources would take too long."""
    with suppress(OSError, ValueError, KeyError, TypeError, KairoError):
        scenes = json.loads((require_root() / BUILD_FOLDER / "manifest.json").read_bytes())["scenes"]
        return [name for name in scenes if name.isidentifier()]
    return []


def device_names() -> list[str]:
    return ["auto", "cpu", "cuda", "sim", "vulkan"]


def _target_names() -> list[str]:
    return ["cpu", "ptx", "spirv", "hsaco"]


def _unique(words: Words) -> Words:
    return tuple(sorted(set(words)))


def _enter(context: typer.Context, folder: str | None) -> None:
    invocation: Invocation = context.obj
    if folder is not None:
        invocation.enter(folder)


Directory = Annotated[
    str | None,
    Option("-C", metavar="DIR", callback=_enter, is_eager=True, help="Run as if started in DIR."),
]
Subject = Annotated[str, argument("SCENE|FILE", autocompletion=scene_names)]
Scenes = Annotated[Words, argument("SCENE", callback=_unique, autocompletion=scene_names)]
Scene = Annotated[str | None, Option("--scene", metavar="NAME", help="One of the file's scenes.")]
Targets = Annotated[
    Words,
    Option(
        "--target",
        metavar="TARGET",
        callback=_unique,
        autocompletion=_target_names,
        help="Only this target, such as ptx or cpu. Repeatable.",
    ),
]
Defines = Annotated[
    Words, Option("-D", "--define", metavar="NAME=VALUE", help="Give a constant or a macro another value.")
]
Inputs = Annotated[
    Words, Option("-i", "--input", metavar="NAME=FILE", help="Read an input from WAV, FLAC, OGG, NPY or PNG.")
]
Params = Annotated[
    Words,
    Option(
        "-p",
        "--param",
        metavar="NAME=VALUE",
        help="Set a param, such as gain=-6dB. A list such as 1,2,3 makes a batch.",
    ),
]
Duration = Annotated[
    str | None,
    Option("--duration", metavar="TIME", help="With -i, or for a generator: the length, such as 2s."),
]
Device = Annotated[
    str,
    Option(
        "--device", metavar="DEVICE", autocompletion=device_names, help="auto, cpu, cuda, sim or a plugin's."
    ),
]
Devices = Annotated[
    Words,
    Option("--device", metavar="DEVICE", autocompletion=device_names, help="A device to use. Repeatable."),
]
Out = Annotated[Path | None, path_option("--out", "DIR", "The bundle's folder, in place of build/.")]
Profile = Annotated[
    str | None,
    Option("--profile", metavar="NAME", help="Lay [profile.NAME] over [options]; its bundle is build-NAME/."),
]
Jobs = Annotated[
    int | None,
    Option("-j", "--jobs", min=1, metavar="N", help="Jobs at once; by default the processors plus one."),
]
MessageFormat = Annotated[
    Literal["human", "json"],
    Option("--message-format", help="json prints one object a line on standard output."),
]


def parse_stage_options(words: Words) -> dict[str, dict[str, Any]]:
    """A value is JSON, as `true`, `64` and `["a", "b"]` are, or else plain text."""
    tables: dict[str, dict[str, Any]] = {}
    for name, value in pairs("--option", words, "cpu.static=true"):
        stage, _, key = name.rpartition(".")
        if not stage:
            raise KairoError(f"--option {name}: name the stage too, as in --option cpu.static=true")
        with suppress(ValueError):
            value = json.loads(value)
        tables.setdefault(stage, {})[key] = value
    return tables
