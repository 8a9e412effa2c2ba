"""A stage that makes a scene of each `.eq` file: a preset as Equalizer APO and AutoEq write them.

Preamp: -6 dB
Filter 1: ON PK Fc 105 Hz Gain 5.5 dB Q 0.70
"""

import re
from pathlib import PurePath

from kairo_tool.api import Artifact, CompileError, Span, Stage, hookimpl

KAIRO_API = 1

NUMBER = r"(-?\d+(?:\.\d+)?)"
PREAMP = re.compile(rf"Preamp: {NUMBER} dB")
FILTER = re.compile(rf"Filter ?\d*: (ON|OFF) (PK|LSC|HSC) Fc {NUMBER} Hz Gain {NUMBER} dB Q {NUMBER}")
FUNCTIONS = {"PK": "peaking", "LSC": "low_shelf", "HSC": "high_shelf"}


class Presets(Stage):
    name = "presets"
    routes = {".eq": (".kairo",)}  # noqa: RUF012
    order = 5  # before the frontend

    def run(self, context, artifact, options):
        lines = enumerate(artifact.text.split("\n"), start=1)
        steps = [translated(" ".join(line.split()), Span(artifact.unit, number)) for number, line in lines]
        scene = PurePath(artifact.unit).stem
        # Each line stays where it was, so that later messages point at the right one.
        text = f'import "std/audio"; scene {scene} {{ in x: stream<f32>; out y = (x' + "\n".join(steps) + ")}"
        return [Artifact(".kairo", artifact.unit, text)]


def translated(line, place):
    if preamp := PREAMP.fullmatch(line):
        return f" |> amplify({preamp[1]}dB)"
    if found := FILTER.fullmatch(line):
        state, kind, freq, gain, q = found.groups()
        return f" |> {FUNCTIONS[kind]}({freq}Hz, {gain}dB, {q})" if state == "ON" else ""
    if line and not line.startswith("#"):
        raise CompileError.at(place, "expected a preamp, or a filter of the type PK, LSC or HSC")
    return ""


@hookimpl
def kairo_stages():
    return [Presets()]
