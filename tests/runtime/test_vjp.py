"""`vjp`, and scenes inside PyTorch and JAX."""

import pickle
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import kairo_tool
from kairo_tool import interop
from kairo_tool.engine.build import build as build_bundle
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from support import assert_close, noise, write_project

SOURCE = """scene S {
  in x: stream<f64>
  param gain: f64 = 2
  param copies: i32 = 1
  out y = sin(gain * x) * copies
  out total = reduce(x * x, "sum")
}"""
X, DY = noise(3, 6).astype(float), noise(3, 6, seed=1).astype(float)
BY_X, BY_GAIN = 2 * np.cos(2 * X) * DY, (X * np.cos(2 * X) * DY).sum()


@pytest.fixture
def s():
    return kairo_tool.compile(SOURCE, "cpu", gradients=True)["S"]


def test_each_gradient_has_the_shape_that_was_passed(build, device):
    s = pickle.loads(pickle.dumps(build(SOURCE, device, config='gradients = ["S"]')))
    got = s.vjp({"y": DY, "total": [1, 0, 2]}, x=X)
    assert_close(got["x"], BY_X + 2 * X * [[1], [0], [2]])
    assert_close(got["gain"], np.array(BY_GAIN))
    into = {"gain": np.zeros(1), "x": np.zeros((3, 6))}
    got = s.vjp({"y": DY}, x=X, gain=[2], out=into)
    assert all(got[name] is array for name, array in into.items())
    assert_close(into["gain"], np.array([BY_GAIN]))
    assert list(s.vjp({}, x=X, wrt=["gain"]).items()) == [("gain", 0)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([{"z": DY}], "'z', which is not a float output"),
        ([{"y": DY[:, 1:]}], r"'y' must have the shape \(6\), not \(5\)"),
        ([{"total": DY}], "'total' has the shape"),
        ([{}, ["copies"]], "'copies', which is not a float input or param"),
        ([DY], "a dict of cotangents"),
    ],
)
def test_a_wrong_argument_is_named(s, arguments, words):
    with pytest.raises(KairoError, match=words):
        s.vjp(*arguments, x=X)


def test_a_gradient_that_is_not_wanted_is_not_computed(build):
    source = "scene S { in a: tensor<f32>[M, K]; in b: tensor<f32>[K, N]; out y = a @ b }"
    s, (a, b, dy) = build(source, "sim", config='gradients = ["S"]'), noise(3, 40, 40)
    s.vjp({"y": dy}, a=a, b=b)
    both = s.adjoint.counters["launches"]
    assert_close(s.vjp({"y": dy}, ["b"], a=a, b=b)["b"], a.T @ dy)
    assert s.adjoint.counters["launches"] <= both / 2


CALLER = r"""
#include <stdio.h>
#include "S.h"
int main(void) {
  double x[2] = {0, 1}, dy[2] = {1, 10}, gain = 3, by_x[2], by_gain;
  kairo_S *handle;
  kairo_S_vjp_args args = {.size = sizeof args, .in_x = {x, 0, {2}}, .in_d_y = {dy, 0, {2}}};
  args.in_d_total.shape[0] = 1;
  args.param_gain.data = &gain;
  args.out_gain.data = &by_gain;
  if (kairo_S_create(1, &handle) || kairo_S_vjp(handle, &args)) return 1;
  args.out_x.data = by_x;
  printf("%d %s\n", kairo_S_vjp(handle, &args), kairo_S_message(handle));
  args.out_x.shape[0] = 2;
  args.out_gain.data = NULL;
  if (kairo_S_vjp(handle, &args)) return 1;
  printf("%.4f %.4f %.4f", by_gain, by_x[0], by_x[1]);
  kairo_S_destroy(handle);
}
"""


def test_c_takes_null_for_zeros_and_for_what_it_does_not_want(tmp_path):
    write_project(
        tmp_path, SOURCE, files={"main.c": CALLER}, config='gradients = ["S"]\n[options.cpu]\nstatic = true'
    )
    build_bundle(Request(tmp_path, targets=("cpu",)), tmp_path / "build", Listener())
    subprocess.run(
        ["cc", "-Ibuild/include", "main.c", "build/cpu/libkairo_S.a", "-lm"], cwd=tmp_path, check=True
    )
    assert subprocess.check_output([tmp_path / "a.out"], text=True).splitlines() == [
        "1 axis 0 of the output 'x' is 2 long, not 0",
        f"{10 * np.cos(3):.4f} 3.0000 {30 * np.cos(3):.4f}",
    ]


def test_gradients_must_be_asked_for_by_a_scenes_name(build):
    with pytest.raises(KairoError, match=r'gradients = \["S"\]'):
        build(SOURCE).vjp({}, x=X)
    with pytest.raises(KairoError, match="'T', which is not a scene"):
        build(SOURCE, config='gradients = ["T"]')


def test_pytorch(s):
    torch = pytest.importorskip("torch")
    function = interop.torch_function(s)
    x, gain = (torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (X, 2))
    function(x=x, gain=gain)["y"].backward(torch.tensor(DY))
    assert_close(x.grad.numpy(), BY_X)
    assert_close(gain.grad.numpy(), np.array(BY_GAIN))
    torch.library.opcheck(function.op, ([x, gain], [1]))


def test_jax(s):
    jax = pytest.importorskip("jax")
    function = interop.jax_function(s)
    gradient = jax.grad(lambda x, gain, dy: (function(x=x, gain=gain)["y"] * dy).sum(), (0, 1))
    by_x, by_gain = jax.jit(jax.vmap(gradient, (0, None, 0)))(X, 2.0, DY)
    assert_close(np.asarray(by_x), BY_X)
    assert_close(np.asarray(by_gain).sum(keepdims=True), np.array([BY_GAIN]))


@pytest.mark.parametrize(("name", "words"), [("equaliser", "gains"), ("compressor", "attack 3.0")])
def test_the_fitting_examples_find_what_they_look_for(name, words, capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(Path(__file__).parents[2] / f"examples/fitting/{name}.py"), run_name="__main__")
    assert words in capsys.readouterr().out
