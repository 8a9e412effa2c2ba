"""Cases from the command line's files and params."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.media.call import Call
from kairo_tool.media.files import InputFile
from kairo_tool.media.values import find_param, parse_param
from kairo_tool.runtime import Scene
from kairo_tool.verify.cases import Case


def user_cases(
    scene: Scene,
    seeded: Iterable[Case],
    files: Mapping[str, InputFile],
    params: Mapping[str, str],
    duration: str | None,
) -> list[Case]:
    """Files or a duration make the one case. Params alone take their place in the seeded ones."""
    if files or duration:
        keywords = Call.bind(scene, files, params, duration).keywords()
        return [Case("the given inputs", keywords, frozenset(keywords))]
    values = {}
    for name, text in params.items():
        try:
            values[name] = parse_param(text, find_param(name, scene.params))
        except KairoError as error:
            raise KairoError(f"-p {name}={text}: {error}") from None
    label = "".join(f", -p {name}={text}" for name, text in params.items())
    return [_with_params(replace(case, label=case.label + label), values) for case in seeded]


def _with_params(case: Case, values: Mapping[str, Any]) -> Case:
    """A batch of values gets an axis of its own, before those of the case."""
    arguments = dict(case.arguments)
    for name, value in values.items():
        arguments[name] = np.reshape(value, (-1, *[1] * len(case.batch))) if np.ndim(value) else value
    if "events" in arguments:
        arguments["events"] = [event for event in arguments["events"] if event[1] not in values]
    return replace(case, arguments=arguments, given=frozenset(values))
