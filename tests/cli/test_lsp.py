"""`kairo lsp`, through a real client; and the highlighters."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pygments.lexers
import pygments.token
import pytest

from kairo_plugins.stages.frontend.tokens import KEYWORDS
from support import write_project

pytest_lsp, lsp = pytest.importorskip("pytest_lsp"), pytest.importorskip("lsprotocol.types")
ROOT = Path(__file__).parents[2]
SOURCE = """import "lib.kairo"
import "std/nn"
const LOW = 2kHz
scene S {
  in x: stream<f32>(sample_rate=44100)
  in w: tensor<f32>[N, 4]
  param cutoff: f32 = 1kHz
  let note = "🎸 ü"; let shaped = soft(x)
  flow(steps=2) { let inner = 1 }
  out y = shaped |> lpf(cutoff, q=2) |> crush()
  out p = softmax(w) * N
}
"""
LIBRARY = "\n# Rounds peaks off.\nfn soft(v, drive=max(1, 2)) = tanh(drive * v)\n"
PLUGIN = """
from kairo_tool.api import Op, Operand, hookimpl
print("a plugin may print")
class Crush(Op):
    "Fewer bits."
    name, qualified_name, signature = "crush", "kairo.crush", (Operand("x"),)
    infer = lambda self, site, x: x.type
    reference = lambda self, run, site, x: x
    expand = lambda self, builder, site, x: x
@hookimpl
def kairo_ops():
    return [Crush()]
"""


class Editor:
    def __init__(self, client, root):
        self.client, self.root, self.text, self.version = client, root, "", 0
        self.uri = (root / "main.kairo").as_uri()
        self.document = lsp.TextDocumentIdentifier(self.uri)

    async def published(self):
        while True:
            found = await self.client.wait_for_notification(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
            if found.uri == self.uri:
                return list(found.diagnostics)

    def open(self, name, text):
        item = lsp.TextDocumentItem((self.root / name).as_uri(), "kairo", 0, text)
        self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))

    async def edit(self, text):
        self.text, self.version = text, self.version + 1
        document, change = (
            lsp.VersionedTextDocumentIdentifier(self.version, self.uri),
            lsp.TextDocumentContentChangeWholeDocument(text),
        )
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
        return await self.published()

    def position(self, words):
        """Where `‸` stands in them, in the protocol's UTF-16 units."""
        *above, start = self.text[: self.text.index(words.replace("‸", "")) + words.index("‸")].split("\n")
        return lsp.Position(len(above), len(start.encode("utf-16-le")) // 2)

    async def hover(self, words):
        found = await self.client.text_document_hover_async(
            lsp.HoverParams(self.document, self.position(words))
        )
        return found and found.contents.value

    async def definition(self, words):
        return await self.client.text_document_definition_async(
            lsp.DefinitionParams(self.document, self.position(words))
        )

    async def completions(self, words):
        found = await self.client.text_document_completion_async(
            lsp.CompletionParams(self.document, self.position(words))
        )
        return {item.label for item in found}

    async def signature(self, words):
        found = await self.client.text_document_signature_help_async(
            lsp.SignatureHelpParams(self.document, self.position(words))
        )
        return found.signatures[0].parameters[found.active_parameter].label


@pytest.fixture
def in_editor(tmp_path):
    async def session(steps):
        write_project(
            tmp_path, "", files={"lib.kairo": LIBRARY, "ops.py": PLUGIN}, config='plugins = ["ops.py"]'
        )
        config = pytest_lsp.ClientServerConfig(
            [sys.executable, "-m", "kairo_tool", "lsp"], server_env=dict(os.environ)
        )
        client = await config.start()
        general = lsp.GeneralClientCapabilities(position_encodings=[lsp.PositionEncodingKind.Utf16])
        await client.initialize_session(lsp.InitializeParams(lsp.ClientCapabilities(general=general)))
        editor = Editor(client, tmp_path)
        editor.open("main.kairo", SOURCE)
        editor.text = SOURCE
        try:
            assert await editor.published() == []
            await steps(editor)
        finally:
            await client.shutdown_session()
            await client.stop()

    return lambda steps: asyncio.run(asyncio.wait_for(session(steps), 100))


def test_diagnostics(in_editor):
    async def steps(editor):
        (fault,) = await editor.edit(SOURCE.replace("soft(x)", "soft(xx)"))
        assert (fault.range.start, fault.range.end) == (editor.position("(‸xx)"), editor.position("xx‸)"))
        assert "did you mean 'x'" in fault.message
        faults = await editor.edit(SOURCE.replace("(w) * N", "(w) *").replace("q=2", "w=2"))
        assert sorted(fault.range.start.line for fault in faults) == [9, 10]

        # What only a later stage finds comes on saving.
        late = "* N\nparam n: i32 = 3\nat 1s { n = 2 }\nout r = arange(n)"
        assert await editor.edit(SOURCE.replace("* N", late)) == []
        editor.client.text_document_did_save(lsp.DidSaveTextDocumentParams(editor.document))
        while not editor.client.diagnostics[editor.uri]:
            await editor.published()
        (fault,) = editor.client.diagnostics[editor.uri]
        assert "sets a size" in fault.message

        await editor.edit(SOURCE)
        editor.open("lib.kairo", LIBRARY.replace("tanh", "tanhh"))
        (fault,) = await editor.published()
        assert fault.message.startswith(
            "lib.kairo:3: unknown function"
        ) and fault.range.start == editor.position("‸soft(x)")

    in_editor(steps)


def test_hover_definitions_and_symbols(in_editor):
    async def steps(editor):
        for words, expected in {
            "= sh‸aped |>": "let shaped: stream<f32>",
            "let sh‸aped": "at 44100 Hz",
            "(‸cutoff,": "param cutoff: f32  # in Hz",
            "(‸w)": "in w: tensor<f32>[N, 4]",
            "out ‸p": "out p: tensor<f32>[N, 4]",
            "L‸OW": "= 2000",
            "l‸pf": "A low-pass biquad",
            "cru‸sh": "Fewer bits.",
            "so‸ft(x)": "soft(v, drive=max(1, 2))\n```\n\nRounds peaks off.",
            "soft‸max": "does not overflow",
        }.items():
            assert expected in await editor.hover(words), words
        assert await editor.hover("‸scene") is None
        assert (await editor.definition("= sh‸aped |>")).range.start == editor.position("let ‸shaped")
        assert (await editor.definition("* ‸N")).range.start == editor.position("[‸N, 4]")
        found = await editor.definition("so‸ft(x)")
        assert found.uri.endswith("/lib.kairo") and found.range.start == lsp.Position(2, 3)
        assert (await editor.definition("soft‸max")).uri.endswith("std/nn.kairo")
        assert (await editor.definition('"li‸b.kairo"')).uri.endswith("/lib.kairo")
        low, scene = await editor.client.text_document_document_symbol_async(
            lsp.DocumentSymbolParams(editor.document)
        )
        assert (low.name, scene.name, scene.range.end.line) == ("LOW", "S", 12)
        assert [each.name for each in scene.children] == [
            "x",
            "N",
            "w",
            "cutoff",
            "note",
            "shaped",
            "inner",
            "y",
            "p",
        ]

    in_editor(steps)


def test_completion_signatures_and_formatting(in_editor):
    async def steps(editor):
        assert await editor.signature("lpf(‸cutoff") == "cutoff [Hz]"
        assert await editor.signature("q=‸2") == "q=0.7071"
        await editor.edit(SOURCE.replace("shaped |> lpf(cutoff, q=2) |> crush()", "soft(sin(x), s"))
        assert await editor.signature("x), s‸") == "drive=max(1, 2)"
        found = await editor.completions("x), s‸")
        assert {"shaped", "x", "N", "LOW", "soft", "softmax", "sine", "crush", "load", "drive="} <= found
        assert not {"inner", "p", "q="} & found
        assert "shaped" not in await editor.completions("let note = ‸")

        params = lsp.DocumentFormattingParams(editor.document, lsp.FormattingOptions(2, True))
        assert await editor.client.text_document_formatting_async(params) is None
        await editor.edit(SOURCE.replace(" = ", "="))
        assert [edit.new_text for edit in await editor.client.text_document_formatting_async(params)] == [
            SOURCE
        ]

    in_editor(steps)


def test_both_highlighters_know_every_keyword_and_pygments_reads_the_examples():
    lexer = pygments.lexers.get_lexer_for_filename("a.kairo")
    grammar = json.loads((ROOT / "editors/vscode/kairo.tmLanguage.json").read_text())
    for word in (*KEYWORDS, "for", "until"):
        assert next(lexer.get_tokens(f"{word} a"))[0] in (
            *pygments.token.Keyword.subtypes,
            pygments.token.Keyword,
            pygments.token.Operator.Word,
        )
        assert any(re.fullmatch(pattern["match"], word) for pattern in grammar["patterns"])
    for path in ROOT.glob("examples/*.kairo"):
        assert pygments.token.Error not in dict(lexer.get_tokens(path.read_text()))
