"""`kairo build`"""

import os
from dataclasses import replace
from pathlib import Path

import click

from kairo_tool.cli import options
from kairo_tool.cli.report import count, reporting
from kairo_tool.engine.build import build
from kairo_tool.engine.request import Request
from kairo_tool.project.layout import BUILD_FOLDER


@click.command()
@options.scenes
@options.targets
@options.defines
@options.out
@options.jobs
@click.option("--explain", is_flag=True, help="Say why each stage ran, and what each pass did.")
@options.message_format
@options.directory
def command(
    scenes: tuple[str, ...],
    targets: tuple[str, ...],
    defines: dict[str, str],
    out: Path | None,
    jobs: int | None,
    explain: bool,
    message_format: str,
) -> None:
    """Compile the project's scenes into a bundle."""
    with reporting(message_format, explain) as reporter:
        request = replace(Request.for_project(), scenes=scenes, targets=targets, defines=defines, jobs=jobs)
        folder = out or request.root / BUILD_FOLDER
        built = build(request, folder, reporter).built
        shown = os.path.relpath(folder) if out is None else str(out)
        for scene, target, files in built:
            reporter.built(scene, target, [f"{shown}/{file}" for file in files])
        what = count(len({scene for scene, _, _ in built}), "scene")
        if built:
            what += f" for {', '.join(sorted({target for _, target, _ in built}))}"
        if all(run.cached for run in reporter.runs):
            reporter.succeeded(f"Up to date: {what} in {shown}")
        else:
            reporter.succeeded(f"Built {what} in {shown} ({reporter.seconds:.1f} s)")
