"""The results of jobs, stored under the digest of all that went into them.

What a job uses (files, tools, settings) is known only once it has run. So `uses/` lists, for the
part of a record that is known beforehand, the names that runs have used; their values today
complete the record, whose digest names the entry in `results/`. Large data is in `blobs/`. `last/` holds
each job's latest record, to explain the next run by.
"""

import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

from kairo_tool.diagnostics import Diagnostic, Span
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.messages import diagnostic_from_json
from kairo_tool.tools.storage import digest, digest_json, read_record, write_record, write_whole

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Result:
    artifacts: tuple[Artifact, ...]
    digests: tuple[str, ...]
    """Of the artifacts. Working them out anew would be much of the cost of a job that is cached."""
    diagnostics: tuple[Diagnostic, ...]
    uses: Mapping[str, str] = field(default_factory=dict)
    """The value of each file, tool and setting that the job used, by name."""
    ir: Mapping[str, str] = field(default_factory=dict)
    """What the stage offered to `--keep-ir`, if that was on."""


def digest_artifact(artifact: Artifact) -> str:
    files = {path: digest(content) for path, content in artifact.files.items()}
    return digest_json([artifact.kind, artifact.unit, artifact.text, files, dict(artifact.info)])


class Cache:
    """Entries are checksummed and renamed into place. One that is damaged or cannot be written is a miss."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, record: Record, value_of: Callable[[str], str], subject: Sequence[str]) -> Result | None:
        """`subject` names the job, whatever its record."""
        index = self._path("uses", digest_json(record))
        for names in read_record(index) or ():
            whole = {**record, "uses": {name: value_of(name) for name in names}}
            if entry := read_record(path := self._path("results", digest_json(whole))):
                with suppress(OSError):
                    artifacts = tuple(map(self._load_artifact, entry["artifacts"]))
                    diagnostics = tuple(map(diagnostic_from_json, entry["diagnostics"]))
                    ir = {name: self._load_blob(key).decode() for name, key in entry["ir"].items()}
                    self._note(subject, whole)
                    _mark_used(index, path)
                    return Result(artifacts, tuple(entry["digests"]), diagnostics, whole["uses"], ir)
        return None

    def store(self, record: Record, result: Result, subject: Sequence[str]) -> None:
        names = sorted(result.uses)
        whole = {**record, "uses": {name: result.uses[name] for name in names}}
        with suppress(OSError):
            entry = {
                "record": whole,
                "artifacts": [self._store_artifact(artifact) for artifact in result.artifacts],
                "digests": result.digests,
                "diagnostics": [asdict(diagnostic) for diagnostic in result.diagnostics],
                "ir": {
                    name: self._store_blob(text.encode(errors="replace")) for name, text in result.ir.items()
                },
            }
            write_record(self._path("results", digest_json(whole)), entry)
            index = self._path("uses", digest_json(record))
            write_record(index, [names, *(other for other in read_record(index) or () if other != names)])
        self._note(subject, whole)

    def last(self, subject: Sequence[str]) -> Record | None:
        record: Record | None = read_record(self._path("last", digest_json(subject)))
        return record

    def _note(self, subject: Sequence[str], whole: Record) -> None:
        if self.last(subject) != whole:
            with suppress(OSError):
                write_record(self._path("last", digest_json(subject)), whole)

    def _store_artifact(self, artifact: Artifact) -> dict[str, Any]:
        return {
            "kind": artifact.kind,
            "unit": artifact.unit,
            "text": self._store_blob(artifact.text.encode(errors="surrogatepass")),
            "files": {path: self._store_blob(content) for path, content in artifact.files.items()},
            "info": artifact.info,
            "spans": [astuple(span) for span in artifact.spans],
        }

    def _load_artifact(self, data: Record) -> Artifact:
        return Artifact(
            data["kind"],
            data["unit"],
            self._load_blob(data["text"]).decode(errors="surrogatepass"),
            {path: self._load_blob(key) for path, key in data["files"].items()},
            data["info"],
            tuple(Span(*span) for span in data["spans"]),
        )

    def _store_blob(self, content: bytes) -> str:
        key = digest(content) + _checksum(content)
        try:
            self._load_blob(key)
        except OSError:
            write_whole(self._path("blobs", key), content)
        return key

    def _load_blob(self, key: str) -> bytes:
        path = self._path("blobs", key)
        content = path.read_bytes()
        if not key.endswith(_checksum(content)):
            raise OSError(f"blob {key} is damaged")
        _mark_used(path)
        return content

    def _path(self, section: str, key: str) -> Path:
        return self._folder / f"{section}/{key[:2]}/{key}"


def _checksum(content: bytes) -> str:
    """Enough to find damage, and several times as quick as the digest."""
    return f"{zlib.crc32(content):08x}"


def _mark_used(*paths: Path) -> None:
    """For pruning. In a shared cache they may be another user's."""
    for path in paths:
        with suppress(OSError):
            os.utime(path)
