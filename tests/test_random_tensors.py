"""The sparsity analysis is sound: on seeded random programs, no value that it calls zero is not, and the
results are those of a build without it."""

import os
from dataclasses import replace

import numpy as np
import pytest

from kairo_plugins.stages.spa.analysis import analyse
from kairo_tool.engine.driver import run_until
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace
from kairo_tool.ir.mlir.reader import read_scenes
from kairo_tool.ir.reference import evaluate
from support import write_project

FIRST = int(os.environ.get("KAIRO_TEST_SEED", "0"))
WITHOUT_SPA = "".join(
    f'[[stage]]\nname = "{name}"\n' for name in ("frontend", "lower", "emit", "nvptx", "cpu")
)
UNARY = [
    "relu({})", "tanh({})", "-{}", "abs({})", "cos({})", "sqrt({} ** 2)", "max({}, -1)", "max({}, 0.5)",
    "clamp({}, -1, 1)", "{} * gain", "{} / (1 + gain)", "{} * 0", "{} + 0", "log(1 + {} ** 2)",
    "f32(f64({}))",
    "{0} - reduce({0}, \"mean\", axis=1, keepdims=true)", "{0} * reduce({0}, \"max\", axis=0)",
]  # fmt: skip
BINARY = ["{} + {}", "{} - {}", "{} * {}", "{} * {}", "max({}, {})", "min({}, {})", "{} / (2 + sin({}))"]


class Program:
    """Matrices whose sizes come from a small pool, so that they can meet. "M" is sized at run time."""

    def __init__(self, seed, length):
        self.random = random = np.random.default_rng(seed)
        self.sizes = {name: int(random.choice([1, 5, 16, 37, 48, 70, 96])) for name in "ABM"} | {"C": 64}
        self.lines, self.files, self.arguments, self.values = ["param gain: f32 = 0.5"], {}, {}, []
        self.leaf(*random.choice(list(self.sizes), 2), is_input=True)
        for _ in range(length):
            self.step()
        outputs = {self.values[-1][0], self.values[-1 - random.integers(3)][0]}
        self.source = "\n".join(
            ["scene S {", *self.lines, *(f"out {name} = {name}" for name in sorted(outputs)), "}"]
        )

    def define(self, expression, shape):
        self.values.append((name := f"v{len(self.values)}", shape))
        self.lines.append(f"let {name} = {expression}")
        return name

    def pattern(self):
        flags = self.random.random(self.random.choice([1, 2, 3, 4, 7, 32])) < 0.6
        return flags | (not flags.any() and self.random.random() < 0.9)

    def leaf(self, *shape, is_input=False):
        random, (m, n), name = self.random, (self.sizes[size] for size in shape), f"t{len(self.values)}"
        rows, cols = self.pattern(), self.pattern()
        array = random.standard_normal((m, n)) * np.outer(np.resize(rows, m), np.resize(cols, n))
        if is_input or "M" in shape or random.random() < 0.3:
            spelled = ["".join(map(str, mask.astype(int))) for mask in (rows, cols)]
            sizes = ", ".join(size if size == "M" else str(self.sizes[size]) for size in shape)
            self.lines.append(f'in {name}: tensor<f32>[{sizes}](rows="{spelled[0]}", cols="{spelled[1]}")')
            self.arguments[name] = np.multiply.outer(random.random(random.choice([1, 2])), array)
            return self.define(name, shape)
        if random.random() < 0.4:
            array *= (random.random((m, n)) < 0.6).repeat(16, 0).repeat(16, 1)[:m, :n]
        self.files[f"{name}.npy"] = array
        return self.define(f'f32(load("{name}.npy"))', shape)

    def partner(self, *shape):
        fitting = [name for name, own in self.values if own == shape]
        return self.random.choice(fitting) if fitting and self.random.random() < 0.4 else self.leaf(*shape)

    def step(self):
        random = self.random
        name, (m, n) = (
            self.values[-1] if random.random() < 0.8 else self.values[random.integers(len(self.values))]
        )
        other, kind = random.choice(list(self.sizes)), random.random()
        if kind < 0.25:
            self.define(f"{name} @ {self.partner(n, other)} / 4", (m, other))
        elif kind < 0.4:
            self.define(f"{self.partner(other, m)} @ {name} / 4", (other, n))
        elif kind < 0.5:
            self.define(f"transpose({name})", (n, m))
        elif kind < 0.75:
            self.define(random.choice(UNARY).format(name), (m, n))
        else:
            self.define(random.choice(BINARY).format(*random.permutation([name, self.partner(m, n)])), (m, n))

    def read(self, root):
        write_project(root, self.source, files=self.files)
        workspace = Workspace(Request(root), Listener())
        (artifact,) = run_until(workspace, "frontend")
        (scene,) = read_scenes(
            artifact.text, workspace.plugins.ops, workspace.settings.rates, blobs=artifact.files
        )
        return scene


def test_no_value_that_is_called_zero_is_not(tmp_path):
    claimed = 0
    for seed in range(FIRST, FIRST + 100):
        program = Program(seed, 12)
        scene = program.read(tmp_path)
        sparse = {
            f"y{k}": value
            for k, value in enumerate(analyse(scene))
            if value.sparsity and value.type.rank == 2
        }
        for name, array in evaluate(replace(scene, outputs=sparse), program.arguments).items():
            zeros, (m, n) = sparse[name].sparsity, array.shape[-2:]
            allowed = np.outer(np.resize(zeros.rows, m), np.resize(zeros.cols, n))
            if zeros.tiles is not None:
                allowed &= zeros.tiles.repeat(16, 0).repeat(16, 1)[:m, :n]
            assert not array[..., ~allowed].any(), program.source
            for most, group, axis in zeros.groups:
                counts = np.add.reduceat(array != 0, range(0, (m, n)[axis], group), axis - 2, int)
                assert counts.max() <= most, program.source
            claimed += (~allowed).sum()
    assert claimed > 100_000


@pytest.mark.parametrize("seed", range(FIRST, FIRST + int(os.environ.get("KAIRO_TEST_PROGRAMS", "6"))))
def test_results_are_those_without_the_stage(build, tmp_path, seed):
    program, device = Program(seed, 8), ("cpu", "cpu", "sim")[seed % 3]
    expected = evaluate(program.read(tmp_path), program.arguments)
    sparse, dense = (
        build(program.source, device, files=program.files, config=c)(**program.arguments)
        for c in ("", WITHOUT_SPA)
    )
    for name, array in expected.items():
        np.testing.assert_allclose(dense[name], array, atol=1e-4 * max(abs(array).max(), 0.1))
        np.testing.assert_allclose(sparse[name], dense[name], atol=1e-4 * max(abs(array).max(), 0.1))
