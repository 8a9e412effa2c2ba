"""A new project."""

import json
import os
from importlib.resources import files
from pathlib import Path
from string import Template

from kairo_tool.errors import KairoError
from kairo_tool.project.layout import CONFIG_NAME


def create_project(folder: Path) -> list[Path]:
    """Write all of the project's files, or none if one is in the way."""
    templates = files("kairo_templates") / "project"
    name = "".join(filter(str.isprintable, folder.resolve().name)) or "kairo"
    config = Template((templates / CONFIG_NAME).read_text()).substitute(
        name=json.dumps(name, ensure_ascii=False)
    )
    contents = {folder / "src" / source.name: source.read_text() for source in (templates / "src").iterdir()}
    contents[folder / CONFIG_NAME] = config
    if present := sorted(str(path) for path in contents if os.path.lexists(path)):
        raise KairoError(f"already there: {', '.join(present)}; `kairo init` overwrites nothing")
    if not os.path.lexists(folder / ".gitignore"):
        contents[folder / ".gitignore"] = "/build/\n"
    try:
        (folder / "src").mkdir(parents=True, exist_ok=True)
        for path, text in contents.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise KairoError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return sorted(contents)
