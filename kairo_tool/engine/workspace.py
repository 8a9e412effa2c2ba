"""A request with its configuration, plugins and tools: all that the jobs of one build share."""

import os
from collections import defaultdict
from pathlib import PurePath

from kairo_tool.diagnostics import CompileError, Diagnostic
from kairo_tool.engine import libraries
from kairo_tool.engine.cache import Cache
from kairo_tool.engine.inputs import Files
from kairo_tool.engine.messages import Listener, render, rendering_errors
from kairo_tool.engine.pipeline import Pipeline
from kairo_tool.engine.plugins import load_plugins
from kairo_tool.engine.request import Request
from kairo_tool.engine.stage import Settings
from kairo_tool.engine.stage_options import StageOptions
from kairo_tool.errors import KairoError
from kairo_tool.float_mode import default_float_mode
from kairo_tool.project.config import Config
from kairo_tool.project.layout import CONFIG_NAME
from kairo_tool.project.lock import INSTALLED, Versions
from kairo_tool.runtime import devices
from kairo_tool.tools import llvm
from kairo_tool.tools.storage import cache_folder, digest_json
from kairo_tool.tools.toolbox import Toolbox


class Workspace:
    @default_float_mode()
    def __init__(self, request: Request, listener: Listener) -> None:
        self.request = request
        self.listener = listener
        self.files = Files(request)
        self.cache = Cache(cache_folder())
        with rendering_errors(self.files):
            self.config = read_config(request, self.files)
            self.plugins = load_plugins(request.root, self._read_local_plugins())
            options = StageOptions(self.config, self.plugins.passes, request)
            targets = (target.name for target in self.plugins.targets)
            self.pipeline = Pipeline(self.config, self.plugins.stages, options, targets)
        self.used_distributions: set[str] = set()
        """Those whose stages, ops or passes have had a part in a job."""
        self.used_passes: set[str] = set()
        self._plugin_files: set[str] = set()
        loaded = sorted(map(self.files.portable, self.plugins.read_when_loaded))
        self.code_digest = digest_json([self.plugins.digest, list(map(self.use_plugin_file, loaded))])
        """Of all the code that a stage may run, and of what it read while it was loaded."""
        devices.add(self.plugins.devices)
        rates = self.config.project.rates
        rates["audio"] = next(iter(request.input_rates.values()), rates["audio"])
        gradients = request.gradients or self.config.project.gradients
        self.settings = Settings(rates, dict(request.defines), dict(request.input_rates), gradients)
        choice = llvm.effective_choice(self.config.tools.llvm, request.root)
        online = not request.is_offline
        self.toolbox = Toolbox(lambda: llvm.provide(choice, self._notify, online), online, request.root)

    def use_plugin_file(self, path: str) -> str:
        """Count a file that a plugin's code reads among the build's inputs. Gives its digest."""
        self._plugin_files.add(path)
        return self.files.use(path)[1]

    def changed_inputs(self) -> list[str]:
        """What has changed on disk since the build saw it."""
        return [
            *self.files.changed(),
            *map(self.files.portable, self.plugins.changed()),
            *self.toolbox.changed(),
        ]

    def versions(self) -> Versions:
        """Of all that the build has used, for the lock."""
        plugins = self.plugins.used_with(self.used_distributions)
        others = set(map(self.files.portable, self.plugins.files)) - set(
            map(self.files.portable, plugins.files)
        )
        digests = defaultdict(set)
        for path in map(self.files.resolve, self._plugin_files - others):
            if os.path.isfile(self.files.root / path):  # noqa: PTH113 - never raises
                # A path that leaves the project may differ on another machine.
                digests[PurePath(path).name if path.startswith("../") else path].add(self.files.digest(path))
        return {
            "tools": self.toolbox.versions(),
            "plugins": plugins.versions,
            "plugin-files": {
                name: {"version": "local", "sha256": digest_json(sorted(each))}
                for name, each in sorted(digests.items())
            },
            "libraries": libraries.versions(plugins.requirements, plugins.local_files),
            INSTALLED: self.plugins.versions,
        }

    def _read_local_plugins(self) -> dict[str, str]:
        texts = {}
        for path in self.files.each_once(self.config.project.plugins):
            try:
                texts[str(PurePath(path))] = self.files.read_text(path)
            except KairoError as error:
                place = self.config.places.string(path, "project", "plugins")
                raise CompileError.at(place, str(error)) from None
        return texts

    def _notify(self, text: str) -> None:
        self.listener.warn(render(Diagnostic(text, severity="warning"), self.files))


def read_config(request: Request, files: Files) -> Config:
    return Config.parse(files.read_text(CONFIG_NAME)) if request.in_project else Config.default("kairo")
