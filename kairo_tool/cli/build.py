"""`kairo build`"""

import os
from dataclasses import replace

from kairo_tool.cli import options
from kairo_tool.cli.report import count, reporting
from kairo_tool.engine.build import build as bring_up_to_date
from kairo_tool.engine.request import Request
from kairo_tool.project.layout import BUILD_FOLDER


def build(
    scenes: options.Scenes = None,
    targets: options.Targets = None,
    defines: options.Defines = None,
    out: options.Out = None,
    jobs: options.Jobs = None,
    message_format: options.Format = options.MessageFormat.HUMAN,
    _directory: options.Directory = None,
) -> None:
    """Compile the project's scenes into a bundle."""
    with reporting(message_format) as reporter:
        request = replace(
            Request.for_project(),
            scenes=options.unique(scenes),
            targets=options.unique(targets),
            defines=options.parse_defines(defines),
            jobs=jobs,
        )
        folder = out or request.root / BUILD_FOLDER
        built = bring_up_to_date(request, folder, reporter).built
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
