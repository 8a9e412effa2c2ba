"""What one stage hands to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kairo_tool.diagnostics import Span

_OF_THE_VJP = "vjp:"


@dataclass(frozen=True)
class Artifact:
    """One unit's state between two stages.

    A source file enters the pipeline as an artifact whose kind is its suffix (".kairo"), whose
    unit is its path within the project, and whose text is its decoded content.
    """

    kind: str
    unit: str
    """The scene's name."""
    text: str
    """The IR, as `kairo opt` prints it."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Data that travels beside the IR. In a target's artifact: the bundle's files, by path."""
    info: Mapping[str, Any] = field(default_factory=dict)
    """JSON data. In a target's artifact: "signature" and "target", which go into the manifest."""
    spans: tuple[Span, ...] = ()
    """The source of each op id, the scene itself first. It is not hashed, so moving a line
    rebuilds nothing, and the engine carries it forward from the stage that set it."""

    def with_vjp(self, vjp: "Artifact") -> "Artifact":
        """Both in one, for a stage that `takes_vjp`."""
        files = {**self.files, **{_OF_THE_VJP + path: data for path, data in vjp.files.items()}}
        return replace(self, files=files, info={**self.info, _OF_THE_VJP: [vjp.unit, vjp.text, vjp.info]})

    def scenes(self) -> list["Artifact"]:
        """The reverse: the scene's own, and then that of its vjp if it has one."""
        if _OF_THE_VJP not in self.info:
            return [self]
        unit, text, info = self.info[_OF_THE_VJP]
        own = {path: data for path, data in self.files.items() if not path.startswith(_OF_THE_VJP)}
        others = {path.removeprefix(_OF_THE_VJP): self.files[path] for path in self.files if path not in own}
        return [replace(self, files=own), Artifact(self.kind, unit, text, others, info)]
