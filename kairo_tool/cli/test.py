"""`kairo test`"""

import textwrap
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from kairo_tool.cli import options
from kairo_tool.cli.call import open_inputs, request_for, sound_rates
from kairo_tool.cli.report import Reporter, count
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.tools.storage import write_whole
from kairo_tool.verify.check import Verdict
from kairo_tool.verify.given import given_cases
from kairo_tool.verify.junit import junit_xml
from kairo_tool.verify.project import check_project

_MOST_FAILURES_SHOWN = 3


@click.command()
@click.argument("subjects", metavar="[SCENE]... | FILE", nargs=-1, shell_complete=options.scene_names)
@click.option(
    "--device", "devices", metavar="DEVICE", multiple=True, default=("cpu", "sim"),
    shell_complete=options.device_names, help="Repeatable; by default cpu and sim.",
)  # fmt: skip
@options.inputs
@options.params
@options.defines
@click.option("--duration", metavar="TIME", help="With -i, or for a generator: the length, such as 2s.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the random inputs.")
@click.option("--junit", type=options.PATH, metavar="FILE", help="Also write the results as JUnit XML.")
@options.directory
def command(
    subjects: tuple[str, ...],
    devices: tuple[str, ...],
    inputs: dict[str, str],
    params: dict[str, str],
    defines: dict[str, str],
    duration: str | None,
    seed: int,
    junit: Path | None,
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
    with open_inputs(inputs) as files:
        request = replace(request, defines=defines, input_rates=sound_rates(files))
        choose = partial(given_cases, files=files, params=params, duration=duration)
        for verdict in check_project(request, devices, Reporter(), seed, choose):
            _show(verdict)
            verdicts.append(verdict)
    if junit:
        write_whole(junit, junit_xml(verdicts))
    failed = sum(bool(verdict.failures) for verdict in verdicts)
    click.echo(f"{len(verdicts) - failed} passed, {failed} failed")
    if failed:
        raise KairoError(f"{count(failed, 'check')} failed")


def _show(verdict: Verdict) -> None:
    if verdict.failures:
        click.echo(f"FAIL {verdict.scene} on {verdict.device}")
        for failure in verdict.failures[:_MOST_FAILURES_SHOWN]:
            click.echo(textwrap.indent(failure, "     "))
    else:
        error, where = verdict.worst
        click.echo(f"ok   {verdict.scene} on {verdict.device}: worst error {error:.1e} in {where}")
        for refusal in verdict.refusals:
            click.echo(f"     skipped {refusal}")
