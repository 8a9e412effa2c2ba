"""Writes docs/api.md from the docstrings of the public names. One that has none is an error."""

import ast
import importlib.util
import inspect
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs/api.md"
HEAD = """# Python reference

This page lists every public name of the two modules that other programs import.
[The runtime](runtime.md) and [plugins](plugins.md) show how they fit together.
`scripts/write_api_reference.py` writes it from the docstrings.
"""
Definition = tuple[ast.stmt | ast.Module, str]
"""With its documentation."""


@cache
def tree_of(module: str) -> ast.Module:
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    return ast.parse(Path(spec.origin).read_text("utf-8"))


def definitions(body: list[ast.stmt]) -> Iterator[tuple[str, Definition]]:
    """A string that follows an assignment documents it."""
    for statement, following in pairwise([*body, ast.Pass()]):
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name, (statement, ast.get_docstring(statement) or "")
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            is_string = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            text = inspect.cleandoc(following.value.value) if is_string else ""
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            yield from (
                (name.id, (statement, text)) for name in ast.walk(target) if isinstance(name, ast.Name)
            )


def find(module: str, name: str) -> Definition:
    """Through the imports that lead to it."""
    tree = tree_of(module)
    if found := dict(definitions(tree.body)).get(name):
        return found
    for statement in (each for each in tree.body if isinstance(each, ast.ImportFrom)):
        for alias in statement.names:
            if (alias.asname or alias.name) == name and statement.module != module:
                return find(statement.module or "", alias.name)
    return (tree := tree_of(f"{module}.{name}")), ast.get_docstring(tree) or ""


def spelled(name: str, definition: ast.AST) -> str:
    is_property = any("property" in ast.unparse(each) for each in getattr(definition, "decorator_list", ()))
    if not isinstance(definition, ast.FunctionDef) or is_property:
        return name
    for argument in (each for each in ast.walk(definition.args) if isinstance(each, ast.arg)):
        argument.annotation = None
    parameters = [
        each for each in ast.unparse(definition.args).split(", ") if each not in ("self", "cls", "/")
    ]
    return f"{name}({', '.join(parameters)})"


def entry(module: str, name: str) -> Iterator[str]:
    definition, text = find(module, name)
    if not text:
        raise ValueError(f"{module}.{name} is public, and has no docstring")
    yield f"### `{spelled(name, definition)}`\n\n{text}\n"
    members = dict(definitions(definition.body)) if isinstance(definition, ast.ClassDef | ast.Module) else {}
    rows = [
        f"- `{spelled(member, own)}`" + f": {' '.join(about.split())}" * bool(about)
        for member, (own, about) in members.items()
        if not member.startswith("_") and about
    ]
    if others := [f"`{spelled(x, own)}`" for x, (own, about) in members.items() if x[0] != "_" and not about]:
        rows.append(f"- {'Also: ' * bool(rows)}{', '.join(others)}")
    yield from ["\n".join([*rows, ""])] * bool(rows)


def page() -> str:
    parts = [HEAD]
    for module in ("kairo_tool.runtime", "kairo_tool.api"):
        names = sorted(importlib.import_module(module).__all__, key=lambda name: (name.lower(), name))
        parts += [f"## `{module}`\n", *(part for name in names for part in entry(module, name))]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
