"""The protocol's requests, on pygls."""

import asyncio
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from kairo_tool.diagnostics import Diagnostic, Span
from kairo_tool.engine.editing import Symbol
from kairo_tool.errors import KairoError
from kairo_tool.lsp.analysis import Analysis

_SECONDS_OF_QUIET = 0.02
"""Edits that come sooner after one another are checked together."""
_KINDS = {
    "scene": (lsp.SymbolKind.Class, lsp.CompletionItemKind.Class),
    "function": (lsp.SymbolKind.Function, lsp.CompletionItemKind.Function),
    "constant": (lsp.SymbolKind.Constant, lsp.CompletionItemKind.Constant),
    "variable": (lsp.SymbolKind.Variable, lsp.CompletionItemKind.Variable),
    "input": (lsp.SymbolKind.Field, lsp.CompletionItemKind.Field),
    "output": (lsp.SymbolKind.Property, lsp.CompletionItemKind.Property),
    "argument": (lsp.SymbolKind.Key, lsp.CompletionItemKind.Property),
    "keyword": (lsp.SymbolKind.Key, lsp.CompletionItemKind.Keyword),
}
_FIRST_OFFERED = ("argument", "variable", "input")


class Server(LanguageServer):
    def __init__(self) -> None:
        # pygls would apply a partial change to lines that it also cuts at form feeds and the like.
        super().__init__("kairo", version("kairo-tool"), lsp.TextDocumentSyncKind.Full)
        self._analyses: dict[str, Analysis] = {}
        self._due: asyncio.TimerHandle | None = None

    def analysis(self, uri: str) -> Analysis:
        if uri not in self._analyses:
            texts = {path_of(each): own.source for each, own in self.workspace.text_documents.items()}
            self._analyses[uri] = Analysis(path_of(uri), texts)
        return self._analyses[uri]

    def changed(self, uri: str, is_deep: bool = False) -> None:
        """Any other open file may import this one."""
        self._analyses.clear()
        if self._due:
            self._due.cancel()
        others = [other for other in self.workspace.text_documents if other != uri]
        self._check_soon([uri, *others], is_deep)

    def _check_soon(self, uris: list[str], is_deep: bool) -> None:
        def check() -> None:
            if (uri := uris[0]) in self.workspace.text_documents:
                self._publish(uri)
                if is_deep:
                    shallow = self.analysis(uri).diagnostics
                    self.analysis(uri).check_deeply()
                    if self.analysis(uri).diagnostics != shallow:
                        self._publish(uri)
            if uris[1:]:
                self._check_soon(uris[1:], is_deep=False)

        self._due = asyncio.get_running_loop().call_later(_SECONDS_OF_QUIET, check)

    def _publish(self, uri: str) -> None:
        faults = (each for each in self.analysis(uri).diagnostics if each.severity in ("error", "warning"))
        found, own = [self._diagnostic(uri, each) for each in faults], self.workspace.get_text_document(uri)
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, found, own.version))

    def _diagnostic(self, uri: str, fault: Diagnostic) -> lsp.Diagnostic:
        """One in another file stands where this file leads to it, or else at the top."""
        message, notes = fault.message + f"\nhint: {fault.hint}" * bool(fault.hint), list(fault.notes)
        place = fault.place if isinstance(fault.place, Span) else None
        if place and self.location(uri, place).uri != uri:
            message, notes = f"{place.file}:{place.line}: {message}", [("it is here", place), *notes]
            place = next((span for _, span in notes if self.location(uri, span).uri == uri), None)
        return lsp.Diagnostic(
            self.location(uri, place).range if place else lsp.Range(lsp.Position(0, 0), lsp.Position(0, 0)),
            message,
            lsp.DiagnosticSeverity.Error if fault.severity == "error" else lsp.DiagnosticSeverity.Warning,
            source="kairo",
            related_information=[
                lsp.DiagnosticRelatedInformation(self.location(uri, at), text) for text, at in notes
            ],
        )

    def lines(self, uri: str) -> list[str]:
        with suppress(OSError, ValueError):
            return re.split(r"\r\n?|\n", self.workspace.get_text_document(uri).source)
        return []

    def location(self, uri: str, span: Span) -> lsp.Location:
        """`uri` is the file whose analysis gave the span."""
        path = self.analysis(uri).path_of(span)
        uri = next(
            (each for each in (uri, *self.workspace.text_documents) if path_of(each) == path), path.as_uri()
        )
        line = "".join(self.lines(uri)[span.line - 1 : span.line])
        units = (
            self.workspace.position_codec.client_num_units(line[: span.column - 1 + n])
            for n in (0, span.length)
        )
        return lsp.Location(uri, lsp.Range(*(lsp.Position(span.line - 1, n) for n in units)))

    def place(self, uri: str, position: lsp.Position) -> tuple[int, int]:
        own = self.workspace.position_codec.position_from_client_units(
            [f"{x}\n" for x in self.lines(uri)], position
        )
        return own.line + 1, own.character + 1

    def symbol_at(self, uri: str, position: lsp.Position) -> Symbol | None:
        document = self.analysis(uri).document
        return document.symbol_at(*self.place(uri, position)) if document else None


def path_of(uri: str) -> Path:
    """A text that has no file yet counts as one in the server's folder."""
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(os.path.realpath(path or re.sub(r"\W", "_", uri) + ".kairo"))


def _markdown(text: str) -> lsp.MarkupContent:
    return lsp.MarkupContent(lsp.MarkupKind.Markdown, text)


server = Server()


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
def _opened(params: lsp.DidOpenTextDocumentParams) -> None:
    server.changed(params.text_document.uri, is_deep=True)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def _saved(params: lsp.DidSaveTextDocumentParams) -> None:
    server.changed(params.text_document.uri, is_deep=True)


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def _edited(params: lsp.DidChangeTextDocumentParams) -> None:
    server.changed(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: lsp.DidCloseTextDocumentParams) -> None:
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(params.text_document.uri, []))
    server.changed(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def _hover(params: lsp.HoverParams) -> lsp.Hover | None:
    if not (symbol := server.symbol_at(params.text_document.uri, params.position)) or not symbol.label:
        return None
    return lsp.Hover(_markdown(f"```kairo\n{symbol.label}\n```\n\n{symbol.documentation}".strip()))


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def _definition(params: lsp.DefinitionParams) -> lsp.Location | None:
    symbol = server.symbol_at(params.text_document.uri, params.position)
    return server.location(params.text_document.uri, symbol.place) if symbol and symbol.place else None


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION)
def _completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    uri = params.text_document.uri
    document = server.analysis(uri).document
    return [
        lsp.CompletionItem(
            symbol.name,
            kind=_KINDS[symbol.kind][1],
            detail=symbol.label,
            documentation=symbol.documentation,
            sort_text=f"{symbol.kind not in _FIRST_OFFERED:d}{symbol.name}",
        )
        for symbol in (document.completions(*server.place(uri, params.position)) if document else ())
    ]


@server.feature(lsp.TEXT_DOCUMENT_SIGNATURE_HELP, lsp.SignatureHelpOptions(trigger_characters=["(", ","]))
def _signature(params: lsp.SignatureHelpParams) -> lsp.SignatureHelp | None:
    uri = params.text_document.uri
    document = server.analysis(uri).document
    if not (call := document and document.call_around(*server.place(uri, params.position))):
        return None
    function, active = call
    parameters = [lsp.ParameterInformation(label) for label in function.parameters]
    return lsp.SignatureHelp(
        [lsp.SignatureInformation(function.label, function.documentation, parameters)], 0, active
    )


@server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def _symbols(params: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
    uri = params.text_document.uri

    def entries(symbols: tuple[Symbol, ...]) -> Iterator[lsp.DocumentSymbol]:
        for symbol in symbols:
            assert symbol.place
            name = server.location(uri, symbol.place).range
            whole = lsp.Range(name.start, lsp.Position(symbol.last_line, 0)) if symbol.last_line else name
            members = list(entries(symbol.members))
            yield lsp.DocumentSymbol(
                symbol.name, _KINDS[symbol.kind][0], whole, name, symbol.label, children=members
            )

    document = server.analysis(uri).document
    return list(entries(tuple(document.outline()))) if document else []


@server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def _format(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
    uri = params.text_document.uri
    lines = server.lines(uri)
    try:
        text = server.analysis(uri).formatted("\n".join(lines))
    except KairoError:  # its diagnostics say why
        return None
    whole = lsp.Range(lsp.Position(0, 0), lsp.Position(len(lines), 0))
    return [] if text == "\n".join(lines) else [lsp.TextEdit(whole, text)]
