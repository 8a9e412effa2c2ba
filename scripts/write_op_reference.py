"""Writes docs/ops.md from the ops' definitions."""

import re
from pathlib import Path

from kairo_tool.api import Op
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace

PAGE = Path(__file__).parent.parent / "docs/ops.md"
LIBRARY = PAGE.parent.parent / "plugins/kairo_plugins/stages/frontend/std"
SOURCE = Path(__file__).with_name("op_examples.kairo").read_text()
EXAMPLES = dict(re.findall(r"out (\w+)_ = (.*)", SOURCE))
DECLARATIONS = "".join(re.findall(r"(?m)^  ((?:in|param) .*\n)", SOURCE))
HEAD = f"""# Ops

An op is a built-in function. You can pass its arguments by position or by name. A `?` marks one that you may
leave out, and a unit in brackets is what a bare number means there. The operators have names too, such as
`add`, because Graph IR needs them. The standard library, at the end of this page, is written in Kairo, and
needs an `import`.

The examples use these values:

```kairo
{DECLARATIONS}```

`scripts/write_op_reference.py` writes this page from the ops' definitions.
"""
SECTIONS = {
    "kairo": "On every kind of value",
    "kairo.stream": "Streams",
    "kairo.schedule": "Rates",
    "kairo.field": "Fields",
    "kairo.transform": "Transforms",
    "kairo.tensor": "Tensors",
}


def row(op: Op) -> str:
    aliases = "".join(f" In Graph IR also `{alias}`." for alias in op.aliases)
    return (
        f"| `{op.name}({', '.join(op.parameters)})` | {op.summary}{aliases} | `{EXAMPLES[op.name or '']}` |"
    )


def library(source: Path) -> str:
    """Each function that has a comment of `##` lines."""
    documented = re.findall(r"((?:^## .*\n)+)fn (\w+\(.*?\)) [={]", source.read_text(), re.MULTILINE)
    rows = [
        f"| `{head}` | {' '.join(text.replace('## ', '').split())} | `{EXAMPLES[head.partition('(')[0]]}` |"
        for text, head in documented
    ]
    return table(f'`import "std/{source.stem}"`', "fn", rows)


def table(title: str, kind: str, rows: list[str]) -> str:
    return "\n".join([f"## {title}", "", f"| {kind} | meaning | example |", "| --- | --- | --- |", *rows, ""])


def page() -> str:
    ops = Workspace(Request(PAGE.parent, in_project=False), Listener()).plugins.ops
    parts = [HEAD]
    for namespace, title in SECTIONS.items():
        rows = sorted(row(op) for op in ops if op.name and op.qualified_name.rpartition(".")[0] == namespace)
        parts.append(table(title, "op", rows))
    return "\n".join([*parts, *map(library, sorted(LIBRARY.glob("*.kairo")))])


if __name__ == "__main__":
    PAGE.write_text(page())
