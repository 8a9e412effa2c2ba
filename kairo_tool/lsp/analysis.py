"""Checks a file as the editor has it, with the settings and the plugins of its project."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine.driver import check
from kairo_tool.engine.editing import Document, editing_step
from kairo_tool.engine.job import Job
from kairo_tool.engine.messages import Listener, Message, describe_crash
from kairo_tool.engine.request import Request
from kairo_tool.engine.sources import read_source
from kairo_tool.engine.workspace import Workspace
from kairo_tool.errors import KairoError


class _Silent(Listener):
    def hear(self, message: Message) -> None:
        pass

    def warn(self, message: Message) -> None:
        pass


class Analysis:
    def __init__(self, path: Path, texts: Mapping[Path, str]) -> None:
        """`texts` are those of all open files. Where the project is at fault, the file is read without it."""
        self._request, self._texts = Request.for_path(path), texts
        self.document: Document | None = None
        self.diagnostics: list[Diagnostic] = []
        for request in (self._request, replace(self._request, in_project=False)):
            try:
                self.document = self._read(request)
            except Exception as error:
                self.diagnostics = self.diagnostics or _faults(error)
            else:
                self.diagnostics += self.document.diagnostics
                break

    def check_deeply(self) -> None:
        """Adds what the later stages find, as `kairo check` does. That takes longer."""
        if all(diagnostic.severity != "error" for diagnostic in self.diagnostics):
            try:
                self.diagnostics = check(self._workspace(self._request)).warnings
            except Exception as error:
                self.diagnostics = _faults(error)

    def formatted(self, text: str) -> str:
        stage = editing_step(self._workspace(replace(self._request, in_project=False)))[1]
        return stage.formatted(str(self._request.source), text)

    def path_of(self, span: Span) -> Path:
        return Path(os.path.realpath(self._request.root / span.file))

    def _workspace(self, request: Request) -> Workspace:
        workspace = Workspace(request, _Silent())
        for path, text in self._texts.items():
            workspace.files.assume(str(path), text)
        return workspace

    def _read(self, request: Request) -> Document:
        workspace = self._workspace(request)
        (step, stage), source = editing_step(workspace), read_source(workspace, str(request.source))
        return stage.document(Job(workspace, step, source, "", ""), replace(source, kind=".kairo"))


def _faults(error: Exception) -> list[Diagnostic]:
    if isinstance(error, CompileError):
        return list(error.diagnostics)
    return [Diagnostic(str(error) if isinstance(error, KairoError) else describe_crash(error))]
