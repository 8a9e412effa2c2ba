"""Shows a build's messages to a person or to a program."""

import json
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from kairo_tool.diagnostics import Diagnostic
from kairo_tool.engine.messages import BuildError, Listener, Message, StageRun
from kairo_tool.errors import KairoError

_LABEL = re.compile(r"^(?:.*?:\d+:\d+: |  )?(error|warning|note|hint|remark):|^ +\| +(\^+)$", re.MULTILINE)
# Terminals' own codes, since a build with nothing to do imports neither typer nor rich.
_RED, _GREEN, _YELLOW, _BLUE, _CYAN = 31, 32, 33, 34, 36
_COLOURS = {"error": _RED, "warning": _YELLOW, "note": _CYAN, "hint": _CYAN, "remark": _BLUE}


def tell(text: str) -> None:
    """Write to standard error, with labels in colour on a terminal."""
    if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        text = _LABEL.sub(_in_colour, text)
    print(text, file=sys.stderr, flush=True)


def _in_colour(match: re.Match[str]) -> str:
    word = match[1] or match[2]
    before, _, after = match[0].rpartition(word)
    return f"{before}\x1b[1;{_COLOURS.get(word, _GREEN)}m{word}\x1b[0m{after}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def scenes_and_modules(total: int, modules: int) -> str:
    scenes = [count(total - modules, "scene")] * (total > modules or not modules)
    return " and ".join(scenes + [count(modules, "module")] * bool(modules))


def messages_of(error: KairoError) -> tuple[Message, ...]:
    if isinstance(error, BuildError):
        return error.messages
    return (Message(Diagnostic(str(error)), "error: " + str(error).replace("\n", "\n  ")),)


class Reporter(Listener):
    """Warnings go to standard error."""

    def __init__(self, explains: bool = False) -> None:
        self._explains = explains
        self._start = time.perf_counter()
        self.runs: list[StageRun] = []

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start

    def stage_ran(self, run: StageRun) -> None:
        self.runs.append(run)
        if self._explains:
            self.explain(run)

    def explain(self, run: StageRun) -> None:
        tell(f"{run.stage} of {run.unit}, to {run.goal}: {'cached' if run.cached else f'ran, as {run.why}'}")

    def remark(self, message: Message) -> None:
        if self._explains:
            self.warn(message)

    def warn(self, message: Message) -> None:
        tell(message.rendered)

    def changed(self, text: str) -> None:
        tell(text)

    def built(self, scene: str, target: str, files: list[str]) -> None:
        pass

    def succeeded(self, summary: str) -> None:
        tell(summary)

    def failed(self, error: KairoError) -> None:
        """The error itself is shown as it leaves the command."""


class _JsonReporter(Reporter):
    def __init__(self, explains: bool) -> None:
        super().__init__(explains)
        self._changes: list[str] = []

    def changed(self, text: str) -> None:
        self._changes.append(text)

    def stage_ran(self, run: StageRun) -> None:
        super().stage_ran(run)
        self._emit("stage", **{**asdict(run), "seconds": round(run.seconds, 4)})

    def explain(self, run: StageRun) -> None:
        """A stage's own line says why."""

    def warn(self, message: Message) -> None:
        self._emit("diagnostic", **asdict(message.diagnostic), rendered=message.rendered)

    def built(self, scene: str, target: str, files: list[str]) -> None:
        self._emit("artifact", unit=scene, target=target, files=files)

    def succeeded(self, summary: str) -> None:
        self._emit("finished", success=True, seconds=round(self.seconds, 4), changes=self._changes)

    def failed(self, error: KairoError) -> None:
        for message in messages_of(error):
            self.warn(message)
        self._emit("finished", success=False, seconds=round(self.seconds, 4), changes=self._changes)

    def _emit(self, reason: str, **fields: Any) -> None:
        print(json.dumps({"reason": reason, **fields}), flush=True)


@contextmanager
def reporting(message_format: str, explains: bool = False) -> Iterator[Reporter]:
    reporter = (_JsonReporter if message_format == "json" else Reporter)(explains)
    try:
        yield reporter
    except KairoError as error:
        reporter.failed(error)
        raise
