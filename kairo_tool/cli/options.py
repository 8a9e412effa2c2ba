"""Options that several commands share."""

import os
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kairo_tool.errors import KairoError


class MessageFormat(StrEnum):
    HUMAN = "human"
    JSON = "json"


def _enter(folder: Path | None) -> None:
    if folder is not None:
        try:
            os.chdir(folder)
        except OSError as error:
            raise KairoError(f"-C {folder}: {error.strerror}") from None


Directory = Annotated[
    Path | None,
    typer.Option("-C", metavar="DIR", help="Run as if started in DIR.", callback=_enter, is_eager=True),
]
Scenes = Annotated[list[str] | None, typer.Argument(metavar="[SCENE]...", help="The scenes; all by default.")]
Scene = Annotated[str | None, typer.Option("--scene", metavar="NAME", help="One of the file's scenes.")]
Targets = Annotated[
    list[str] | None,
    typer.Option("--target", metavar="TARGET", help="Only this target, such as ptx or cpu. Repeatable."),
]
Defines = Annotated[
    list[str] | None,
    typer.Option("-D", "--define", metavar="CONST=VALUE", help="Give a constant another value."),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option("-i", "--input", metavar="NAME=FILE", help="An input: WAV, FLAC, OGG, NPY or PNG."),
]
Params = Annotated[
    list[str] | None,
    typer.Option(
        "-p", "--param", metavar="NAME=VALUE", help="A param, such as gain=-6dB. A,B,... is a batch."
    ),
]
Device = Annotated[str, typer.Option("--device", metavar="DEVICE", help="auto, cpu, cuda or sim.")]
Out = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", help="The bundle's folder; by default the project's build/."),
]
Jobs = Annotated[
    int | None,
    typer.Option("-j", "--jobs", metavar="N", min=1, help="Jobs at once; by default one a processor."),
]
Format = Annotated[MessageFormat, typer.Option("--message-format", help="json prints one object a line.")]


def assignments(option: str, words: Iterable[str] | None, example: str) -> dict[str, str]:
    """The values of a repeated NAME=VALUE option, by name."""
    values: dict[str, str] = {}
    for word in words or ():
        name, _, value = (part.strip() for part in word.partition("="))
        if not (name and value):
            raise KairoError(f"{option} {word}: expected a name and a value, as in {option} {example}")
        if name in values:
            raise KairoError(f"{option} {name} is given twice")
        values[name] = value
    return values


def parse_defines(words: Iterable[str] | None) -> dict[str, str]:
    return assignments("-D", words, "GAIN=2")


def unique(words: Iterable[str] | None) -> tuple[str, ...]:
    return tuple(sorted(set(words or ())))
