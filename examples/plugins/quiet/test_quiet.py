import subprocess
import sys

CONFIG = """
project = { name = "t", sources = ["k.cu"] }
stage = [{ name = "nvptx", extra_passes = ["no-printf"] }]
"""


def test_printf_is_removed(tmp_path):
    (tmp_path / "toolchain.toml").write_text(CONFIG)
    (tmp_path / "k.cu").write_text('__global__ void k(int* y) { printf("%d", *y); *y += 1; }')
    command = [sys.executable, "-m", "kairo_tool", "build", "--explain", "-C", tmp_path]
    assert "no-printf: removed a printf" in subprocess.run(command, capture_output=True, text=True).stderr
    assert "vprintf" not in (tmp_path / "build/ptx/sm_80/k.ptx").read_text()
