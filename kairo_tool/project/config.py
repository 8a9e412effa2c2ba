"""The content of `toolchain.toml`."""

import re
import tomllib
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from kairo_tool.diagnostics import CompileError, Span
from kairo_tool.project.layout import CONFIG_NAME
from kairo_tool.project.places import Places
from kairo_tool.project.validation import Layer, validate

Rate = Annotated[int, Field(gt=0, lt=2**31)]
Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
OptionsByStage = dict[str, dict[str, Any]]

_SYNTAX_HINTS = {
    "\u2018\u2019\u201c\u201d": "write plain quotes in place of the curly ones",
    "\N{NO-BREAK SPACE}": "the line holds a no-break space; write a plain one",
    "\\": "write / between the folders of a path",
}


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class ProjectTable(_Table):
    name: Text
    sources: list[Text]
    version: Text = "0.1.0"
    edition: Literal[1] = 1
    sample_rate: Rate = 48000
    control_rate: Rate = 1000
    visual_rate: Rate = 60
    sim_rate: Rate = 100
    plugins: list[Text] = []
    gradients: list[Text] = []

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


class _WithOptions(_Table):
    """Its other keys are a stage's options, which only the stage's own model can check."""

    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}


class StageTable(_WithOptions):
    name: Text
    id: Text | None = None


class ModuleTable(_WithOptions):
    sources: Annotated[list[Text], Field(min_length=1)]


class _Document(_Table):
    project: ProjectTable
    tools: ToolsTable = ToolsTable()
    stage: list[StageTable] = []
    options: OptionsByStage = {}
    module: dict[str, ModuleTable] = {}
    profile: dict[str, OptionsByStage] = {}


@dataclass(frozen=True)
class Config:
    project: ProjectTable
    tools: ToolsTable
    stages: list[StageTable]
    options: OptionsByStage
    modules: dict[str, ModuleTable]
    profiles: dict[str, OptionsByStage]
    places: Places

    @classmethod
    def parse(cls, text: str) -> "Config":
        places = Places(text)
        found = validate(_Document, [Layer((), _parse_toml(text))], places)
        if not (found.project.sources or found.module):
            raise CompileError.at(places.key("project", "sources"), "'sources' is empty, so nothing is built")
        for name in found.profile:
            if not re.fullmatch(r"[\w-]{1,100}", name):
                hint = "it is part of a folder's name; use up to 100 letters, digits, _ and -"
                raise CompileError.at(places.key("profile", name), f"'{name}' cannot name a profile", hint)
        return cls(
            found.project, found.tools, found.stage, found.options, found.module, found.profile, places
        )

    @classmethod
    def default(cls, name: str) -> "Config":
        """For a source that is in no project."""
        return cls(ProjectTable(name=name, sources=[name]), ToolsTable(), [], {}, {}, {}, Places(""))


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
