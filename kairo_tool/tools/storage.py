"""Kairo's folders in the user's home, and files that are whole or absent."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("KAIRO_CACHE_DIR") or platformdirs.user_cache_path("kairo")).absolute()


def tools_folder() -> Path:
    default = platformdirs.user_data_path("kairo") / "tools"
    return Path(os.environ.get("KAIRO_TOOLS_DIR") or default).absolute()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_json(value: Any) -> str:
    return digest(json.dumps(value).encode())


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place if the block ends without an error."""
    temporary = path.with_name(f".kairo-{os.urandom(8).hex()}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def write_record(path: Path, value: Any) -> None:
    """Store JSON data under a first line that holds its checksum."""
    body = json.dumps(value).encode()
    write_whole(path, digest(body).encode() + b"\n" + body)


def read_record(path: Path) -> Any:
    """What `write_record` stored, or None if it is missing or damaged."""
    try:
        checksum, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(body) if checksum == digest(body).encode() else None
