"""A new project, or a new plugin."""

import json
import os
import re
from importlib.resources import files
from pathlib import Path
from string import Template

from kairo_tool.errors import KairoError
from kairo_tool.project.layout import CONFIG_NAME


def create_project(folder: Path) -> list[Path]:
    templates = files("kairo_templates") / "project"
    name = "".join(filter(str.isprintable, folder.resolve().name)) or "kairo"
    config = Template((templates / CONFIG_NAME).read_text()).substitute(
        name=json.dumps(name, ensure_ascii=False)
    )
    contents = {f"src/{source.name}": source.read_text() for source in (templates / "src").iterdir()}
    return _write_all(folder, contents | {CONFIG_NAME: config}, ignored="/build/\n")


def create_plugin(folder: Path) -> list[Path]:
    """A package with one op and its test, named after the folder."""
    words = re.findall(r"[a-z0-9]+", folder.resolve().name.lower().removeprefix("kairo"))
    name = "_".join(words).lstrip("0123456789_") or "plugin"
    names = {"name": name, "distribution": f"kairo-{name.replace('_', '-')}"}
    places = {"pyproject": "pyproject.toml", "plugin": f"kairo_{name}.py", "test": f"test_{name}.py"}
    templates = files("kairo_templates") / "plugin"
    contents = {
        path: Template((templates / f"{k}.txt").read_text()).substitute(names) for k, path in places.items()
    }
    return _write_all(folder, contents, ignored="__pycache__/\n")


def _write_all(folder: Path, texts: dict[str, str], ignored: str) -> list[Path]:
    """Or none, if one is in the way."""
    contents = {folder / path: text for path, text in texts.items()}
    if present := sorted(str(path) for path in contents if os.path.lexists(path)):
        raise KairoError(f"already there: {', '.join(present)}; `kairo init` overwrites nothing")
    if not os.path.lexists(folder / ".gitignore"):
        contents[folder / ".gitignore"] = ignored
    try:
        for path, text in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise KairoError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return sorted(contents)
