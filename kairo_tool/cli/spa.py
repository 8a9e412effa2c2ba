"""`kairo spa`"""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from typer import Option

from kairo_tool.cli import options, spa_tables
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.call import open_inputs, request_for
from kairo_tool.cli.report import Reporter
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.driver import run_until
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace
from kairo_tool.errors import KairoError, suggest
from kairo_tool.media.observe import observed_promises
from kairo_tool.media.outputs import check_destinations, save_picture
from kairo_tool.runtime.signature import Port


@builds
def command(
    context: typer.Context,
    subject: Annotated[str | None, options.argument("SCENE|FILE", autocompletion=options.scene_names)] = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON, with whole masks.")] = False,
    full: Annotated[
        bool, Option("--full", help="Print every op on tensors with its masks, and not only products.")
    ] = False,
    plot: Annotated[Path | None, options.path_option("--plot", "FILE.png", "Draw the masks.")] = None,
    observe: Annotated[
        bool, Option("--observe", help="Print the promises that the arrays given with -i would keep.")
    ] = False,
    inputs: options.Inputs = (),
    scene: options.Scene = None,
    *,
    flags: Flags,
) -> None:
    """Show where tensors are proven zero, and the work that this saves. By default, for the whole project."""
    if observe != bool(inputs):
        context.fail("--observe and -i go together, as in: kairo spa --observe -i x=data.npy")
    if plot and observe:
        context.fail("--plot draws what is proven, so it does not go with --observe")
    if plot and plot.suffix.lower() != ".png":
        raise KairoError(f"cannot write {plot}: its name must end in .png")
    check_destinations([plot] if plot else [])
    functions = {}
    if subject or not observe:
        request = (
            request_for(subject, scene)
            if subject
            else replace(Request.for_project(), scenes=(scene,) if scene else ())
        )
        request = replace(request, **flags)
        artifacts = run_until(Workspace(request, Reporter()), "spa")
        functions = {artifact.unit: _located(artifact) for artifact in artifacts}
    if observe:
        _observe(options.parse_inputs(inputs), functions if subject else None, as_json)
        return
    if plot:
        from kairo_tool.media.mask_plots import draw_masks  # matplotlib is slow to import

        save_picture(draw_masks(functions), plot)
    if as_json:
        typer.echo(json.dumps({"functions": functions}))
    else:
        typer.echo(
            "\n\n".join(
                (spa_tables.full if full else spa_tables.summary)(name, report)
                for name, report in functions.items()
            )
        )


def _located(artifact: Artifact) -> dict[str, Any]:
    """The stage's report, with a line of the source for each op."""
    report = artifact.info["sparsity"]
    operations = [dict(operation) for operation in report["operations"]]
    for operation in operations:
        number = operation.pop("id")
        span = artifact.spans[number] if number else None
        operation |= {"line": span and span.line, "rounds": span.rounds if span else ""}
        operation["file"] = span and span.file
    return {**report, "operations": operations}


def _observe(paths: Mapping[str, str], functions: Mapping[str, Any] | None, as_json: bool) -> None:
    """Without a source, an array's last two axes are taken as the tensor's."""
    declared = {entry["name"]: entry for report in (functions or {}).values() for entry in report["inputs"]}
    found = {}
    with open_inputs(paths) as files:
        for name, file in files.items():
            if functions is not None and name not in declared:
                raise KairoError(f"-i {name}: there is no tensor input '{name}'; {suggest(name, declared)}")
            entry = declared.get(name, {"shape": [None], "components": None, "type": "tensor"})
            port = Port(
                "tensor", np.dtype(complex), tuple(entry["shape"]), entry["components"], None, entry["type"]
            )
            file.check(name, port)
            array = file.whole(port)
            flags = (array != 0).any(axis=-1) if port.components else array != 0
            found[name] = observed_promises(
                flags, len(port.shape) if name in declared else min(flags.ndim, 2)
            )
    if as_json:
        typer.echo(json.dumps({"observed": found}))
        return
    for name, promises in found.items():
        attributes = ", ".join(f"{key}={json.dumps(value)}" for key, value in promises.items())
        head = f"in {name}: {declared[name]['type']}" if name in declared else f"{name}: "
        typer.echo(f"{head}({attributes})" if promises else f"# {name} has no pattern of zeros to promise")
