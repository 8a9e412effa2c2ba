"""The content of `toolchain.toml`."""

import re
import tomllib
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from kairo_tool.diagnostics import CompileError, Span
from kairo_tool.project.layout import CONFIG_NAME
from kairo_tool.project.places import Places
from kairo_tool.project.validation import validate

Rate = Annotated[int, Field(gt=0, lt=2**31)]
Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]

_SYNTAX_HINTS = {
    "\u2018\u2019\u201c\u201d": "write plain quotes in place of the curly ones",
    "\N{NO-BREAK SPACE}": "the line holds a no-break space; write a plain one",
    "\\": "write / between the folders of a path",
}


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class ProjectTable(_Table):
    name: Text
    sources: Annotated[list[Text], Field(min_length=1)]
    edition: Literal[1] = 1
    sample_rate: Rate = 48000
    control_rate: Rate = 1000
    visual_rate: Rate = 60
    sim_rate: Rate = 100
    plugins: list[Text] = []

    @property
    def rates(self) -> dict[str, int]:
        return {
            "audio": self.sample_rate,
            "control": self.control_rate,
            "visual": self.visual_rate,
            "sim": self.sim_rate,
        }


class ToolsTable(_Table):
    llvm: Text = "pinned"


class StageTable(_Table):
    """Its other keys are the stage's options, which only the stage's own model can check."""

    model_config = ConfigDict(extra="allow")

    name: Text
    id: Text | None = None

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}


class _Document(_Table):
    project: ProjectTable
    tools: ToolsTable = ToolsTable()
    stage: list[StageTable] = []


@dataclass(frozen=True)
class Config:
    project: ProjectTable
    tools: ToolsTable
    stages: list[StageTable]
    places: Places

    @classmethod
    def parse(cls, text: str) -> "Config":
        places = Places(text)
        document = validate(_Document, _parse_toml(text), places)
        return cls(document.project, document.tools, document.stage, places)

    @classmethod
    def default(cls, name: str) -> "Config":
        """For a source that is in no project."""
        return cls(ProjectTable(name=name, sources=[name]), ToolsTable(), [], Places(""))


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise CompileError.at(Span(CONFIG_NAME), "lists or tables are nested too deeply") from None
    except ValueError as error:
        reason, _, where = str(error).partition(" (at ")
        lines = text.rstrip("\n").split("\n")
        numbers = [int(number) for number in re.findall(r"\d+", where)]
        line, column = numbers or (len(lines), len(lines[-1]) + 1)
        culprit = "".join(lines[line - 1 : line])
        hint = next((hint for marks, hint in _SYNTAX_HINTS.items() if set(marks) & set(culprit)), "")
        raise CompileError.at(Span(CONFIG_NAME, line, column), f"not valid TOML: {reason}", hint) from None
