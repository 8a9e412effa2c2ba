"""`toolchain.lock`: the versions and hashes of the tools, plugins and libraries that a project uses."""

import json
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from kairo_tool.errors import KairoError
from kairo_tool.text import decode
from kairo_tool.tools.storage import write_whole

LOCK_NAME = "toolchain.lock"
FORMAT = 1
_SECTIONS = {"tools": "tool", "plugins": "plugin", "plugin-files": "plugin's file", "libraries": "library"}
INSTALLED = "installed"
"""A section that is never written: every plugin that is there, used or not."""

Versions = Mapping[str, Mapping[str, Mapping[str, str]]]
"""By section and name: a "version", and but for a library, whose files vary by platform, a "sha256"."""


class Lock:
    def __init__(self, root: Path, is_binding: bool) -> None:
        self._path, self._is_binding = root / LOCK_NAME, is_binding
        self._locked = self._read()

    @property
    def programs(self) -> list[str]:
        """The tools that are not Kairo's own."""
        return [name for name, entry in self._locked.get("tools", {}).items() if entry["version"] == "local"]

    def check(self, used: Versions) -> None:
        """A plugin that is locked must be as it was even if it is unused, since that may be why."""
        if not self._is_binding:
            return
        gone = sorted(self._locked["plugins"].keys() - used[INSTALLED].keys())
        differences = [
            *self._differences(self._with_others(used)),
            *(f"the plugin {n} is gone" for n in gone),
        ]
        if differences:
            remedy = f"restore them, or run `kairo lock` to update {LOCK_NAME}"
            raise KairoError("\n".join([f"this build does not match {LOCK_NAME}:", *differences, remedy]))

    def update(self, used: Versions, is_partial: bool) -> list[str]:
        """Gives a line for each change. A build of some scenes or targets, or of one profile among several,
        keeps the entries of what it did not need."""
        used = self._with_others(used) if is_partial else {section: used[section] for section in _SECTIONS}
        if self._is_binding or used == self._locked:
            return []
        lines = [
            "# `kairo lock` and `kairo build` write this. Commit it, and build with --locked in CI.",
            f"format = {FORMAT}",
        ]
        for section in _SECTIONS:
            for name, entry in sorted(used[section].items()):
                lines += [
                    "",
                    f"[{section}.{_quoted(name)}]",
                    *(f"{k} = {_quoted(v)}" for k, v in entry.items()),
                ]
        try:
            write_whole(self._path.resolve(), "\n".join([*lines, ""]).encode(errors="replace"))
        except OSError as error:
            warnings.warn(f"cannot write {LOCK_NAME}: {error.strerror}", stacklevel=1)
            return []
        if not self._locked:
            return [f"Wrote {LOCK_NAME}"]
        changes = list(self._differences(used))
        for section, entries in self._locked.items():
            unused = sorted(entries.keys() - used[section].keys())
            changes += [f"the {_SECTIONS[section]} {name} is no longer used" for name in unused]
        return [f"Changed {LOCK_NAME}: {change}" for change in changes or ["it now names the libraries"]]

    def _with_others(self, used: Versions) -> Versions:
        others = {section: self._locked.get(section, {}) for section in _SECTIONS}
        others["plugins"] = {
            name: entry for name, entry in used[INSTALLED].items() if name in others["plugins"]
        }
        return {section: {**others[section], **used[section]} for section in _SECTIONS}

    def _read(self) -> Versions:
        """One that is missing or damaged, as by a merge, is written anew unless it is binding."""
        try:
            data = tomllib.loads(decode(self._path.read_bytes(), LOCK_NAME))
            is_newer = data["format"] > FORMAT
            # A lock that names no library says nothing about them.
            sections = [name for name in _SECTIONS if not is_newer and (name != "libraries" or name in data)]
            locked = {section: _entries(data.get(section, {})) for section in sections}
        except (
            OSError,
            KairoError,
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            RecursionError,
        ) as error:
            if self._is_binding:
                problem = "is missing" if isinstance(error, FileNotFoundError) else f"is damaged ({error})"
                raise KairoError(f"{LOCK_NAME} {problem}; `kairo lock` writes it") from None
            return {}
        if is_newer:
            raise KairoError(
                f"{LOCK_NAME} has format {data['format']}, and this Kairo reads {FORMAT}; upgrade Kairo"
            )
        return locked

    def _differences(self, used: Versions) -> Iterator[str]:
        for section, entries in self._locked.items():
            for name, entry in used[section].items():
                subject, locked = f"the {_SECTIONS[section]} {name}", entries.get(name)
                if locked is None:
                    yield f"{subject} is new"
                elif locked["version"] != entry["version"]:
                    yield f"{subject} is {entry['version']}, not {locked['version']}"
                elif locked != entry:
                    yield f"{subject} has other content"


def _entries(section: Mapping[str, Mapping[str, object]]) -> dict[str, dict[str, str]]:
    return {
        name: {key: str(entry[key]) for key in ("version", *entry.keys() & {"sha256"})}
        for name, entry in section.items()
    }


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
