"""Loads plugins and gathers what they add. Every fault is reported by the plugin's name."""

import itertools
import traceback
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.lib import introspect

from kairo_tool.engine import libraries
from kairo_tool.engine.fingerprints import digest_code, installed_distributions, stamp_of, tree
from kairo_tool.engine.local_plugins import forget_imports, importing_afresh, run_file
from kairo_tool.engine.messages import describe_crash
from kairo_tool.engine.passes import Pass
from kairo_tool.engine.plugin_files import PluginFiles, watching
from kairo_tool.engine.registry import HOST, LOCAL, Plugin, gather, refuse_clashes
from kairo_tool.engine.stage import Stage
from kairo_tool.errors import KairoError
from kairo_tool.runtime.driver import Device
from kairo_tool.tools.storage import digest_json

if TYPE_CHECKING:
    from kairo_tool.codegen.kernel import Kernel
    from kairo_tool.codegen.target import Target
    from kairo_tool.ir.op import Op
    from kairo_tool.ir.primitive import Primitive
    from kairo_tool.ir.program import Rewrite

_HOST_PACKAGES = ("kairo_tool", "kairo_templates")


@dataclass(frozen=True)
class Plugins:
    all: tuple[Plugin, ...]
    code: Mapping[Path, str] = field(repr=False)
    """The digest of each installed package, template folder and pass's script."""
    digest: str
    """Of all code that a stage may run, the host's and the libraries' included."""
    versions: Mapping[str, dict[str, str]]
    """For the lock file: of each distribution, and each of the project's own plugins."""
    watched: Mapping[str, PluginFiles] = field(repr=False)
    """For each distribution that is not Kairo's, and last for the project's own plugins."""
    required: Mapping[str, list[str]] = field(repr=False)
    """What each of those distributions says that it needs."""
    read_when_loaded: tuple[str, ...] = field(repr=False)
    stamps: Mapping[Path, object] = field(repr=False)
    """Of the code that may be read in mid-build, from when it was hashed."""

    @property
    def watchers(self) -> tuple[PluginFiles, ...]:
        return tuple(self.watched.values())

    @property
    def requirements(self) -> list[str]:
        return [line for lines in self.required.values() for line in lines]

    @property
    def local_files(self) -> list[Path]:
        """The project's own plugins, and what they have opened."""
        return list(map(Path, [*self.watched[LOCAL].plugins, *self.watched[LOCAL].stamps.copy()]))

    def distributions_of(
        self, stage: Stage, goal: str, ops: Container[str], passes: Container[str]
    ) -> set[str]:
        """Those that bring this stage or goal, or any of these ops and passes, but for Kairo's and the
        project's."""
        return self.required.keys() & {
            plugin.distribution
            for plugin in self.all
            if plugin.has_stage(stage)
            or any(target.makes == goal for target in plugin.targets)
            or any(op.qualified_name in ops for op in plugin.ops)
            or any(each.name in passes for each in plugin.passes)
        }

    def used_with(self, distributions: Iterable[str]) -> "Plugins":
        """Without the installed distributions that have no part in a build which used these."""
        always = (plugin.distribution for plugin in self.all if plugin.is_always_used)
        unused = self.required.keys() - {*distributions, *always}
        return replace(
            self,
            versions={name: entry for name, entry in self.versions.items() if name not in unused},
            watched={name: watcher for name, watcher in self.watched.items() if name not in unused},
            required={name: lines for name, lines in self.required.items() if name not in unused},
        )

    @property
    def files(self) -> list[str]:
        """The modules and data that plugins have opened so far, besides their packages."""
        return [path for watcher in self.watchers for path in watcher.stamps.copy()]

    def changed(self) -> list[str]:
        """The files that are no longer what the plugins, or their digest, were made of."""
        edited = [str(path) for path, stamp in self.stamps.items() if stamp_of(path) != stamp]
        return edited + [path for watcher in self.watchers for path in watcher.changed()]

    @property
    def local_code(self) -> list[Path]:
        return [path for plugin in self.all if plugin.origin == LOCAL for path in plugin.read_later]

    @property
    def devices(self) -> tuple[Device, ...]:
        return tuple(device for plugin in self.all for device in plugin.devices)

    @cached_property
    def stages(self) -> dict[str, Stage]:
        return {stage.name: stage.for_targets(self.targets) for plugin in self.all for stage in plugin.stages}

    @property
    def targets(self) -> tuple["Target", ...]:
        return tuple(target for plugin in self.all for target in plugin.targets)

    @property
    def primitives(self) -> tuple[type["Primitive"], ...]:
        return tuple(primitive for plugin in self.all for primitive in plugin.primitives)

    @property
    def rewrites(self) -> list["Rewrite"]:
        return sorted((each for plugin in self.all for each in plugin.rewrites), key=lambda each: each.order)

    @property
    def kernels(self) -> tuple[type["Kernel[Any]"], ...]:
        return tuple(kernel for plugin in self._own_first for kernel in plugin.kernels)

    @property
    def _own_first(self) -> list[Plugin]:
        return sorted(self.all, key=lambda plugin: not plugin.is_built_in)

    @property
    def ops(self) -> tuple["Op", ...]:
        """Kairo's own come first, so that by name a later one hides them."""
        return tuple({op.qualified_name: op for plugin in self._own_first for op in plugin.ops}.values())

    @property
    def passes(self) -> tuple[Pass, ...]:
        return tuple(each for plugin in self.all for each in plugin.passes)

    @property
    def template_folders(self) -> tuple[Path, ...]:
        """The project's own come first."""
        return tuple(folder for plugin in reversed(self.all) for folder in plugin.template_folders)

    def culprit(self, error: BaseException, stage: Stage) -> Plugin:
        """The plugin whose code ran last before an error. A stage may have called another plugin's op."""
        for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
            for plugin in self.all:
                if f"{frame.f_globals.get('__name__')}.".startswith(f"{plugin.module}."):
                    return plugin
        return next(plugin for plugin in self.all if plugin.has_stage(stage))


@dataclass(frozen=True)
class _Local:
    key: object
    plugins: tuple[Plugin, ...]
    watcher: PluginFiles
    read_when_loaded: tuple[str, ...]


_last_local: _Local | None = None


def load_plugins(root: Path, texts: Mapping[str, str]) -> Plugins:
    """The installed plugins, and a project's own, given as source texts by path."""
    installed = _load_installed()
    local = _load_local(root.absolute(), texts, installed)
    plugins = (*installed.all, *local.plugins)
    refuse_clashes(plugins)
    later = [path for plugin in plugins for path in plugin.read_later]
    stamps = _stamps(later) | dict(installed.stamps)
    read_later = {path: digest_code(path) for path in later}
    versions = dict(installed.versions)
    for plugin in local.plugins:
        content = digest_json([texts[plugin.name], *(read_later[path] for path in plugin.read_later)])
        name = plugin.name if not Path(plugin.name).is_absolute() else Path(plugin.name).name
        versions[name] = {"version": "local", "sha256": content}
    watched = {**installed.watched, LOCAL: local.watcher}
    # Another's plugin may import any library, whatever it declares.
    importable = sorted({path.stem for path in installed_distributions()}) if any(watched.values()) else []
    everything = digest_json([installed.digest, dict(texts), list(read_later.values()), importable])
    read_when_loaded = (*installed.read_when_loaded, *local.read_when_loaded)
    code = {**installed.code, **read_later}
    return Plugins(plugins, code, everything, versions, watched, installed.required, read_when_loaded, stamps)


@cache
def _load_installed() -> Plugins:
    """Python imports a module once, so the digest of that moment holds for the life of the process."""
    entry_points = sorted(metadata.entry_points(group="kairo"), key=lambda entry: (entry.name, entry.value))
    packages = {entry.dist: _packages_of(entry.dist, entry_points) for entry in entry_points if entry.dist}
    places = {name: _locate(name) for name in sorted({*_HOST_PACKAGES}.union(*packages.values()))}
    others = {
        each.name: [path for name in packages[each] for path in places[name]]
        for each in packages
        if each.name != HOST
    }
    stamps = _stamps([*itertools.chain(*others.values()), *places["kairo_templates"]])
    code = {path: digest_code(path) for paths in places.values() for path in paths}
    watched = {name: PluginFiles(paths, code) for name, paths in others.items()}
    origins = {distribution: f"{distribution.name} {distribution.version}" for distribution in packages}
    plugins = []
    for entry in entry_points:
        with _blaming(entry.name), watching(*watched.values()):
            plugins.append(gather(entry.name, origins[entry.dist] if entry.dist else "", entry.load()))
    required = {each.name: each.requires or [] for each in packages}
    versions = {}
    for distribution, names in packages.items():
        content = digest_json([code[path] for name in sorted(names) for path in places[name]])
        versions[distribution.name] = {"version": distribution.version, "sha256": content}
    everything = digest_json(
        [list(code.values()), libraries.installed(itertools.chain(*required.values())), _numpy_code()]
    )
    required.pop(HOST, None)
    read = tuple(path for watcher in watched.values() for path in watcher.stamps)
    return Plugins(tuple(plugins), code, everything, versions, watched, required, read, stamps)


def _packages_of(distribution: metadata.Distribution, entries: Iterable[metadata.EntryPoint]) -> set[str]:
    """The top-level packages and modules that its entry points name, and the others that it installed."""
    named = {entry.module.partition(".")[0] for entry in entries if entry.dist is distribution}
    if distribution.name == HOST:
        return named.union(_HOST_PACKAGES)
    installed = {file.parts[0].removesuffix(".py") for file in distribution.files or ()}
    return named | {name for name in installed if name.isidentifier() and not name.startswith("__")}


def _load_local(root: Path, texts: Mapping[str, str], installed: Plugins) -> _Local:
    """They run once, and again whenever anything that they have read has changed."""
    global _last_local
    files = {path: root / path for path in texts}
    watcher, key = PluginFiles(files.values(), installed.code), (root, list(texts.items()))
    if not texts:
        return _Local(key, (), watcher, ())
    if _last_local:
        if _last_local.key == key and not _last_local.watcher.changed():
            return _last_local
        forget_imports(_last_local.watcher)
    _last_local = _Local(None, (), watcher, ())  # so that what a failed load imported is forgotten too
    plugins = []
    with importing_afresh([root, *(file.parent for file in files.values())], watcher):
        for path, text in texts.items():
            with _blaming(path), watching(*installed.watchers, watcher):
                plugins.append(gather(path, LOCAL, run_file(files[path], text)))
    _last_local = _Local(key, tuple(plugins), watcher, tuple(watcher.stamps))
    return _last_local


def _stamps(paths: Iterable[Path]) -> dict[Path, object]:
    return {each: stamp_of(each) for path in paths for each in tree(path)}


def _numpy_code() -> list[str]:
    """The processor's extensions that NumPy uses here, as constants are folded with it. `kairo` allows
    none."""
    loops = introspect.opt_func_info("^exp$", "float64").get("exp", {})
    return [loop["current"] for loop in loops.values()]


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except KairoError as error:
        raise KairoError(f"plugin '{name}' cannot be loaded: {error}") from error
    except (Exception, SystemExit) as error:
        raise KairoError(f"plugin '{name}' cannot be loaded: {describe_crash(error)}") from error


def _locate(package: str) -> list[Path]:
    spec = find_spec(package)
    if spec is None:
        return []
    return [Path(path) for path in spec.submodule_search_locations or filter(None, [spec.origin])]
