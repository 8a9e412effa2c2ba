"""`kairo profile`"""

from contextlib import suppress
from dataclasses import replace

import typer

from kairo_tool.cli import options
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.call import ChannelsOption, only_scene, open_inputs, request_for, sound_rates
from kairo_tool.cli.report import Reporter
from kairo_tool.engine.load import load_scenes
from kairo_tool.errors import KairoError
from kairo_tool.runtime import Scene
from kairo_tool.verify.cases import Case, cases
from kairo_tool.verify.given import given_cases
from kairo_tool.verify.profile import Profile, profile
from kairo_tool.verify.variations import variations


@builds
def command(
    subject: options.Subject,
    scene: options.Scene = None,
    inputs: options.Inputs = (),
    params: options.Params = (),
    duration: options.Duration = None,
    channels: ChannelsOption = None,
    devices: options.Devices = ("cpu", "sim"),
    *,
    flags: Flags,
) -> None:
    """Show what each kernel of one call costs: time, registers and spills, and the simulator's counters.

    Without -i, the inputs are random.
    """
    values = options.parse_params(params)
    with open_inputs(options.parse_inputs(inputs), channels) as files:
        request = replace(request_for(subject, scene), input_rates=sound_rates(files), **flags)
        for device in dict.fromkeys(devices):
            chosen = only_scene(load_scenes(request, device, Reporter(), sanitize=device == "sim"), subject)
            case = given_cases(chosen, cases(chosen), files, values, duration)[-1]
            case, kernels = _first_taken(chosen, case)
            typer.echo(f"{chosen.name} on {chosen.device}, with {case.label}")
            typer.echo(_table(kernels))


def _first_taken(scene: Scene, case: Case) -> tuple[Case, Profile]:
    """The scene may refuse seeded values, such as an index beyond its table."""
    try:
        return case, profile(scene, case.arguments)
    except KairoError:
        for other in variations(scene, case):
            with suppress(KairoError):
                return other, profile(scene, other.arguments)
        raise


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
