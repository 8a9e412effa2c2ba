"""What the commands that run a scene share: which scene, on which files."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.media.arrays import Channels
from kairo_tool.media.files import InputFile
from kairo_tool.media.inputs import open_input
from kairo_tool.runtime import Bundle, Scene

ChannelsOption = Annotated[
    Channels | None,
    Option("--channels", help="Where NPY files of streams and fields have their last batch axis."),
]


def request_for(subject: str, scene: str | None) -> Request:
    """`subject` is a source file if it has a suffix or a folder, and else one of the project's scenes."""
    if "." in subject or "/" in subject:
        return replace(Request.for_file(Path(subject)), scenes=(scene,) if scene else ())
    if scene:
        raise KairoError(f"--scene picks a scene of a file, but '{subject}' is a scene's name already")
    return replace(Request.for_project(), scenes=(subject,))


def only_scene(bundle: Bundle, subject: str) -> Scene:
    scene: Scene = bundle[only_name(bundle, subject)]
    return scene


def only_name(bundle: Bundle, subject: str) -> str:
    names = bundle.scenes
    if bundle and not names:
        raise KairoError(
            f"{subject} is a module of kernels, not a scene; launch them from Python, with runtime.load"
        )
    if not names:
        raise KairoError(f"{subject} holds no scene")
    if len(names) > 1:
        raise KairoError(f"{subject} holds the scenes {', '.join(names)}; pick one with --scene")
    return names[0]


@contextmanager
def open_inputs(paths: Mapping[str, str], channels: Channels | None = None) -> Iterator[dict[str, InputFile]]:
    # A shell leaves the tilde of x=~/a.wav alone unless it takes the word for an assignment.
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(closing(open_input(Path(path).expanduser(), channels)))
            for name, path in paths.items()
        }


def sound_rates(files: Mapping[str, InputFile]) -> dict[str, int]:
    """For `Request.input_rates`."""
    return {name: file.sample_rate for name, file in files.items() if file.sample_rate}
