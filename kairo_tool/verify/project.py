"""Builds scenes for several devices, and checks each."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.runtime import Scene
from kairo_tool.verify.cases import Case
from kairo_tool.verify.check import Verdict, check_scene, seeded_cases
from kairo_tool.verify.definitions import read_definitions
from kairo_tool.verify.gradients import check_gradients


def check_project(
    request: Request,
    devices: Sequence[str],
    listener: Listener | None = None,
    seed: int = 0,
    choose: Callable[[Scene, Iterable[Case]], Iterable[Case]] = lambda _, seeded: seeded,
) -> Iterator[Verdict]:
    bundles = [
        load_scenes(request, device, None if position else listener, sanitize=device == "sim")
        for position, device in enumerate(dict.fromkeys(devices))
    ]
    if not bundles[0].scenes:
        raise KairoError("there is no scene to test")
    definitions = read_definitions(request)
    for name in bundles[0].scenes:
        scene, definition = bundles[0][name], definitions[name]
        cases = choose(scene, seeded_cases(definition, scene, seed))
        if request.gradients and not scene.has_gradients:
            continue
        check = check_gradients if request.gradients else check_scene
        yield from check(definition, [bundle[name] for bundle in bundles], cases)
