"""Why a job has to run: how its record differs from that of the last time."""

from collections.abc import Callable

from kairo_tool.engine.cache import Record

_PARTS = {"input": "its input", "code": "the code of Kairo, a plugin or a template"}
_USES = {"settings": "the rates or -D", "spans": "the places of its ops", "keep-ir": "--keep-ir"}
_KINDS = {"pass": "what is asked about the pass ", "option": "the option "}


def explain(last: Record | None, record: Record, value_of: Callable[[str], str]) -> str:
    if last is None:
        return "it has not run here before"
    changed = [what for part, what in _PARTS.items() if last.get(part) != record[part]]
    options = dict.fromkeys([*last["options"], *record["options"]])
    changed += [
        f"the option '{key}'" for key in options if last["options"].get(key) != record["options"].get(key)
    ]
    uses = (name for name, value in last["uses"].items() if value_of(name) != value)
    changed += map(_described, uses)
    return f"{' and '.join(changed)} changed" if changed else "its result is no longer in the cache"


def _described(use: str) -> str:
    kind, _, name = use.partition(":")
    return _USES.get(use) or _KINDS.get(kind, "") + name
