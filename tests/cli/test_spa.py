"""`kairo spa`, and through it the rules of the analysis."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import special

from engine.toy import Folder
from support import assert_close, build_scene, noise, write_project

INPUTS = """
  in a: tensor<f32>[4, 4](rows="2:4", cols="1110")
  in b: tensor<f32>[4, 4](rows="10", cols="0111")
  in x: tensor<f32>[4, 4]
  in p: tensor<f32>[M, N](rows="10", cols="110")
  in q: tensor<f32>[M, N](rows="110")
"""
RULES = {
    "a @ b": ("1100", "0111"),
    "a - b": ("1110", "1111"),
    "a * b": ("1000", "0110"),
    "a / x": ("1100", "1110"),
    "a / b": ("1111", "1111"),
    "a / [1, 2, 3, 0]": ("1111", "1111"),
    "max(a, -1)": ("1100", "1110"),
    "min(a, -1)": ("1111", "1111"),
    "a + [0, 0, 0, 0]": ("1100", "1110"),
    "a > 1": ("1100", "1110"),
    "a >= 1e-60": ("1111", "1111"),
    "cos(a)": ("1111", "1111"),
    "angle(a)": ("1111", "1111"),
    "if a then x else 0": ("1100", "1110"),
    "transpose(a)": ("1110", "1100"),
    'reduce(a, "max", axis=1)': ("1", "1100"),
    "abs(fft(a))": ("1100", "1111"),
    "p * q": ("100010", "110"),
    "p / q": ("101011", "1"),
    "p + q": ("111110", "1"),
    "a[1:, ::-1]": ("100", "0111"),
    "concat(a, b, axis=1)": ("1110", "11100111"),
    "pad(a, [[1, 0], [0, 1]])": ("01100", "11100"),
    "reshape(a, [2, 8])": ("10", "11101110"),
    "soft(a)": ("1100", "1110"),
    "flipped(a)": ("0011", "1110"),
    "plain(a)": ("1111", "1111"),
}
PLUGIN = """
from kairo_tool.api import Op, Operand, Sparsity, hookimpl

class Plain(Op):
    name, qualified_name, signature = "plain", "kairo.plain", (Operand("x"),)
    def infer(self, site, x): return x.type
    def reference(self, run, site, x): return x / (1 + abs(x))

class Soft(Plain):
    name, qualified_name, pointwise = "soft", "kairo.soft", True

class Flipped(Plain):
    name, qualified_name = "flipped", "kairo.flipped"
    def sparsity(self, site, x): return Sparsity.of(site.result, x.rows[::-1], x.cols)

@hookimpl
def kairo_ops(): return [Plain(), Soft(), Flipped()]
"""
NETWORK = """scene S {
  in x: tensor<f32>[64, 128]
  let hidden = relu(x @ load("first.npy"))
  out y = hidden @ load("second.npy")
}"""


@pytest.fixture
def kairo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path, capsys).ok


@pytest.fixture
def network(tmp_path):
    first, second = noise(128, 256), noise(256, 64)
    first[:, ::2], second[128:] = 0, 0
    write_project(tmp_path, NETWORK, files={"first.npy": first, "second.npy": second})


def test_rules(kairo, tmp_path):
    outputs = "\n".join(f"out y{k} = {expression}" for k, expression in enumerate(RULES))
    write_project(
        tmp_path, f"scene S {{{INPUTS}{outputs}}}", files={"ops.py": PLUGIN}, config='plugins = ["ops.py"]'
    )
    results = json.loads(kairo("spa", "--json").out)["functions"]["S"]["results"]
    assert {rule: (r["rows"], r["cols"]) for rule, r in zip(RULES, results, strict=True)} == RULES


def test_a_later_zero_row_removes_the_column_that_feeds_it(kairo, network):
    operations = json.loads(kairo("spa", "main.kairo", "--json").out)["functions"]["S"]["operations"]
    first, second = (operation for operation in operations if operation["op"] == "matmul")
    assert (first["cols"], first["live_cols"]) == ("01" * 128, "01" * 64 + "0" * 128)
    assert [(op["line"], op["kernel"], op["saved"]) for op in (first, second)] == [
        (3, "compacted", 0.75),
        (4, "compacted", 0.75),
    ]


def test_the_table_and_the_plot(kairo, network, tmp_path):
    table = kairo("spa", "S", "--plot", "masks.png").out
    assert "columns: 25% are kept" in table and "75% are saved" in table
    assert "relu" not in table and "relu" in kairo("spa", "S", "--full").out
    assert len(Image.open(tmp_path / "masks.png").getcolors(10_000)) > 3


def test_the_summary_groups_the_rounds_of_a_loop(kairo, tmp_path):
    weights = noise(3, 128, 128)
    weights[1:, :, ::2] = 0
    source = """scene S {
      in x: tensor<f32>[64, 128]
      var h = x
      for k in range(3) { h = cos(h) @ load("w.npy")[k] }
      out y = h
    }"""
    write_project(tmp_path, source, files={"w.npy": weights})
    table = kairo("spa", "S").out
    whole, pruned = [line for line in table.splitlines() if "[64, 128] @ [128, 128]" in line]
    assert "k = 0" in whole and "dense" in whole
    assert "k = 1, 2" in pruned and "50%" in pruned and "compacted" in pruned
    assert "33% are saved" in table


def test_the_ir_carries_the_masks_and_can_be_read_again(kairo, tmp_path):
    write_project(tmp_path, f"scene S {{{INPUTS}out y = a * b}}")
    printed = kairo("opt", "main.kairo", "--until", "spa").out
    assert "sparseflow.spa_rowmask = [true, false, false, false]" in printed
    (tmp_path / "again.mlir").write_text(printed)
    assert (
        json.loads(kairo("spa", "again.mlir", "--json").out)["functions"]["S"]["results"][0]["cols"] == "0110"
    )


def test_observed_zeros_become_promises_to_paste(kairo, network, tmp_path):
    x = noise(3, 64, 128)
    x[:, 1::3] = 0
    np.put_along_axis(groups := x.reshape(3, 64, 32, 4), abs(groups).argsort()[..., :2], 0, -1)
    np.save(tmp_path / "x.npy", x)
    line = kairo("spa", "main.kairo", "--observe", "-i", "x=x.npy").out
    assert line == 'in x: tensor<f32>[64, 128](rows="101", nm="2:4")\n'
    assert 'rows="101"' in kairo("spa", "--observe", "-i", "data=x.npy").out
    (tmp_path / "main.kairo").write_text(NETWORK.replace("in x: tensor<f32>[64, 128]", line))
    assert "shape (3, 64, 64)" in str(kairo("run", "S", "-i", "x=x.npy", "--device", "cpu"))


def test_scattered_zeros_have_a_kernel_of_their_own(kairo, tmp_path):
    w = noise(256, 256) * (np.random.default_rng(0).random((256, 256)) < 0.05)
    source = 'scene S { in x: tensor<f32>[64, 256]; out y = x @ load("w.npy") }'
    write_project(tmp_path, source, files={"w.npy": w})
    assert "entries" in kairo("spa", "S").out


@pytest.mark.parametrize("pruned", ["v", "o"])
def test_pruned_heads_are_never_computed(kairo, tmp_path, device, pruned):
    w = dict(zip("qkvo", noise(4, 64, 64) / 8, strict=True))
    dead = np.repeat([False, True, True, False], 16)
    (w["v"].T if pruned == "v" else w["o"])[dead] = 0
    source = """import "std/nn"
    fn heads(x, name) = transpose(reshape(x @ load(format("{}.npy", name)), [size(x), 4, 16]), [1, 0, 2])
    scene S {
      in x: tensor<f32>[40, 64]
      let mixed = attention(heads(x, "q"), heads(x, "k"), heads(x, "v"))
      out y = reshape(transpose(mixed, [1, 0, 2]), [-1, 64]) @ load("o.npy")
    }"""
    s = build_scene(tmp_path, source, device, files={f"{name}.npy": w[name] for name in w})
    assert "50% are saved" in kairo("spa", "S").out
    x = noise(40, 64)
    q, k, v = ((x @ w[name]).reshape(40, 4, 16).swapaxes(0, 1) for name in "qkv")
    mixed = special.softmax(q @ k.swapaxes(1, 2) / 4, -1) @ v
    assert_close(s(x=x)["y"], mixed.swapaxes(0, 1).reshape(40, 64) @ w["o"])
