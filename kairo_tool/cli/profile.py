"""`kairo profile`"""

from dataclasses import replace

import click

from kairo_tool.cli import options
from kairo_tool.cli.call import only_scene, open_inputs, request_for, sound_rates
from kairo_tool.cli.report import Reporter
from kairo_tool.engine.load import load_scenes
from kairo_tool.verify.cases import cases
from kairo_tool.verify.given import given_cases
from kairo_tool.verify.profile import Profile, profile


@click.command()
@click.argument("subject", metavar="SCENE|FILE", shell_complete=options.scene_names)
@options.scene
@options.inputs
@options.params
@options.defines
@click.option("--duration", metavar="TIME", help="With -i, or for a generator: the length, such as 2s.")
@click.option(
    "--device", "devices", metavar="DEVICE", multiple=True, default=("cpu", "sim"),
    help="cpu, sim or cuda. Repeatable; by default cpu and sim.",
)  # fmt: skip
@options.directory
def command(
    subject: str,
    scene: str | None,
    inputs: dict[str, str],
    params: dict[str, str],
    defines: dict[str, str],
    duration: str | None,
    devices: tuple[str, ...],
) -> None:
    """Show what each kernel of one call costs: time, registers and spills, and the simulator's counters.

    Without -i, the inputs are random.
    """
    with open_inputs(inputs) as files:
        request = replace(request_for(subject, scene), defines=defines, input_rates=sound_rates(files))
        for device in dict.fromkeys(devices):
            chosen = only_scene(load_scenes(request, device, Reporter(), sanitize=device == "sim"), subject)
            case = given_cases(chosen, cases(chosen), files, params, duration)[-1]
            click.echo(f"{chosen.name} on {chosen.device}, with {case.label}")
            click.echo(_table(profile(chosen, case.arguments)))


def _table(kernels: Profile) -> str:
    """A column for each kernel, since there are few of them and many figures."""
    rows = [["kernel", *kernels]]
    for key in dict.fromkeys(key for figures in kernels.values() for key in figures):
        values = [figures.get(key, 0) for figures in kernels.values()]
        if key == "nanoseconds":
            rows.append(["microseconds", *(f"{value / 1000:,.1f}" for value in values)])
        else:
            rows.append([key, *(f"{value:,}" for value in values)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join(
        f"  {label:{widths[0]}}"
        + "".join(f"  {cell:>{width}}" for cell, width in zip(cells, widths[1:], strict=True))
        + "\n"
        for label, *cells in rows
    )
