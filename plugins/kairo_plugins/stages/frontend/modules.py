"""Source files and what they import."""

import posixpath
from dataclasses import dataclass, field
from importlib import resources
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING

from kairo_plugins.stages.frontend import habits, syntax
from kairo_plugins.stages.frontend.calls import Calls, Term, located
from kairo_plugins.stages.frontend.parser import parse_file
from kairo_tool.api import CompileError, Diagnostic, Span

if TYPE_CHECKING:
    from kairo_plugins.stages.frontend.environment import Variable

MOST_NESTED_IMPORTS = 64
_MOST_MEGABYTES = {".kairo": 4, ".json": 16, ".mlir": 256}
LIBRARY = "std/"
_LIBRARY_KEY = '"'
"""No import can spell a path with it."""


@dataclass(eq=False)
class Definition:
    """A top-level `fn` or `const`."""

    statement: syntax.Function | syntax.Binding | syntax.Invalid
    module: "Module"
    term: Term | None = None
    """A constant's value, once it has been needed."""
    failed: bool = False


@dataclass(eq=False)
class Module:
    path: str
    text: str
    statements: list[syntax.Statement]
    values: list[tuple[str, "Variable"]] = field(default_factory=list)
    """Each that its statements have named, for editors."""
    scenes: list[syntax.Scene] = field(default_factory=list)
    own: dict[str, Definition] = field(default_factory=dict)
    imported: dict[str, list[Definition]] = field(default_factory=dict)
    complete: bool = True
    """False if an import failed, so that an unknown name need not be an error of its own."""

    @property
    def is_library(self) -> bool:
        return self.path.startswith(_LIBRARY_KEY)

    @property
    def file(self) -> str:
        return str(library_files()[self.path.removeprefix(_LIBRARY_KEY)]) if self.is_library else self.path

    def find(self, name: str, span: Span) -> Definition | None:
        """Its own definitions hide imported ones, and those of the user's files hide the library's."""
        found = [self.own[name]] if name in self.own else self.imported.get(name, [])
        found = [definition for definition in found if not definition.module.is_library] or found
        if len(found) > 1:
            notes = tuple(("defined here", definition.statement.span) for definition in found)
            raise CompileError(Diagnostic(f"'{name}' comes from more than one import", span, notes=notes))
        return found[0] if found else None

    def names(self) -> list[str]:
        return [*self.own, *self.imported]


def library_files() -> dict[str, Traversable]:
    """By the name that imports each."""
    folder = resources.files(__package__) / "std"
    return {LIBRARY + file.name.removesuffix(".kairo"): file for file in folder.iterdir()}


def library_with(function: str) -> str | None:
    """The import that would bring it."""
    files = sorted(library_files().items())
    return next((name for name, file in files if f"\nfn {function}(" in file.read_text("utf-8")), None)


def check_length(path: str, text: str, kind: str) -> None:
    if len(text) > (most := _MOST_MEGABYTES[kind]) * 10**6:
        hint = "large arrays belong in files that `load` reads, or in inputs"
        raise CompileError(Diagnostic(f"{path} is longer than the limit of {most} MB", hint=hint))


def beside(span: Span, path: str) -> str:
    """A path that a source gives relative to itself, from the project's root.

    A `..` stays in it, since after a symbolic link only the file system knows where it leads.
    """
    return posixpath.join(posixpath.dirname(span.file), path.replace("\\", "/"))


def _define_as_failed(module: Module, statement: syntax.Statement) -> None:
    names = statement.names if isinstance(statement, syntax.Invalid) else syntax.defined_names(statement)
    for name in names:
        stand_in = syntax.Invalid(statement.span, [], [name], is_import=False)
        module.own.setdefault(name, Definition(stand_in, module))


class Modules:
    def __init__(self, calls: Calls) -> None:
        self.calls = calls
        self.loaded: dict[str, Module] = {}
        self.loading: list[str] = []

    def defines(self) -> list[str]:
        """The names given to `-D` that these files declare."""
        declared = {
            name
            for module in self.loaded.values()
            for name, definition in module.own.items()
            if isinstance(definition.statement, syntax.Binding)
        }
        return sorted(declared.intersection(self.calls.context.settings.defines))

    def load(self, path: str, text: str, place: Span | None = None) -> Module:
        path = path if place else self.calls.context.resolve(path)
        module = Module(path, text, parse_file(text, place or path, self.calls.report))
        self.loading.append(path)
        for statement in module.statements:
            try:
                self._add(module, statement)
            except CompileError as error:
                module.complete &= not isinstance(statement, syntax.Import)
                _define_as_failed(module, statement)
                for diagnostic in error.diagnostics:
                    self.calls.report(diagnostic)
        self.loaded[self.loading.pop()] = module
        return module

    def _add(self, module: Module, statement: syntax.Statement) -> None:
        match statement:
            case syntax.Import():
                self._import(module, statement)
            case syntax.Scene():
                module.scenes.append(statement)
            case syntax.Invalid():
                module.complete &= not statement.is_import
                _define_as_failed(module, statement)
            case syntax.Function(name=name) | syntax.Binding(keyword="const", name=name):
                if name in module.own and not isinstance(module.own[name].statement, syntax.Invalid):
                    notes = (("first defined here", module.own[name].statement.span),)
                    raise CompileError(Diagnostic(f"'{name}' is defined twice", statement.span, notes=notes))
                module.own[name] = Definition(statement, module)
            case syntax.Binding(keyword=""):
                hint = (
                    habits.PROCESS if statement.name == "process" else f"write const {statement.name} = ..."
                )
                raise CompileError.at(statement.span, "this statement belongs inside a scene", hint)
            case _:
                hint = "a file holds import, const, fn and scene"
                raise CompileError.at(statement.span, "this statement belongs inside a scene", hint)

    def _import(self, module: Module, statement: syntax.Import) -> None:
        other = self._library(statement) if statement.path.startswith(LIBRARY) else self._file(statement)
        module.complete &= other.complete
        own = {name: [d] for name, d in other.own.items() if not (other.is_library and name.startswith("_"))}
        for name, definitions in (other.imported | own).items():
            module.imported[name] = list(dict.fromkeys([*module.imported.get(name, []), *definitions]))

    def _library(self, statement: syntax.Import) -> Module:
        """All of it stands at the import, so that messages point into the user's own files."""
        name, files = statement.path.removesuffix(".kairo"), library_files()
        if name not in files:
            hint = f'it has {", ".join(sorted(files))}; a file of your own is "./{statement.path}"'
            raise CompileError.at(statement.span, f"the standard library has no '{name}'", hint)
        key = _LIBRARY_KEY + name
        return self.loaded.get(key) or self.load(key, files[name].read_text("utf-8"), statement.span)

    def _file(self, statement: syntax.Import) -> Module:
        path = self.calls.context.resolve(beside(statement.span, statement.path))
        if path in self.loading:
            chain = " -> ".join([*self.loading[self.loading.index(path) :], path])
            raise CompileError.at(statement.span, f"the imports form a cycle: {chain}")
        if len(self.loading) > MOST_NESTED_IMPORTS:
            raise CompileError.at(
                statement.span, f"imports are nested beyond the limit of {MOST_NESTED_IMPORTS}"
            )
        if path not in self.loaded:
            with located(statement.span):
                text = self.calls.context.read_text(path)
            check_length(path, text, ".kairo")
            self.load(path, text)
        return self.loaded[path]
