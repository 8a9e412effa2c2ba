"""`kairo build`"""

import os
from dataclasses import replace
from pathlib import Path

import click

from kairo_tool.cli import options
from kairo_tool.cli.report import count, reporting
from kairo_tool.engine.build import build
from kairo_tool.engine.depfile import check_target, write_depfile
from kairo_tool.engine.request import Request
from kairo_tool.project.layout import BUILD_FOLDER
from kairo_tool.project.lock import Lock


@click.command()
@options.scenes
@options.targets
@options.defines
@options.out
@options.jobs
@click.option("--explain", is_flag=True, help="Say why each stage ran, and what each pass did.")
@click.option("--keep-ir", is_flag=True, help="Leave the IR after each stage in the bundle's ir/.")
@click.option("--depfile", type=options.PATH, metavar="FILE", help="Write what was read, for Make or Ninja.")
@click.option("--locked", is_flag=True, help="Fail unless the tools and plugins are those of toolchain.lock.")
@click.option("--offline", is_flag=True, help="Download nothing.")
@options.message_format
@options.directory
def command(
    scenes: tuple[str, ...],
    targets: tuple[str, ...],
    defines: dict[str, str],
    out: Path | None,
    jobs: int | None,
    explain: bool,
    keep_ir: bool,
    depfile: Path | None,
    locked: bool,
    offline: bool,
    message_format: str,
) -> None:
    """Compile the project's scenes into a bundle."""
    with reporting(message_format, explain) as reporter:
        request = replace(Request.for_project(), scenes=scenes, targets=targets, defines=defines, jobs=jobs)
        folder = out or request.root / BUILD_FOLDER
        shown = os.path.relpath(folder) if out is None else str(out)
        if depfile:
            check_target(f"{shown}/manifest.json")
        lock = Lock(request.root, is_binding=locked, is_partial=bool(scenes or targets))
        receipt = build(replace(request, keeps_ir=keep_ir, is_offline=offline), folder, reporter, lock)
        lock.update(receipt.versions)
        if depfile:
            write_depfile(depfile, f"{shown}/manifest.json", request.root, receipt)
        built = receipt.built
        for scene, target, files in built:
            reporter.built(scene, target, [f"{shown}/{file}" for file in files])
        what = count(len({scene for scene, _, _ in built}), "scene")
        if built:
            what += f" for {', '.join(sorted({target for _, target, _ in built}))}"
        if all(run.cached for run in reporter.runs):
            reporter.succeeded(f"Up to date: {what} in {shown}")
        else:
            reporter.succeeded(f"Built {what} in {shown} ({reporter.seconds:.1f} s)")
