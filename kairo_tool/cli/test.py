"""`kairo test`"""

import textwrap
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kairo_tool.cli import options
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.call import ChannelsOption, open_inputs, request_for, sound_rates
from kairo_tool.cli.report import Reporter, count
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.media.files import writing
from kairo_tool.tools.storage import write_whole
from kairo_tool.verify.check import Verdict
from kairo_tool.verify.first_steps import verdicts_on
from kairo_tool.verify.junit import junit_xml
from kairo_tool.verify.modules import NO_REFERENCE, build_modules
from kairo_tool.verify.user_cases import user_cases

_MOST_FAILURES_SHOWN = 3


@builds
def command(
    subjects: Annotated[
        options.Words, options.argument("SCENE|FILE", autocompletion=options.scene_names)
    ] = (),
    devices: options.Devices = ("cpu", "sim"),
    inputs: options.Inputs = (),
    params: options.Params = (),
    duration: options.Duration = None,
    channels: ChannelsOption = None,
    seed: Annotated[int, Option("--seed", min=0, metavar="N", help="Of the random inputs.")] = 0,
    gradients: Annotated[
        bool, Option("--gradients", help="Test each scene's vjp, against differences.")
    ] = False,
    junit: Annotated[
        Path | None, options.path_option("--junit", "FILE", "Also write the results as JUnit XML.")
    ] = None,
    *,
    flags: Flags,
) -> None:
    """Run scenes against the float64 reference, on seeded inputs of awkward sizes.

    Streams run both in one call and in blocks. On sim, every check is on.
    """
    request = (
        request_for(subjects[0], None)
        if len(subjects) == 1
        else replace(Request.for_project(), scenes=subjects)
    )
    verdicts: list[Verdict] = []
    with open_inputs(options.parse_inputs(inputs), channels) as files:
        request = replace(request, input_rates=sound_rates(files), gradients=gradients, **flags)
        modules, request = build_modules(request, Reporter())
        for name in modules:
            typer.echo(f"skip {name}: it builds, but {NO_REFERENCE}")
        choose = partial(user_cases, files=files, params=options.parse_params(params), duration=duration)
        for verdict in verdicts_on(request, devices, Reporter(), seed, choose):
            _show(verdict)
            verdicts.append(verdict)
    if junit:
        with writing(junit):
            write_whole(junit, junit_xml(verdicts, modules))
    failed = sum(bool(verdict.failures) for verdict in verdicts)
    typer.echo(
        f"{len(verdicts) - failed} passed, {failed} failed" + f", {len(modules)} skipped" * bool(modules)
    )
    if failed:
        raise KairoError(f"{count(failed, 'check')} failed")


def _show(verdict: Verdict) -> None:
    if verdict.failures:
        typer.echo(f"FAIL {verdict.scene} on {verdict.device}")
        for failure in verdict.failures[:_MOST_FAILURES_SHOWN]:
            typer.echo(textwrap.indent(failure, "     "))
    else:
        error, where = verdict.worst
        typer.echo(f"ok   {verdict.scene} on {verdict.device}: worst error {error:.1e} in {where}")
        for refusal in verdict.refusals:
            typer.echo(f"     skipped {refusal}")
