"""`kairo run`"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kairo_tool.cli import options
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.call import ChannelsOption, only_scene, open_inputs, request_for, sound_rates
from kairo_tool.cli.report import Reporter, tell
from kairo_tool.engine.load import load_scenes
from kairo_tool.media.call import Call
from kairo_tool.media.events import read_events
from kairo_tool.media.outputs import Png, check_destinations, open_outputs
from kairo_tool.media.render import render


@builds
def command(
    subject: options.Subject,
    scene: options.Scene = None,
    inputs: options.Inputs = (),
    params: options.Params = (),
    outputs: Annotated[
        options.Words,
        Option("-o", "--output", metavar="NAME=FILE", help="Write an output as WAV, FLAC, NPY, PNG or GIF."),
    ] = (),
    duration: Annotated[
        str | None,
        Option(
            "--duration",
            metavar="TIME",
            help="The length, such as 2s. Input streams are cut or padded to it.",
        ),
    ] = None,
    tail: Annotated[
        str | None,
        Option("--tail", metavar="TIME", help="Silence to add to the input, so that echoes can die away."),
    ] = None,
    events: Annotated[
        Path | None, options.path_option("--events", "FILE", "Changes of params, as CSV or JSON.")
    ] = None,
    channels: ChannelsOption = None,
    png: Annotated[
        Png | None,
        Option("--png", help="What a PNG output holds. By default pixels if a picture is read, else a plot."),
    ] = None,
    device: options.Device = "auto",
    *,
    flags: Flags,
) -> None:
    """Build a scene in the cache and run it on files.

    Outputs that are not written to a file are summed up on standard output.
    """
    values = options.parse_params(params)
    request = request_for(subject, scene)
    destinations = [
        (name, Path(path).expanduser()) for name, path in options.pairs("-o", outputs, "y=out.wav")
    ]
    check_destinations([path for _, path in destinations])
    with ExitStack() as stack:
        files = stack.enter_context(open_inputs(options.parse_inputs(inputs), channels))
        request = replace(request, input_rates=sound_rates(files), **flags)
        chosen = only_scene(load_scenes(request, device, Reporter()), subject)
        call = Call.bind(chosen, files, values, duration, tail)
        if events:
            call = call.with_events(read_events(events, chosen.params, chosen.sample_rate))
        sinks = stack.enter_context(
            open_outputs(
                chosen.outputs, destinations, call.estimated_seconds, list(files.values()), channels, png
            )
        )
        with _progress_bar(subject) as show_progress:
            render(call, sinks, show_progress)
        summaries = [(sink.path, sink.finish()) for sink in sinks]
    for path, summary in summaries:
        if path:
            tell(f"Wrote {path}: {summary}")
        else:
            typer.echo(summary)


@contextmanager
def _progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """It pulses until it is told a fraction."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    # These are slow to import, and a script that runs many files needs none of them.
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(escape(label), total=None)
        yield lambda fraction: progress.update(task, completed=fraction, total=1)
