"""The Python libraries on which the bytes of a bundle depend."""

import ast
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kairo_tool.engine.fingerprints import installed_distributions

_OF_THE_COMPILER = ("jinja2", "lark", "mpmath", "numpy", "scipy", "xdsl")
"""They parse, fold constants, design filters and print IR. The others serve the command line and files."""


def versions(requirements: Iterable[str], local_files: Iterable[Path]) -> dict[str, dict[str, str]]:
    """The compiler's own, those that installed plugins require, and those that local ones import."""
    found = installed([*_OF_THE_COMPILER, *requirements, *_imported(local_files)])
    return {name: {"version": version} for name, version in found.items() if name != "kairo-tool"}


def installed(requirements: Iterable[str]) -> dict[str, str]:
    """The version of each, by its normal name. Extras, and those for other platforms, are left out."""
    wanted = set()
    for line in requirements:
        with suppress(InvalidRequirement):
            if not (parsed := Requirement(line)).marker or parsed.marker.evaluate({"extra": ""}):
                wanted.add(canonicalize_name(parsed.name))
    # Python imports from the first folder that has a library.
    stems = (path.stem.split("-") for path in reversed(list(installed_distributions())))
    found = {canonicalize_name(name): "".join(rest[:1]) for name, *rest in stems}
    return {name: found[name] for name in sorted(wanted & found.keys())}


def _imported(files: Iterable[Path]) -> list[str]:
    modules: set[str] = set()
    for file in (file for file in files if file.suffix == ".py"):
        with suppress(OSError, SyntaxError, ValueError):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    modules.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    modules.add(node.module)
    packages = {name.partition(".")[0] for name in modules}
    packages.difference_update(sys.stdlib_module_names, _OF_THE_COMPILER, ["kairo_tool"])
    providers = metadata.packages_distributions() if packages else {}  # slow, and rarely needed
    return [name for package in packages for name in providers.get(package, ())]
