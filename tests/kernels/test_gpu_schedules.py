"""Kernels that only a GPU has, on `sim` with every check on: results at awkward sizes, and traffic."""

import numpy as np
import pytest
from scipy import ndimage, signal, special

from support import assert_close, noise

MODES = {"clamp": "nearest", "zero": "constant", "periodic": "wrap", "reflect": "reflect"}


@pytest.fixture
def scene(build):
    def built(*statements, **options):
        return build('import "std/nn"\nscene S {\n' + "\n".join(statements) + "\n}", "sim", **options)

    return built


def traffic(scene, *arrays):
    """Of the last call, over the least that there can be."""
    return scene.counters["dram_bytes"] / sum(array.nbytes for array in arrays)


def halves(*shape, seed=0):
    return noise(*shape, seed=seed).astype(np.float16)


def in_blocks(scene, x, *cuts):
    stream = scene.open()
    parts = [stream.process(x=block)["y"] for block in np.split(x, cuts, axis=-1)]
    return np.concatenate([*parts, stream.flush()["y"]], axis=-1)


@pytest.mark.parametrize("boundary", MODES)
def test_a_chain_of_stencils_stays_in_its_tile(scene, boundary):
    wide, tall = noise(1, 7).round(2).astype(float), noise(5, 3, seed=1).round(2).astype(float)
    s = scene(
        f'in x: field<f32, 2>(boundary="{boundary}")',
        f"out y = stencil(abs(stencil(x, {wide.tolist()})), {tall.tolist()}) + x",
    )
    for shape in (8, 32), (2, 67, 131), (70, 128):
        x, blur = noise(*shape), lambda a, w: ndimage.correlate(a, w, mode=MODES[boundary], axes=(-2, -1))
        assert_close(s(x=x)["y"], blur(abs(blur(x.astype(float), wide)), tall) + x)
        assert s.counters["launches"] == 1


def test_a_transpose_moves_whole_sectors(scene):
    s = scene("in x: tensor<f32>[M, N]", "out y = transpose(x) + 1")
    for shape in (3, 50), (2, 65, 9), (128, 72):
        x = noise(*shape)
        np.testing.assert_array_equal(s(x=x)["y"], x.swapaxes(-1, -2) + 1)
    assert 32 * s.counters["sectors"] == 2 * x.nbytes


def test_a_map_takes_the_last_pass_of_a_reduction(scene):
    s = scene("in x: tensor<f32>[L, M, N]", 'out y = sqrt(reduce(x * x, "sum", axis=1))')
    for shape, launches in ((2, 3, 0, 5), 2), ((3, 70, 33), 2), ((1, 4200, 3), 3):
        x = noise(*shape)
        assert_close(s(x=x)["y"], np.linalg.norm(x.astype(float), axis=-2))
        assert s.counters["launches"] == launches


@pytest.mark.parametrize("steps", [0, 5, 1030])
def test_a_flow_in_registers_computes_its_own_start(scene, steps):
    s = scene(
        "in x: tensor<i32>[N]; param steps: i32 = 1; var a = 2 * x; var b = x + 1",
        "flow(steps=steps) { a = a + b; b = b + 1 }; out y = a",
    )
    x = np.arange(64, dtype=np.int32)
    np.testing.assert_array_equal(
        s(x=x, steps=steps)["y"], 2 * x + steps * (x + 1) + steps * (steps - 1) // 2
    )
    assert s.counters["launches"] == (2 if steps > 1024 else 1)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
def test_products_of_halves_in_any_layout(scene, arch):
    s = scene(
        "in a: tensor<f16>[M, K]; in b: tensor<f16>[K, N]; in c: tensor<f16>[N, K]; in d: tensor<f16>[K, M]",
        "out y = a @ b; out z = relu(transpose(d) @ transpose(c * 2))",
        config=f'[options.nvptx]\narch = "{arch}"',
    )
    for m, k, n in (33, 67, 131), (136, 40, 64):
        a, b = halves(m, k), halves(k, n, seed=1)
        got, product = s(a=a, b=b, c=b.T, d=a.T), a.astype(float) @ b.astype(float)
        assert_close(got["y"], product)
        assert_close(got["z"], np.maximum(2 * product, 0))


@pytest.mark.parametrize(("depth", "width"), [(64, 64), (20, 7), (128, 100)])
def test_attention_is_one_kernel(scene, depth, width):
    s = scene(
        f"in q: tensor<f16>[M, {depth}]; in k: tensor<f16>[N, {depth}]; in v: tensor<f16>[N, {width}]",
        "in mask: tensor<f32>[M, N]; out y = f32(attention(q, k, v, mask=mask)) + 1",
    )
    for m, n in (1, 1), (130, 75), (40, 128):
        q, k, v = halves(2, m, depth), halves(n, depth, seed=1), halves(2, n, width, seed=2)
        mask = np.where(np.arange(n) >= 2 * np.arange(m)[:, None] % n, noise(m, n), -np.inf)
        weights = special.softmax(q.astype(float) @ k.T / np.sqrt(depth) + mask, -1)
        np.testing.assert_allclose(s(q=q, k=k, v=v, mask=mask)["y"], weights @ v + 1, atol=4e-3)
        assert s.counters["launches"] == 1


def test_attention_passes_nan_on_in_its_own_rows(scene):
    s = scene(
        "in q: tensor<f16>[M, 16]; in k: tensor<f16>[N, 16]; in mask: tensor<f32>[M, N]",
        "out y = attention(q, k, k, mask=mask)",
    )
    mask = np.zeros((4, 70), np.float32)
    mask[1], mask[2, 69], mask[3, 3] = -np.inf, np.nan, np.inf
    y = s(q=halves(4, 16), k=halves(70, 16), mask=mask)["y"]
    assert np.isfinite(y[0]).all() and np.isnan(y[1:]).all()


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("relu(h)", lambda h: np.maximum(h, 0)),
        (
            'h / reduce(h * h, "sum", axis=1, keepdims=true) - reduce(h, "min", axis=1, keepdims=true)',
            lambda h: h / (h * h).sum(1, keepdims=True) - h.min(1, keepdims=True),
        ),
    ],
)
def test_any_work_on_rows_stays_between_two_products(scene, between, expected):
    s = scene(
        "in x: tensor<f16>[M, 24]; in a: tensor<f16>[24, N]; in b: tensor<f16>[N, 10]",
        f"let h = x @ a; out y = f16({between}) @ b",
    )
    x, a, b = halves(37, 24), halves(24, 150, seed=1), halves(150, 10, seed=2)
    want = expected(x.astype(float) @ a) @ b
    np.testing.assert_allclose(s(x=x, a=a, b=b)["y"], want, atol=2e-3 * abs(want).max())
    assert s.counters["launches"] == 1


@pytest.mark.parametrize(
    ("length", "dtype"), [(8, "f32"), (60, "f32"), (210, "f64"), (512, "f32"), (1000, "f32"), (8192, "f32")]
)
def test_transforms_of_a_fixed_length_work_in_place(scene, length, dtype):
    s = scene(
        f"in x: tensor<{dtype}>[M, {length}]",
        "out real = irfft(rfft(x) * 2); out whole = fft(x); out back = ifft(complex(x, 1))",
    )
    x = noise(3 if length > 512 else 67, length).astype(f"f{int(dtype[1:]) // 8}")
    got, tolerance = s(x=x), 2e-6 if dtype == "f32" else 1e-14
    assert_close(got["real"], 2 * x, tolerance)
    assert_close(got["whole"], np.fft.fft(x.astype(float), norm="ortho"), tolerance)
    assert_close(got["back"], np.fft.ifft(x.astype(float) + 1j, norm="ortho"), tolerance)
    assert s.counters["launches"] == 3


def test_columns_of_a_fixed_length_are_transformed_side_by_side(scene):
    s = scene("in x: tensor<complex<f32>>[48, 100]", "out y = fft(fft(x), axis=0)")
    x = noise(2, 48, 200).view(np.complex64)
    assert_close(s(x=x)["y"], np.fft.fft2(x, norm="ortho"))
    assert s.counters["launches"] == 2


@pytest.mark.parametrize(("length", "hop"), [(512, 128), (400, 150), (64, 8), (2048, 1024)])
def test_no_frame_of_a_short_time_transform_leaves_the_block(scene, length, hop):
    s = scene("in x: stream<f32>", f"out y = 0.5 * x + istft(stft(x, {length}, {hop}) * 2, {hop})")
    x = noise(2, 40_001)
    assert_close(in_blocks(s, x[:, :9000], 1, 700, 701, 6000), 2.5 * x[:, :9000])
    assert_close(s(x=x)["y"], 2.5 * x)
    assert s.counters["launches"] <= 3 and traffic(s, x, x) < 1.3


def test_a_long_filter_of_one_partition_is_one_kernel(scene):
    taps, x = noise(700, seed=1), noise(2, 20_000)
    s = scene("in x: stream<f32>", f"out y = filter(x, {taps.tolist()})")
    expected = signal.lfilter(taps.astype(float), 1, x)
    assert_close(in_blocks(s, x, 3, 1024, 5000), expected)
    assert_close(s(x=x)["y"], expected)
    assert s.counters["launches"] == 1


@pytest.mark.parametrize("rate", [44100, 96000, 8000, 47999])
def test_resampling_is_one_kernel_and_agrees_with_the_cpu(build, rate):
    source, x = f"scene S {{ in x: stream<f32>; out y = resample(x, {rate}Hz) }}", noise(2, 7001)
    expected, s = build(source, "cpu")(x=x)["y"], build(source, "sim")
    assert_close(in_blocks(s, x, 1, 333, 6000), expected)
    assert_close(s(x=x)["y"], expected)
    assert s.counters["launches"] == 1


@pytest.mark.parametrize("length", [1, 31, 1100, 40_000])
def test_a_sorted_scatter_has_the_bits_of_one_in_order(scene, length):
    s = scene(
        "in u: tensor<f32>[N]; in to: tensor<i32>[K, 1]; in v: tensor<f32>[K]; out y = add_at(u, to, v)"
    )
    u, v = noise(2, length), noise(2, 5003, seed=1) ** 5
    at = np.random.default_rng(0).integers(0, length, (2, 5003, 1), np.int32)
    expected = u.copy()
    for row, places, addends in zip(expected, at, v, strict=True):
        np.add.at(row, places[:, 0], addends)
    np.testing.assert_array_equal(s(u=u, to=at, v=v)["y"], expected)
    assert s.counters["threads"] > v.size


def test_transforms_of_any_easy_length_work_in_place(scene):
    s = scene("in x: tensor<f32>[M, N]", "out whole = fft(x); out back = ifft(complex(x, 1), axis=0)")
    for shape in (4, 8), (48, 2 * 3 * 5 * 7), (256, 10), (5, 4096), (11, 13):
        x = noise(*shape)
        got = s(x=x)
        assert_close(got["whole"], np.fft.fft(x.astype(float), norm="ortho"), 2e-6)
        assert_close(got["back"], np.fft.ifft(x.astype(float) + 1j, axis=0, norm="ortho"), 2e-6)
        assert s.counters["launches"] == 2 or shape == (11, 13)


def test_a_few_rows_share_the_inner_axis(scene):
    s = scene(
        "in a: tensor<f32>[M, K]; in b: tensor<f32>[K, N]; in c: tensor<f32>[N, K]",
        "out y = relu(a @ b); out z = a @ transpose(c)",
    )
    for m, k, n in (1, 0, 3), (4, 5, 33), (1, 1000, 70):
        a, b = noise(m, k), noise(k, n, seed=1)
        got, product = s(a=a, b=b, c=b.T), a.astype(float) @ b
        assert_close(got["y"], np.maximum(product, 0))
        assert_close(got["z"], product)
    assert s.counters["instructions"] < 2 * 20 * k * n


def test_running_sums_along_rows_are_shuffled(scene):
    s = scene(
        "in x: tensor<f32>[M, N]; in n: tensor<i32>[M, N]",
        "out y = cumsum(x, axis=1); out z = cumsum(n, axis=1)",
    )
    for shape in (3, 16), (9, 17), (2, 5, 1024), (3, 2500):
        x, n = noise(*shape), (100 * noise(*shape, seed=1)).astype(np.int32)
        x[..., 0, -3] = np.nan
        got = s(x=x, n=n)
        np.testing.assert_allclose(got["y"], x.cumsum(-1, float), rtol=1e-7, atol=1e-9)
        np.testing.assert_array_equal(got["z"], n.cumsum(-1))
