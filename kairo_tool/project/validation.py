"""Checks a table of `toolchain.toml` against a model, and words the faults for its author."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kairo_tool.diagnostics import CompileError, Diagnostic
from kairo_tool.errors import suggest
from kairo_tool.project.places import KeyPath, Places

Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "model_type": "a table",
    "dict_type": "a table",
    "list_type": "a list",
    "tuple_type": "a list",
    "string_type": "a string in quotes",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
}
_OF_TABLES = ("options", "profile")


class Layer(NamedTuple):
    """A table, and where it stands."""

    at: KeyPath
    table: Mapping[str, Any]


def validate(model: type[Model], layers: Sequence[Layer], places: Places) -> Model:
    """Tables as one instance of `model`. A later one's keys win, also within the tables that they hold."""
    table = functools.reduce(_overlaid, (layer.table for layer in layers), dict[str, Any]())
    try:
        # As JSON, a list is good for a tuple and a string for an enum, even in a strict model.
        return model.model_validate_json(json.dumps(table, default=str))
    except ValidationError as error:
        # A value that fits no member of a union has a fault for each. The first will do.
        faults: dict[KeyPath, Diagnostic] = {}
        for fault in error.errors():
            path = fault["loc"] if fault["type"] == "missing" else _present_part(fault["loc"], table)
            message, hint = _describe(fault, path, model)
            source = max(reversed(layers), key=lambda layer: len(_present_part(path, layer.table)))
            faults.setdefault(path, Diagnostic(message, places.key(*source.at, *path), hint))
        raise CompileError(*faults.values()) from None


def _overlaid(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    both = (key for key in above if isinstance(above[key], dict) and isinstance(below.get(key), dict))
    return {**below, **above, **{key: _overlaid(below[key], above[key]) for key in both}}


def _describe(fault: ErrorDetails, path: KeyPath, model: type[BaseModel]) -> tuple[str, str]:
    key = next((part for part in reversed(path) if isinstance(part, str)), "")
    subject = f"an entry of '{key}'" if path and isinstance(path[-1], int) else f"'{key}'"
    match fault["type"]:
        case "extra_forbidden":
            return f"unknown key '{key}'", _hint_for_key(key, path, model)
        case "missing":
            return f"'{key}' is missing", ""
        case "value_error":
            reason = str(fault["ctx"]["error"])
            return (f"{subject}: {reason}" if key else reason), ""
        case "list_type" if isinstance(fault["input"], dict):
            return f"{subject} should be a list of tables", f"write [[{key}]]"
        case "dict_type" if path[0] in _OF_TABLES and len(path) == 2 + (path[0] == "profile"):
            return (
                f"'{key}' is not in a stage's table",
                f"put it under [{'.'.join(map(str, path[:-1]))}.STAGE]",
            )
        case kind if kind in _EXPECTED:
            return f"{subject} should be {_EXPECTED[kind]}, not {_spell(fault['input'])}", ""
        case _:
            reason = fault["msg"].removeprefix("Input ")
            return f"{subject} is {_spell(fault['input'])}, but {reason[:1].lower()}{reason[1:]}", ""


def _hint_for_key(key: str, path: KeyPath, model: type[BaseModel]) -> str:
    tables = {
        name: field.annotation
        for name, field in model.model_fields.items()
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
    }
    for name, table in tables.items():
        if key in table.model_fields:
            return f"it belongs under [{name}]"
    known = tables.get(str(path[0]), model) if len(path) > 1 else model
    return suggest(key, known.model_fields) if known.model_fields else "this stage has no options"


def _present_part(location: KeyPath, value: Any) -> KeyPath:
    """A fault's location without the names of union members that pydantic adds to it."""
    for length, part in enumerate(location):
        try:
            value = value[part]
        except (LookupError, TypeError):
            return location[:length]
    return location


def _spell(value: Any) -> str:
    return "a table" if isinstance(value, dict) else json.dumps(value, ensure_ascii=False)[:60]
