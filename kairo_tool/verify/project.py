"""Builds scenes for several devices, and checks each."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from kairo_tool.engine.load import inspect_scenes, load_scenes
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.ir.mlir.reader import read_scenes
from kairo_tool.runtime import Scene
from kairo_tool.verify.cases import Case
from kairo_tool.verify.check import Verdict, check_scene, seeded_cases


def check_project(
    request: Request,
    devices: Sequence[str],
    listener: Listener | None = None,
    seed: int = 0,
    choose: Callable[[Scene, Iterable[Case]], Iterable[Case]] = lambda _, seeded: seeded,
) -> Iterator[Verdict]:
    first, *others = dict.fromkeys(devices)
    inspection = inspect_scenes(request, "dialect", first, listener, sanitize=first == "sim")
    bundles = [inspection.bundle, *(load_scenes(request, name, sanitize=name == "sim") for name in others)]
    if not inspection.bundle.scenes:
        raise KairoError("there is no scene to test")
    for name in inspection.bundle.scenes:
        scene, artifact = inspection.bundle[name], inspection.artifacts[name]
        (definition,) = read_scenes(artifact.text, inspection.ops, inspection.rates, blobs=artifact.files)
        cases = choose(scene, seeded_cases(definition, scene, seed))
        yield from check_scene(definition, [bundle[name] for bundle in bundles], cases)
