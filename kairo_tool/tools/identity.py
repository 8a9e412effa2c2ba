"""Facts about tool files that are slow to find out, remembered until the file is touched."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kairo_tool.tools.process import Processes, ToolError
from kairo_tool.tools.storage import digest_file, digest_json, read_record, tools_folder, write_record


def content_digest(path: Path) -> str:
    return _remembered("digest", path, digest_file)


def version(program: Path) -> str:
    return _remembered("version", program, ask_version)


def ask_version(program: Path) -> str:
    """The three numbers that `program --version` prints."""
    stdout, _ = Processes().run([str(program), "--version"])
    match = re.search(r"\d+\.\d+\.\d+", stdout)
    if not match:
        raise ToolError(f"{program} --version printed no version")
    return match[0]


def _remembered(fact: str, path: Path, find_out: Callable[[Path], str]) -> str:
    # Unlike the modification time, the change time cannot be set back after an edit.
    status = path.stat()
    key = digest_json([fact, str(path), status.st_ino, status.st_size, status.st_ctime_ns])
    record = tools_folder() / "facts" / key
    value: str | None = read_record(record)
    if value is None:
        value = find_out(path)
        with suppress(OSError):
            write_record(record, value)
    return value
