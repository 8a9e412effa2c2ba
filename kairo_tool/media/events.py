"""Changes of params over time, from a CSV or JSON file."""

import csv
import io
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kairo_tool.errors import KairoError, did_you_mean
from kairo_tool.media.values import find_param, parse_samples, parse_value
from kairo_tool.runtime.signature import Param
from kairo_tool.text import decode
from kairo_tool.units import Unit

Event = tuple[int, str, float] | tuple[int, str, float, int]
_Row = dict[str, str]

_COLUMNS = ("time", "sample", "param", "value", "instance")
# With no header, the first column may hold either a time or a sample, so it must have a unit.
_UNNAMED_COLUMNS = ("time or sample", "param", "value", "instance")
_PLAIN_UNITS = {"time": Unit.SECONDS, "sample": Unit.SAMPLES, "time or sample": None}
_GROUPED_DIGITS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?!\d)")


def read_events(path: Path, params: Mapping[str, Param], sample_rate: int) -> list[Event]:
    """In order of time; events at one sample keep the file's order."""
    try:
        text = decode(path.read_bytes(), str(path))
    except OSError as error:
        raise KairoError(f"cannot read {path}: {error.strerror}") from None
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith(("[", "{"))
    events = []
    for place, row in _json_rows(text, path) if is_json else _csv_rows(text, path):
        try:
            events.append(_event(row, params, sample_rate))
        except KairoError as error:
            raise KairoError(f"{place}: {error}") from None
    if not events:
        warnings.warn(f"{path} holds no events", stacklevel=1)
    return sorted(events, key=lambda event: event[0])


def _event(row: _Row, params: Mapping[str, Param], sample_rate: int) -> Event:
    row = {column: cell for column, cell in row.items() if cell}
    positions = [column for column in _PLAIN_UNITS if column in row]
    if len(positions) != 1:
        raise KairoError("an event needs either a time or a sample")
    for column in ("param", "value"):
        if column not in row:
            raise KairoError(f"the event has no {column}")
    sample = parse_samples(_number(row, positions[0]), sample_rate, _PLAIN_UNITS[positions[0]])
    event = (sample, row["param"], parse_value(_number(row, "value"), find_param(row["param"], params)))
    if "instance" not in row:
        return event
    if not (match := re.fullmatch(r"(\d{1,18})(?:[.,]0{1,2})?", row["instance"])):
        raise KairoError(f"the instance '{row['instance']}' is not a whole number from 0 up")
    return (*event, int(match[1]))


def _number(row: _Row, column: str) -> str:
    """A cell with a decimal point in place of a decimal comma."""
    cell = row[column]
    grouped = _GROUPED_DIGITS.match(cell)
    if grouped and (grouped[1] == "," or column == "sample"):
        raise KairoError(
            f"the {column} '{cell}' is ambiguous; write a decimal point, and no mark between thousands"
        )
    return cell.replace(",", ".") if cell.count(",") == 1 and "." not in cell else cell


def _json_rows(text: str, path: Path) -> Iterator[tuple[str, _Row]]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise KairoError(f"{path}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise KairoError(f"{path} is not valid JSON: {error}") from None
    entries = document.get("events") if isinstance(document, dict) else document
    if not isinstance(entries, list):
        raise KairoError(
            f'{path} should be a list of events such as {{"time": 0.5, "param": "gain", "value": 1}}'
        )
    for number, entry in enumerate(entries, 1):
        place = f"{path}: event {number}"
        if isinstance(entry, dict):
            yield place, _row(_header(list(entry), place), list(entry.values()), place)
        elif isinstance(entry, list):
            yield place, _row(_UNNAMED_COLUMNS, entry, place)
        else:
            raise KairoError(f"{place} should be an object or a list")


def _csv_rows(text: str, path: Path) -> Iterator[tuple[str, _Row]]:
    """Lines above a header, such as a title, are passed over, as are empty rows and comments."""
    tables = [_split(text, delimiter, path) for delimiter in ",;\t|"]
    table = max(tables, key=lambda rows: sum(100 * _is_header(cells) + (len(cells) > 2) for _, cells in rows))
    header = next(((line, cells) for line, cells in table if _is_header(cells)), None)
    columns = _header(header[1], f"{path}:{header[0]}") if header else _UNNAMED_COLUMNS
    for line, cells in table:
        if header is None or (line > header[0] and cells != header[1]):
            yield f"{path}:{line}", _row(columns, cells, f"{path}:{line}")


def _split(text: str, delimiter: str, path: Path) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise KairoError(f"{path}:{reader.line_num}: {error}") from None
    # Without the space, a spreadsheet's #VALUE! would pass for a comment.
    return [(line, cells) for line, cells in rows if any(cells) and not f"{cells[0]} ".startswith("# ")]


def _is_header(cells: Sequence[str]) -> bool:
    return sum(cell.lower() in _COLUMNS for cell in cells) >= 2 and not any(
        cell[:1].isdigit() for cell in cells
    )


def _header(names: Sequence[str], place: str) -> list[str]:
    """Other columns, such as remarks, are let be, unless one looks like a slip of the pen."""
    columns = [name.strip().lower() for name in names]
    for column in filter(None, columns):
        if column not in _COLUMNS and (hint := did_you_mean(column, set(_COLUMNS) - set(columns))):
            raise KairoError(f"{place}: unknown column '{column}'; {hint}")
        if columns.count(column) > 1:
            raise KairoError(f"{place}: the column '{column}' is there twice")
    return columns


def _row(columns: Sequence[str], values: Sequence[Any], place: str) -> _Row:
    cells = ["" if value is None else str(value).strip() for value in values]
    if extra := [cell for cell in cells[len(columns) :] if cell]:
        raise KairoError(f"{place}: there is no column for '{extra[0]}'")
    return dict(zip(columns, cells, strict=False))
