"""`reduce` against NumPy."""

import numpy as np
import pytest

from kairo_tool.runtime import KairoError
from support import X, assert_close, noise


def test_every_axis_and_operation(scene):
    cases = {"a": ("sum", 0), "b": ("max", 1), "c": ("mean", 2), "d": ("min", None)}
    outs = [
        f'out {name} = reduce(u, "{op}", axis={"all" if axis is None else axis})'
        for name, (op, axis) in cases.items()
    ]
    s = scene("in u: field<f32, 3>", *outs)
    for shape in (1, 1, 1), (3, 70, 5), (130, 2, 33), (2, 3, 4500):
        u = noise(2, *shape)
        u[1, -1, -1, -1] = np.nan
        got = s(u=u)
        for name, (op, axis) in cases.items():
            expected = getattr(np, op)(u.astype(float), axis=(1, 2, 3) if axis is None else axis + 1)
            roundings = np.sqrt(shape[0]) * 4 if op == "sum" else 1
            np.testing.assert_allclose(got[name], expected, rtol=1e-6, atol=1e-7 * roundings)


def test_an_empty_sum_is_zero_and_an_empty_maximum_is_refused(scene):
    s = scene(
        "in a: tensor<f32>[M, N]",
        "in b: tensor<f32>[K]",
        'out rows = reduce(a, "sum", axis=1)',
        'out columns = reduce(a, "sum", axis=0)',
        'out total = reduce(a, "sum") + reduce(b, "max")',
    )
    for shape in (0, 3), (3, 0), (0, 0):
        got = s(a=np.ones(shape), b=[2])
        assert got["rows"].tolist() == [0] * shape[0]
        assert got["columns"].tolist() == [0] * shape[1]
        assert got["total"] == 2
    with pytest.raises(KairoError, match="at least one value to take the max"):
        s(a=np.ones((2, 2)), b=[])


@pytest.mark.parametrize(("element", "tolerance"), [("f32", 1e-7), ("f64", 1e-15)])
def test_long_sums_are_accurate_and_do_not_depend_on_the_threads(build, element, tolerance):
    s = build(f'scene S {{ in x: stream<{element}>; out y = reduce(x, "sum") }}')
    x = np.full(5_000_001, 0.1, s.inputs["x"].dtype)
    sums = {s(x=x, options={"threads": threads})["y"].item() for threads in (1, 2, 3)}
    assert len(sums) == 1
    assert sums.pop() == pytest.approx(float(x[0]) * len(x), rel=tolerance)


def test_a_mix_over_the_batch_streams(scene):
    s = scene(X, "param master: f32 = 1", 'out y = master * reduce(x, "sum", axis="batch")')
    x, master = noise(2, 70, 100), [[1], [3]]
    expected = x.sum(axis=1, dtype=float) * master
    assert_close(s(x=x, master=master)["y"], expected)
    stream = s.open(master=master)
    assert_close(np.hstack([stream.process(x=block)["y"] for block in np.split(x, [33], -1)]), expected)
    with pytest.raises(KairoError, match="master"):
        s(x=x, master=np.arange(70))


def test_a_reduction_over_time_cannot_stream(build):
    with pytest.raises(KairoError, match="reduce needs the whole signal"):
        build(f'scene S {{ {X}; out y = x / reduce(abs(x), "max") }}').open()


@pytest.mark.parametrize(
    ("expression", "phrase"),
    [
        ('reduce(x, "product")', "cannot be 'product'"),
        ('reduce(x, "sum", axis=1)', "has no axis 1"),
        ('reduce(fft(x), "max")', "complex values have no max"),
        ('reduce(reduce(x, "sum", axis="batch"), "sum", axis="batch")', "only once"),
    ],
)
def test_misuse_is_named(diagnose, expression, phrase):
    (message,) = diagnose(f"scene S {{ {X}; out y = {expression} }}")
    assert phrase in message
