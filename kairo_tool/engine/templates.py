"""The Jinja environment that stages render with."""

from functools import cache
from pathlib import Path

import jinja2


@cache
def environment(plugin_folders: tuple[Path, ...]) -> jinja2.Environment:
    """Kept for the life of the process, so that each template is compiled once."""
    loaders = [jinja2.FileSystemLoader(plugin_folders), jinja2.PackageLoader("kairo_templates", "")]
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
