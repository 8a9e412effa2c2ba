"""The pinned LLVM's installer, against a channel served by the test."""

import hashlib
import io
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from engine.toy import fake_llvm, tool_script
from kairo_tool.errors import KairoError
from kairo_tool.tools import install, llvm, pins


def tar_zst(files):
    """A tar file in a Zstandard frame of one uncompressed block."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(text), 0o755
            tar.addfile(entry, io.BytesIO(text.encode()))
    data = buffer.getvalue()
    return b"\x28\xb5\x2f\xfd\x00\x38" + (len(data) << 3 | 1).to_bytes(3, "little") + data


def conda_package(name, programs):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        archive.writestr(f"info-{name}-1-0.tar.zst", tar_zst({"info/index.json": "{}"}))
        archive.writestr(f"pkg-{name}-1-0.tar.zst", tar_zst({f"bin/{p}": tool_script() for p in programs}))
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix("/channel/linux-64/").removesuffix("-1-0.conda")
        self.server.requests.append(name)
        if name not in self.server.packages:
            self.send_error(404)
            return
        data = self.server.packages[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[:100] if name in self.server.cut else data)
        if name in self.server.cut:
            self.server.hang_up.wait()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def channel(monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.packages = {
        "mlir": conda_package("mlir", llvm.PROGRAMS[:2]),
        "llvm": conda_package("llvm", llvm.PROGRAMS[2:]),
    }
    server.requests, server.cut, server.hang_up = [], set(), threading.Event()
    server.hang_up.set()
    pinned = [
        pins.Package(n, "1", "0", len(d), hashlib.sha256(d).hexdigest()) for n, d in server.packages.items()
    ]
    monkeypatch.setattr(pins, "packages", lambda tools=None: pinned)
    monkeypatch.setattr(pins, "fits_this_machine", lambda: True)
    monkeypatch.setenv("KAIRO_LLVM_CHANNEL", f"http://127.0.0.1:{server.server_port}/channel")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.hang_up.set()
    server.shutdown()
    server.server_close()


def provide():
    return llvm.provide("pinned", notify=pytest.fail)


def test_the_first_use_downloads_and_the_second_does_not(channel):
    assert provide() == provide() == llvm.pinned_folder()
    assert llvm.pinned_works() and channel.requests == ["mlir", "llvm"]
    assert not list(pins.prefix().parent.rglob("*.conda"))


def test_a_wrong_hash_installs_nothing(channel):
    channel.packages["llvm"] = conda_package("llvm", llvm.PROGRAMS)
    with pytest.raises(
        KairoError, match=r"llvm-1-0.conda: its SHA-256 is not the pinned one(.|\n)*apt install"
    ):
        provide()
    assert not pins.prefix().exists()


def test_a_broken_download_goes_on_from_the_last_whole_package(channel):
    channel.cut.add("llvm")
    with pytest.raises(KairoError, match="cannot download llvm-1-0"):
        provide()
    assert not pins.prefix().exists()
    channel.cut.clear()
    provide()
    assert llvm.pinned_works() and channel.requests.count("mlir") == 1


def test_a_silent_server_is_given_up(channel, monkeypatch):
    monkeypatch.setattr(install, "_STALL_SECONDS", 0.2)
    channel.cut.add("mlir")
    channel.hang_up.clear()
    with pytest.raises(KairoError, match="nothing arrived"):
        provide()


def test_an_interrupt_while_unpacking_leaves_nothing_that_passes_for_llvm(channel, monkeypatch):
    extract = install.extract

    def interrupted(archive, folder):
        extract(archive, folder)
        if archive.name.startswith("llvm"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(install, "extract", interrupted)
        provide()
    assert not pins.prefix().exists()
    provide()
    assert llvm.pinned_works() and channel.requests == ["mlir", "llvm"]


def test_several_at_once_download_once(channel):
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: provide(), range(3))) == {llvm.pinned_folder()}
    assert channel.requests == ["mlir", "llvm"]


def test_installing_again_mends_a_damaged_tool(channel):
    (provide() / "llc").write_text("damaged")
    assert not llvm.pinned_works()
    llvm.install_pinned()
    assert llvm.pinned_works()


def test_the_system_llvm_is_the_fallback_and_the_network_is_not_tried_in_every_build(channel, tmp_path):
    system, notes = fake_llvm(tmp_path / "system"), []
    channel.packages.clear()
    assert llvm.provide("pinned", notes.append) == system
    channel.requests.clear()
    assert llvm.provide("pinned", notes.append) == system
    assert not channel.requests and len(notes) == 2 and "404" in notes[1]
