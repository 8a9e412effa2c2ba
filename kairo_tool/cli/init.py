"""`kairo init`"""

import shlex
from pathlib import Path

import click

from kairo_tool.cli import options
from kairo_tool.cli.report import tell
from kairo_tool.project.scaffold import create_project


@click.command()
@click.argument("folder", metavar="[DIR]", type=options.PATH, default=".")
@options.directory
def command(folder: Path) -> None:
    """Start a small project. Overwrites nothing."""
    for path in create_project(folder):
        tell(f"Wrote {path}")
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    tell(f"Try: {enter}kairo run SimpleSynth --duration 1s -o mono=synth.wav")
