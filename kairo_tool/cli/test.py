"""`kairo test`"""

import textwrap
from dataclasses import replace
from pathlib import Path

import click

from kairo_tool.cli import options
from kairo_tool.cli.call import open_inputs, request_for, sound_rates
from kairo_tool.cli.report import Reporter, count
from kairo_tool.engine.load import inspect_scenes, load_scenes
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.ir.mlir.reader import read_scenes
from kairo_tool.tools.storage import write_whole
from kairo_tool.verify.check import Verdict, check_scene, seeded_cases
from kairo_tool.verify.given import given_cases
from kairo_tool.verify.junit import junit_xml

_MOST_FAILURES_SHOWN = 3


@click.command()
@click.argument("subjects", metavar="[SCENE]... | FILE", nargs=-1)
@click.option(
    "--device", "devices", metavar="DEVICE", multiple=True, default=("cpu", "sim"),
    help="cpu, sim or cuda. Repeatable; by default cpu and sim.",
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
        first, *others = dict.fromkeys(devices)
        inspection = inspect_scenes(request, "dialect", first, Reporter(), sanitize=first == "sim")
        bundles = [
            inspection.bundle,
            *(load_scenes(request, device, sanitize=device == "sim") for device in others),
        ]
        if not inspection.bundle.scenes:
            raise KairoError("there is no scene to test")
        for name in inspection.bundle.scenes:
            scene = inspection.bundle[name]
            artifact = inspection.artifacts[name]
            (definition,) = read_scenes(artifact.text, inspection.ops, inspection.rates, blobs=artifact.files)
            chosen = given_cases(scene, seeded_cases(definition, scene, seed), files, params, duration)
            for verdict in check_scene(definition, [bundle[name] for bundle in bundles], chosen):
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
