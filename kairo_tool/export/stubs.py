"""The types of a wheel's scenes, for editors and type checkers."""

from collections.abc import Iterator, Mapping
from typing import Any

from kairo_tool.runtime.signature import Signature

_HEAD = """\
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NotRequired, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._kairo import interop as interop
from ._kairo import runtime
from ._kairo.errors import KairoError as KairoError

_Input = ArrayLike | runtime.DeviceArray

def load(device: str = "auto", sanitize: bool = False) -> Bundle: ...
"""
_SCENE = """
class {name}_Stream(runtime.Stream):
    def process(self, **given: Unpack[{name}_Block]) -> {name}_Outputs: ...  # type: ignore[override]

class {name}_Scene(runtime.Scene):
    def __call__(self, **given: Unpack[{name}_Call]) -> {name}_Outputs: ...  # type: ignore[override]
    def open(self, **given: Unpack[{name}_Opening]) -> {name}_Stream: ...  # type: ignore[override]
"""
_CONTROLS = {"events": "Iterable[Any] | None", "out": "Mapping[str, Any]", "options": "Mapping[str, Any]"}


def stub(entries: Mapping[str, Mapping[str, Any]]) -> str:
    """`entries` are the manifest's."""
    signatures = {name: each["signature"] for name, each in sorted(entries.items())}
    scenes = {name: Signature.from_json(x) for name, x in signatures.items() if x and not x["is_vjp"]}
    lines = [_HEAD, *(line for name, signature in scenes.items() for line in _scene(name, signature))]
    lines.append("class Bundle(runtime.Bundle):")
    for name in scenes:
        lines.append(
            f"    @overload\n    def __getitem__(self, name: Literal[{name!r}]) -> {name}_Scene: ..."
        )
    lines += ["    @overload"] * bool(scenes) + ["    def __getitem__(self, name: str) -> Any: ...\n"]
    return "\n".join(lines)


def _scene(name: str, signature: Signature) -> Iterator[str]:
    streams = dict.fromkeys(signature.stream_inputs, "_Input")
    streams |= {"samples": "int"} if signature.generates else {}
    lasting = dict.fromkeys(signature.lasting_inputs, "_Input")
    params = {key: "int" if param.dtype.kind == "i" else "_Input" for key, param in signature.params.items()}
    needed = {key: params[key] for key, param in signature.params.items() if param.default is None}
    outputs = {key: f"NDArray[np.{port.dtype.name}]" for key, port in signature.outputs.items()}
    yield _dictionary(f"{name}_Call", streams | lasting | needed, params | _CONTROLS)
    yield _dictionary(f"{name}_Opening", {}, lasting | params | {"options": _CONTROLS["options"]})
    yield _dictionary(f"{name}_Block", streams, lasting | params | _CONTROLS)
    yield _dictionary(f"{name}_Outputs", outputs, {})
    yield _SCENE.format(name=name)


def _dictionary(name: str, required: Mapping[str, str], optional: Mapping[str, str]) -> str:
    """In the form that takes any key, such as `lambda`."""
    types = {**required, **{key: f"NotRequired[{x}]" for key, x in optional.items() if key not in required}}
    entries = "".join(f"    {key!r}: {type_},\n" for key, type_ in types.items())
    return f"{name} = TypedDict({name!r}, {{\n{entries}}})"
