"""`kairo profile`"""

import textwrap
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import typer
from typer import Option

from kairo_tool.cli import options
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.call import ChannelsOption, only_scene, open_inputs, request_for, sound_rates
from kairo_tool.cli.report import Reporter
from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.messages import Message
from kairo_tool.errors import KairoError
from kairo_tool.runtime import Scene
from kairo_tool.verify.cases import Case, cases
from kairo_tool.verify.gpus import GPUS, Gpu, GpuName
from kairo_tool.verify.profile import Profile, profile
from kairo_tool.verify.user_cases import user_cases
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
    gpu: Annotated[
        GpuName, Option("--gpu", case_sensitive=False, help="For which the simulator's figures are judged.")
    ] = GpuName.H100,
    *,
    flags: Flags,
) -> None:
    """Show each kernel of one call: its source lines, time, registers, spills and the simulator's counters.

    Without -i, the inputs are random.
    """
    values = options.parse_params(params)
    with open_inputs(options.parse_inputs(inputs), channels) as files:
        request = replace(request_for(subject, scene), input_rates=sound_rates(files), **flags)
        for device in dict.fromkeys(devices):
            reporter = _Remarks()
            chosen = only_scene(load_scenes(request, device, reporter, sanitize=device == "sim"), subject)
            case = user_cases(chosen, cases(chosen), files, values, duration)[-1]
            case, kernels = _first_taken(chosen, case)
            typer.echo(f"{chosen.name} on {chosen.device}, with {case.label}")
            model = GPUS[gpu] if chosen.device == "sim" else None
            typer.echo(_table(kernels, model))
            if model:
                typer.echo(f"  For {model.title}. A time is a lower bound, not a measurement.\n")
            typer.echo(reporter.on(chosen.name, kernels))


class _Remarks(Reporter):
    """Keeps what the compiler says of each kernel: its lines, and why it stands alone."""

    def __init__(self) -> None:
        super().__init__()
        self._remarks: list[tuple[str, list[str], str]] = []

    def remark(self, message: Message) -> None:
        if message.diagnostic.lines:
            _label, scene, names, text = message.rendered.split(": ", 3)
            self._remarks.append((scene.split()[0], names.split(", "), text))

    def on(self, scene: str, kernels: Profile) -> str:
        own = ((names, text) for owner, names, text in self._remarks if owner == scene)
        launched = (([name for name in names if name in kernels], text) for names, text in own)
        return "".join(
            textwrap.indent(f"{', '.join(names)}: {text}\n", "  ") for names, text in launched if names
        )


def _first_taken(scene: Scene, case: Case) -> tuple[Case, Profile]:
    """The scene may refuse seeded values, such as an index beyond its table."""
    try:
        return case, profile(scene, case.arguments)
    except KairoError:
        for other in variations(scene, case):
            with suppress(KairoError):
                return other, profile(scene, other.arguments)
        raise


def _table(kernels: Profile, gpu: Gpu | None) -> str:
    """A column for each kernel, since there are few of them and many figures."""
    rows = [["kernel", *kernels]]
    for key in dict.fromkeys(key for figures in kernels.values() for key in figures):
        values = [figures.get(key, 0) for figures in kernels.values()]
        if key == "nanoseconds":
            rows.append(["microseconds", *(f"{value / 1000:,.1f}" for value in values)])
        else:
            rows.append([key, *(f"{value:,}" for value in values)])
    if gpu:
        rows += _judged(kernels, gpu)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join(
        f"  {label:{widths[0]}}"
        + "".join(f"  {cell:>{width}}" for cell, width in zip(cells, widths[1:], strict=True))
        + "\n"
        for label, *cells in rows
    )


def _judged(kernels: Profile, gpu: Gpu) -> list[list[str]]:
    filled = [gpu.occupancy(each["block"], each["registers"], each["shared"]) for each in kernels.values()]
    times = list(map(gpu.least_time, kernels.values()))
    return [
        ["occupancy", *(f"{share:.0%}" for share, _ in filled)],
        ["  limited by", *(limit for _, limit in filled)],
        ["least microseconds", *(f"{time / 1000:,.2f}" for time, _ in times)],
        ["  bound by", *(unit for _, unit in times)],
    ]
