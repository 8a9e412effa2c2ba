"""Writes docs/ops.md from the ops' definitions."""

import re
from pathlib import Path

from kairo_tool.api import UNIQUE, Attribute, Op, Operand
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace
from kairo_tool.ir.op import REQUIRED

PAGE = Path(__file__).parent.parent / "docs/ops.md"
LIBRARY = PAGE.parent.parent / "plugins/kairo_plugins/stages/frontend/std"
HEAD = """# Ops

`scripts/write_op_reference.py` writes this page from the ops' definitions. Arguments are positional or
named. A unit in brackets is what a bare number means there. Operators have names too, for Graph IR.
The standard library, at the end, is written in Kairo.
"""
SECTIONS = {
    "kairo": "On every kind of value",
    "kairo.stream": "Streams",
    "kairo.schedule": "Rates",
    "kairo.field": "Fields",
    "kairo.transform": "Transforms",
    "kairo.tensor": "Tensors",
}


def spelled(parameter: Operand | Attribute) -> str:
    text = parameter.name + ("..." if isinstance(parameter, Operand) and parameter.variadic else "")
    if parameter.unit:
        text += f" [{parameter.unit}]"
    if parameter.default is None:
        return f"{text}?"
    if parameter.default in (REQUIRED, UNIQUE):
        return text
    return (
        f'{text}="{parameter.default}"'
        if isinstance(parameter.default, str)
        else f"{text}={parameter.default:.4g}"
    )


def row(op: Op) -> str:
    visible = [p for p in op.signature if not p.internal]
    aliases = "".join(f" In Graph IR also `{alias}`." for alias in op.aliases)
    return f"| `{op.name}({', '.join(map(spelled, visible))})` | {op.summary}{aliases} |"


def library(source: Path) -> str:
    """Each function that has a comment of `##` lines."""
    documented = re.findall(r"((?:^## .*\n)+)fn (\w+\(.*?\)) [={]", source.read_text(), re.MULTILINE)
    rows = [f"| `{head}` | {' '.join(text.replace('## ', '').split())} |" for text, head in documented]
    return "\n".join([f'## `import "std/{source.stem}"`', "", "| fn | meaning |", "| --- | --- |", *rows, ""])


def page() -> str:
    ops = Workspace(Request(PAGE.parent, in_project=False), Listener()).plugins.ops
    parts = [HEAD]
    for namespace, title in SECTIONS.items():
        rows = sorted(row(op) for op in ops if op.name and op.qualified_name.rpartition(".")[0] == namespace)
        parts.append("\n".join([f"## {title}", "", "| op | meaning |", "| --- | --- |", *rows, ""]))
    return "\n".join([*parts, *map(library, sorted(LIBRARY.glob("*.kairo")))])


if __name__ == "__main__":
    PAGE.write_text(page())
