import pytest

from kairo_tool.tools import llvm


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    """No LLVM is installed or chosen, and a download can only reach a folder that is not there."""
    monkeypatch.setenv("KAIRO_TOOLS_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("KAIRO_LLVM_CHANNEL", (tmp_path / "no-channel").as_uri())
    monkeypatch.delenv("KAIRO_LLVM", raising=False)
    monkeypatch.setattr(llvm, "SYSTEM_FOLDERS", (tmp_path / "system",))
    monkeypatch.setattr(llvm.shutil, "which", lambda name: None)
