"""`kairo build` once its command line has been read.

Importing typer and reading a line takes longer than a build with nothing to do. So what typer made of a
line is kept beside the receipts, and the same line runs again without it.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kairo_tool.cli.invocation import Invocation
from kairo_tool.cli.report import reporting, scenes_and_modules
from kairo_tool.engine.build import build
from kairo_tool.engine.depfile import Depfile
from kairo_tool.engine.fingerprints import digest_code
from kairo_tool.engine.request import Request
from kairo_tool.project.layout import bundle_folder
from kairo_tool.project.lock import Lock
from kairo_tool.tools.storage import cache_folder, digest_json, read_record, write_record


@dataclass(frozen=True)
class ParsedBuild:
    scenes: Sequence[str]
    targets: Sequence[str]
    flags: Mapping[str, Any]
    out: str | None
    explain: bool
    keep_ir: bool
    depfile: str | None
    writes_lock: bool
    message_format: str

    @classmethod
    def recall(cls, invocation: Invocation) -> "ParsedBuild | None":
        """The build that this line stood for before, if any. Its `-C` options take effect."""
        record = "build" in invocation.arguments and read_record(_record_path(invocation))
        if not record:
            return None
        for folder in record["folders"]:
            invocation.enter(folder)
        return cls(**record["options"])

    def remember(self, invocation: Invocation) -> None:
        with suppress(OSError):
            write_record(_record_path(invocation), {"folders": invocation.folders, "options": vars(self)})

    def run(self, invocation: Invocation) -> None:
        with reporting(self.message_format, self.explain) as reporter:
            request = replace(
                Request.for_project(),
                scenes=tuple(self.scenes),
                targets=tuple(self.targets),
                keeps_ir=self.keep_ir,
                **self.flags,
            )
            folder = Path(self.out or bundle_folder(request.root, request.profile))
            shown = self.out or os.path.relpath(folder)
            manifest = invocation.from_start(f"{shown}/manifest.json")
            depfile = Depfile(Path(self.depfile), manifest, invocation.start) if self.depfile else None
            lock = Lock(request.root, request.is_locked) if self.writes_lock else None
            done = build(request, folder, reporter, lock, depfile)
            built = done.receipt.built
            for scene, target, files in built:
                reporter.built(scene, target, [f"{shown}/{file}" for file in files])
            what = scenes_and_modules(done.receipt.units, done.receipt.modules)
            if built:
                what += f" for {', '.join(sorted({target for _, target, _ in built}))}"
            if done.was_up_to_date and all(run.cached for run in reporter.runs):
                reporter.succeeded(f"Up to date: {what} in {shown}")
            else:
                reporter.succeeded(f"Built {what} in {shown} ({reporter.seconds:.1f} s)")


def _record_path(invocation: Invocation) -> Path:
    # Another release of Kairo may read the same words otherwise.
    key = digest_json([invocation.arguments, digest_code(Path(__file__).parent)])
    return cache_folder() / "receipts" / key
