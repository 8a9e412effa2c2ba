"""The templates that stages render: the plugins' first, and then the built-in ones."""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket

import kairo_templates
from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine.fingerprints import stamp_of
from kairo_tool.errors import KairoError
from kairo_tool.tools.process import ToolError
from kairo_tool.tools.storage import digest_file, digest_json, tools_folder

_BUILT_IN = Path(kairo_templates.__file__).parent
_HIDDEN = "!"
"""Each of these before a name passes over one folder that has it."""
_HAS_PARTS = re.compile(r"\{%-? *(block |extends |endmacro *-?%\}\s*\Z)")
"""A template with blocks of its own, or a library of macros."""
_TOOLS_FAULT = re.compile(r"^.*?:\d+:\d+: error: (.*)\n(.*)", re.MULTILINE)
_SLOT = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}")


def hides_built_in(folder: Path) -> bool:
    return any((_BUILT_IN / path.relative_to(folder)).is_file() for path in folder.rglob("*"))


@dataclass(frozen=True)
class Templates:
    folders: tuple[Path, ...]
    """Those of plugins."""
    digest: str

    def render(self, name: str, values: Mapping[str, Any]) -> str:
        try:
            return _environment(self).get_template(name).render(values)
        except KairoError:
            raise
        except Exception as error:
            # Jinja gives each template a frame of its own, also for a fault of syntax.
            frames = reversed(traceback.extract_tb(error.__traceback__))
            frame = next((f for f in frames if any(map(Path(f.filename).is_relative_to, self.folders))), None)
            if frame is None:
                raise
            reason = getattr(error, "message", None) or error
            reason = (
                f"there is no template '{reason}'" if isinstance(error, jinja2.TemplateNotFound) else reason
            )
            raise CompileError.at(
                Span(frame.filename, frame.lineno or 1), f"in a template: {reason}"
            ) from None

    def fault_behind(self, error: ToolError) -> Diagnostic | None:
        """Where a tool refuses a line that a plugin's template can have written."""
        if not (fault := _TOOLS_FAULT.search(error.log)):
            return None
        fits = []
        for path, number, line in self._lines():
            fixed = [part.strip() for part in _SLOT.split(line)]
            if any(fixed) and re.search(".*".join(map(re.escape, fixed)), fault[2]):
                fits.append(
                    (len("".join(fixed)), Span(str(path), number, len(line) - len(line.lstrip()) + 1))
                )
        length, place = max(fits, key=lambda fit: fit[0], default=(0, None))
        if 4 * length < len(fault[2].strip()):  # a brace or a short word is in many lines
            return None
        return Diagnostic(f"a template wrote IR that is not valid: {fault[1]}\n{fault[2].strip()}", place)

    def _lines(self) -> Iterator[tuple[Path, int, str]]:
        for path in sorted(path for folder in self.folders for path in folder.rglob("*") if path.is_file()):
            for number, line in enumerate(path.read_text("utf-8", "replace").split("\n"), 1):
                yield path, number, line


class _Environment(jinja2.Environment):
    def join_path(self, template: str, parent: str) -> str:
        """A template that extends, includes or imports its own name gets the one that it hides."""
        return _HIDDEN + parent if template == parent.lstrip(_HIDDEN) else template


class _Layers(jinja2.BaseLoader):
    def __init__(self, folders: tuple[Path, ...]) -> None:
        self._folders = folders

    def get_source(
        self, environment: jinja2.Environment, template: str
    ) -> tuple[str, str, Callable[[], bool]]:
        name = template.lstrip(_HIDDEN)
        paths = [folder / name for folder in self._folders if (folder / name).is_file()]
        for path in paths[len(template) - len(name) :]:
            stamp, source = stamp_of(path), path.read_text("utf-8-sig")
            if name != template and not _HAS_PARTS.search(source):
                source = f"{{% block body %}}{source}{{% endblock %}}"  # so that it can be extended
            return source, str(path), lambda: stamp_of(path) == stamp  # noqa: B023
        raise jinja2.TemplateNotFound(name)


@cache
def _environment(templates: Templates) -> jinja2.Environment:
    """Kept for as long as the templates' digest holds, so that each is loaded once."""
    return _Environment(
        loader=_Layers((*templates.folders, _BUILT_IN)),
        bytecode_cache=_CompiledTemplates(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """They are Python code, so they lie with the user's tools and not in a cache that others may write."""

    def __init__(self) -> None:
        # Jinja itself checks the template's text and Python's version, but not the options in this file.
        options = digest_json([jinja2.__version__, digest_file(Path(__file__))])
        super().__init__(str(tools_folder() / "templates"), f"{options[:16]}-%s")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # a damaged file is written anew
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)
