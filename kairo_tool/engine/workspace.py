"""A request with its configuration, plugins and tools: all that the jobs of one build share."""

import os
from pathlib import PurePath

from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.cache import Cache
from kairo_tool.engine.inputs import Files
from kairo_tool.engine.messages import Listener, render, rendering_errors
from kairo_tool.engine.pipeline import Pipeline
from kairo_tool.engine.plugins import load_plugins
from kairo_tool.engine.request import Request
from kairo_tool.engine.stage import Settings
from kairo_tool.errors import KairoError
from kairo_tool.project.config import Config
from kairo_tool.project.layout import CONFIG_NAME
from kairo_tool.runtime import devices
from kairo_tool.tools import llvm
from kairo_tool.tools.storage import cache_folder
from kairo_tool.tools.toolbox import Toolbox


class Workspace:
    def __init__(self, request: Request, listener: Listener) -> None:
        self.request = request
        self.listener = listener
        self.files = Files(request)
        self.cache = Cache(cache_folder())
        with rendering_errors(self.files):
            self.config = read_config(request, self.files)
            self.plugins = load_plugins(request.root, self._read_local_plugins())
            self.pipeline = Pipeline(self.config, self.plugins.stages, self.plugins.passes)
        devices.add(self.plugins.devices)
        rates = self.config.project.rates
        rates["audio"] = next(iter(request.input_rates.values()), rates["audio"])
        self.settings = Settings(rates, dict(request.defines), dict(request.input_rates))
        choice = llvm.effective_choice(self.config.tools.llvm, request.root)
        online = not request.is_offline
        self.toolbox = Toolbox(lambda: llvm.provide(choice, self._notify, online), may_download=online)

    def source_paths(self) -> list[str]:
        if self.request.source:
            return [self.request.source]
        patterns = self.config.project.sources
        matches = {pattern: self.files.match(pattern) for pattern in patterns}
        paths = sorted({path for found in matches.values() for path in found})
        # A wildcard may match nothing, as long as something is left to build.
        faults = [self._unmatched(p) for p in patterns if not matches[p] and not (paths and _has_wildcard(p))]
        if faults:
            raise CompileError(*faults)
        return paths

    def read_source(self, path: str) -> Artifact:
        return Artifact(source_kind(path), path, self.files.read_text(path))

    def _read_local_plugins(self) -> dict[str, str]:
        texts = {}
        for path in self.config.project.plugins:
            try:
                texts[os.path.normpath(path)] = self.files.read_text(path)
            except KairoError as error:
                raise CompileError.at(self._place_of(path, "plugins"), str(error)) from None
        return texts

    def _unmatched(self, pattern: str) -> Diagnostic:
        message, hint = f"no file matches '{pattern}'", ""
        if (self.request.root / pattern).is_dir():
            hint = f"it is a folder; name the files in it, as in '{PurePath(pattern)}/*.kairo'"
        elif not _has_wildcard(pattern):
            try:
                self.files.read(pattern)
            except KairoError as error:
                message = str(error)
        return Diagnostic(message, self._place_of(pattern, "sources"), hint)

    def _place_of(self, entry: str, key: str) -> Span:
        return self.config.places.string(entry, "project", key)

    def _notify(self, text: str) -> None:
        self.listener.warn(render(Diagnostic(text, severity="warning"), self.files))


def read_config(request: Request, files: Files) -> Config:
    return Config.parse(files.read_text(CONFIG_NAME)) if request.in_project else Config.default("kairo")


def source_kind(path: str) -> str:
    return PurePath(path).suffix.lower()


def _has_wildcard(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")
