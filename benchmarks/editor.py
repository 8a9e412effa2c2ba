"""How soon `kairo lsp` answers an edit of each example with its diagnostics."""

import asyncio
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

from harness import Result

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
EDITS = 7


async def _latencies() -> dict[str, float]:
    client, published, medians = LanguageClient("benchmark", "1"), asyncio.Queue[int | None](), {}
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params.version))
    await client.start_io(sys.executable, "-m", "kairo_tool", "lsp")
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    for path in sorted(EXAMPLES.glob("*.kairo")):
        uri, text, seconds = path.as_uri(), path.read_text(), []
        client.text_document_did_open(
            lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "kairo", 0, text))
        )
        for version in range(1, EDITS + 1):
            change, start = (
                lsp.TextDocumentContentChangeWholeDocument(text + "\n" * version),
                time.perf_counter(),
            )
            document = lsp.VersionedTextDocumentIdentifier(version, uri)
            client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
            while await published.get() != version:
                pass
            seconds.append(time.perf_counter() - start)
        client.text_document_did_close(lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier(uri)))
        medians[path.name] = 1e3 * statistics.median(seconds)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return medians


def results() -> Iterator[Result]:
    medians = asyncio.run(_latencies())
    largest = max(medians, key=lambda name: (EXAMPLES / name).stat().st_size)
    slowest = max(medians, key=medians.__getitem__)
    yield Result(f"the largest example, {largest}", medians[largest], "ms", 200, lower_is_better=True)
    yield Result(f"the slowest, {slowest}", medians[slowest], "ms", 200, lower_is_better=True)
