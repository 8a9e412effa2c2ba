"""`kairo init`"""

import shlex
from pathlib import Path

import click

from kairo_tool.cli import options
from kairo_tool.cli.report import tell
from kairo_tool.project.scaffold import create_plugin, create_project


@click.command()
@click.argument("folder", metavar="[DIR]", type=options.PATH, default=".")
@click.option("--plugin", is_flag=True, help="Start a plugin's package instead.")
@options.directory
def command(folder: Path, plugin: bool) -> None:
    """Start a small project. Overwrites nothing."""
    for path in (create_plugin if plugin else create_project)(folder):
        tell(f"Wrote {path}")
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    first = (
        "pip install -e . && pytest" if plugin else "kairo run SimpleSynth --duration 1s -o mono=synth.wav"
    )
    tell(f"Try: {enter}{first}")
