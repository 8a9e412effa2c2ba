"""Answers an editor's questions about one version of a source."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

from lark import Token

from kairo_plugins.stages.frontend import scopes, symbols, syntax, tokens
from kairo_plugins.stages.frontend.calls import Calls
from kairo_plugins.stages.frontend.modules import Module, Modules, beside, check_length, library_files
from kairo_plugins.stages.frontend.parser import lex
from kairo_plugins.stages.frontend.scopes import Place
from kairo_plugins.stages.frontend.statements import elaborate_module
from kairo_tool.api import Artifact, CompileError, Context, Span, Symbol


class SourceDocument:
    def __init__(self, context: Context, source: Artifact) -> None:
        self._calls = Calls(context)
        self._module, self._definitions = Module(source.unit, "", []), cache(symbols.of_definitions)
        try:
            check_length(source.unit, source.text, source.kind)
            self._module = Modules(self._calls).load(source.unit, source.text)
            for scene in elaborate_module(self._module, self._calls):
                self._calls.report_warnings(scene)
        except CompileError as error:
            for diagnostic in error.diagnostics:
                self._calls.report(diagnostic)
        self.diagnostics = list(self._calls.reported.values())

    def outline(self) -> Sequence[Symbol]:
        found = []
        for statement in self._module.statements:
            own = None
            if isinstance(statement, syntax.Scene):
                members = (
                    symbols.of_value(self._module, *named) for named in scopes.all_defined(statement.body)
                )
                own = Symbol(statement.name, "scene", place=statement.span, members=tuple(members))
            elif isinstance(statement, syntax.Function | syntax.Binding):
                own = self._definitions(self._module).get(statement.name)
            if own:
                found.append(replace(own, place=statement.span, last_line=statement.extent[1].line))
        return found

    def symbol_at(self, line: int, column: int) -> Symbol | None:
        for words in self._statements:
            for k, word in enumerate(words):
                is_here = word.line == line and 0 <= column - _start(word)[1] <= len(word)
                if is_here and word.type in ("NAME", "STRING"):
                    return self._meaning(words, k)
        return None

    def completions(self, line: int, column: int) -> Iterator[Symbol]:
        if call := self.call_around(line, column):
            for parameter in call[0].parameters:
                yield Symbol(f"{_name_in(parameter)}=", "argument", parameter)
        yield from (self._functions | self._values((line, column))).values()

    def call_around(self, line: int, column: int) -> tuple[Symbol, int] | None:
        at = line, column
        words = next((words for words in reversed(self._statements) if _start(words[0]) < at), [])
        words = [word for word in words if _start(word) < at]
        commas, depth, named = 0, 0, ""
        for k in reversed(range(len(words))):
            depth -= tokens.depth_change(words[k])
            if depth < 0:
                if words[k] == "(" and k and (function := self._functions.get(words[k - 1])):
                    names = list(map(_name_in, function.parameters))
                    position = commas + (words[k - 2 : k - 1] == ["|>"])
                    return function, names.index(named) if named in names else position
                commas, depth, named = 0, 0, ""
            elif not depth:
                named = words[k - 1] if words[k] == "=" and not commas else named
                commas += words[k] == ","
        return None

    def _meaning(self, words: Sequence[Token], k: int) -> Symbol | None:
        word, before, after = words[k], words[k - 1] if k else "", "".join(words[k + 1 : k + 2])
        if word.type == "STRING":
            path, span = word[1:-1], Span(self._module.path)
            file = str(library_files().get(path) or beside(span, path))
            return (
                Symbol(path, "file", f"import {word}", place=Span(file, length=0))
                if before == "import"
                else None
            )
        if after == "(" or before == "|>":
            return self._functions.get(word)
        if (
            after == "="
            and before in ("(", ",")
            and (call := self.call_around(*_start(word)))
            and words[0] != "fn"
        ):
            return call[0]
        for keyword, name in scopes.all_defined(self._module.statements):
            if scopes.place_of(name.span) == _start(word) and keyword not in ("size", "const"):
                return symbols.of_value(self._module, keyword, name)
        return self._values(_start(word)).get(word) or self._functions.get(word)

    def _values(self, at: Place) -> dict[str, Symbol]:
        blocks = [each for each in self._module.statements if isinstance(each, syntax.Block)]
        named = {
            name.text: (keyword, name)
            for keyword, name in scopes.visible(blocks, at)
            if keyword != "size" or name.text not in self._module.names()
        }
        return {text: symbols.of_value(self._module, *each) for text, each in named.items()}

    @cached_property
    def _functions(self) -> dict[str, Symbol]:
        """All that the whole file can name."""
        found = {
            symbol.name: symbol
            for symbol in (*symbols.built_in(), *map(symbols.of_op, self._calls.by_name.values()))
        }
        for name in self._module.names():
            with suppress(CompileError):  # it comes from two imports
                definition = self._module.find(name, Span(""))
                if symbol := definition and self._definitions(definition.module).get(name):
                    found[name] = symbol
        return found

    @cached_property
    def _statements(self) -> list[list[Token]]:
        return [words for words, _ in tokens.statements(lex(self._module.text)) if words]


def _start(word: Token) -> Place:
    return word.line or 1, word.column or 1


def _name_in(parameter: str) -> str:
    return re.split(r"\W", parameter)[0]
