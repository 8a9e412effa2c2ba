"""The report of `kairo spa` as text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

_LONGEST_MASK = 16
Operation = Mapping[str, Any]


def summary(name: str, report: Mapping[str, Any]) -> str:
    """The products by source line. The rounds of loops that fare alike share a row."""
    products = [op for op in report["operations"] if "kernel" in op]
    if not products:
        return f"{name}: no product; --full shows each op on tensors"
    alike: defaultdict[tuple[Any, ...], list[Operation]] = defaultdict(list)
    for op in sorted(products, key=lambda op: (op["file"] or "", op["line"] or 0)):
        alike[op["file"], op["line"], _factors(op), f"{op['saved']:.0%}", op["kernel"], op["reason"]].append(
            op
        )
    has_files = len({op["file"] for op in products}) > 1
    rows: list[tuple[str, ...]] = [("line", "rounds", "product", "times", "saved", "kernel")]
    notes = [""]
    for (file, line, factors, saved, kernel, reason), group in alike.items():
        place = f"{file}:{line}" if has_files else str(line or "")
        rows.append((place, _rounds(group), factors, str(len(group)), saved, kernel))
        notes.append(reason)
    return "\n".join([name, *_columns(rows, notes), *_total(products)])


def _factors(op: Operation) -> str:
    shapes = [f"[{type_.partition('[')[2]}" for type_ in op["operands"] if "[" in type_]
    return " @ ".join(shapes) if op["op"] == "matmul" else f"{op['op']}({', '.join(shapes)})"


def _rounds(group: Sequence[Operation]) -> str:
    """As "k = 0, 2, 3" if they are those of one loop."""
    rounds = list(dict.fromkeys(op["rounds"] for op in group if op["rounds"]))
    if len({each.rpartition(" = ")[0] for each in rounds}) != 1:
        return "; ".join(rounds)
    return ", ".join([rounds[0], *(each.rpartition(" = ")[2] for each in rounds[1:])])


def full(name: str, report: Mapping[str, Any]) -> str:
    if not report["operations"]:
        return f"{name}: no op on tensors"
    rows: list[tuple[str, ...]] = [("line", "op", "result", "rows", "cols", "zero", "saved", "kernel")]
    notes = [""]
    for op in report["operations"]:
        planes, *masks = (
            _marked(op[axis], op.get(f"live_{axis}", "1")) for axis in ("planes", "rows", "cols")
        )
        saved, kernel = (f"{op['saved']:.0%}", op["kernel"]) if "kernel" in op else ("", "")
        rows.append(
            (str(op["line"] or ""), op["op"], op["type"], *masks, f"{op['zeros']:.0%}", saved, kernel)
        )
        groups = (f"{group['nm']} along axis {group['axis']}" for group in op["nm"])
        facts = (op["rounds"], f"planes {planes}" * (planes != "1"), op.get("reason") or ", ".join(groups))
        notes.append("; ".join(filter(None, facts)))
    return "\n".join(
        [name, *_columns(rows, notes), *_total([op for op in report["operations"] if "kernel" in op])]
    )


def _columns(rows: Sequence[Sequence[str]], notes: Sequence[str]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, note in zip(rows, notes, strict=True):
        yield (
            "  "
            + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip()
        )
        yield from [f"  {'':{widths[0]}}    {note}"] * bool(note)


def _total(products: Sequence[Operation]) -> Iterator[str]:
    if products and all(op["flops"] for op in products):
        dense, left = (sum(op["flops"] * (1 - op["saved"] * counts) for op in products) for counts in (0, 1))
        yield f"  {left:,.0f} of {dense:,.0f} flops in products are left: {1 - left / dense:.0%} are saved"


def _marked(mask: str, live: str) -> str:
    """With a dot for what may not be zero, but is not needed."""
    length = min(int(np.lcm(len(mask), len(live))), _LONGEST_MASK + 1)
    flags = ((mask[k % len(mask)], live[k % len(live)]) for k in range(length))
    text = "".join("." if (own, needed) == ("1", "0") else own for own, needed in flags)
    return text if length <= _LONGEST_MASK else f"{text[: _LONGEST_MASK - 1]}>"
