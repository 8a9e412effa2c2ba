"""What one stage hands to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kairo_tool.diagnostics import Span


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
