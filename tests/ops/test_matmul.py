"""`@` and `transpose` against NumPy, dense and with each kind of sparsity."""

import numpy as np
import pytest

from kairo_tool.runtime import KairoError
from support import X, assert_close, before_a_gap, noise


def two_of_four(rows, columns, seed=0):
    """Some groups have fewer than two."""
    ranks = noise(rows, -(-columns // 4), 4, seed=seed).argsort().reshape(rows, -1)[:, :columns]
    return noise(rows, columns, dtype=np.float16) * ((ranks < 2) & (noise(rows, columns, seed=9) < 1))


def tiled(rows, columns):
    return (
        noise(rows, columns)
        * (noise(rows, columns, seed=5) > 0.3).repeat(16, 0).repeat(16, 1)[:rows, :columns]
    )


@pytest.mark.parametrize(("element", "tolerance"), [("f32", 1e-6), ("f64", 1e-14), ("f16", 1e-6), ("i32", 0)])
def test_one_build_multiplies_any_sizes(scene, device, element, tolerance):
    s = scene(f"in a: tensor<{element}>[M, K]", f"in b: tensor<{element}>[K, N]", "out y = a @ b")
    sizes = [(1, 1, 1), (0, 3, 2), (3, 0, 2), (3, 2, 0), (7, 17, 5), (65, 33, 129), (11, 300, 70)]
    for m, k, n in sizes + [(1100, 530, 290)] * (device == "cpu"):
        a, b = ((4 * noise(*shape, seed=shape[0])).astype(s.inputs["a"].dtype) for shape in ((m, k), (k, n)))
        y = s(a=a, b=b)["y"]
        assert y.dtype == (np.float32 if element == "f16" else a.dtype)
        assert_close(y, a.astype(float) @ b.astype(float), tolerance)
    with pytest.raises(KairoError, match="'a' has 3 values and axis 0 of 'b' has 4"):
        s(a=np.ones((2, 3)), b=np.ones((4, 2)))


def test_either_factor_may_vary_over_the_batch(scene):
    s = scene(
        "in a: tensor<f32>[M, K]", "in b: tensor<f32>[K, N]", "param c: f32 = 1", "out y = tanh(c * a @ -b)"
    )
    for left, right in ((5,), ()), ((), (3,)), ((2, 1), (3,)), ((0,), ()):
        a, b = noise(*left, 9, 20), noise(*right, 20, 33, seed=1)
        assert_close(s(a=a, b=b, c=0.25)["y"], np.tanh(a.astype(float) @ -b / 4))


def test_the_result_does_not_depend_on_the_threads(build):
    s = build("scene S { in a: tensor<f32>[M, K]; out y = a @ transpose(a) }")
    a = noise(300, 700)
    one, *others = (s(a=a, options={"threads": threads})["y"] for threads in (1, 2, 7))
    assert all(np.array_equal(one, other) for other in others)
    assert_close(one, a.astype(float) @ a.T)


def test_ranks_are_numpys(scene):
    shapes = {"v": (40,), "m": (40, 40), "s": (3, 40, 40), "w": (2, 1, 5, 40), "c": (40, 1)}
    pairs = ["vv", "vm", "mv", "sv", "vs", "ws", "ms", "sc", "vc"]
    s = scene(
        *(f'in {name}: tensor<f32>{list(shape)}(cols="1101")' for name, shape in shapes.items()),
        *(f"out {a}{b} = {a} @ {b}" for a, b in pairs),
    )
    arrays = {
        k: noise(*shape, seed=ord(k)) * np.resize([1, 1, 0, 1], shape[-1]) for k, shape in shapes.items()
    }
    for (a, b), y in s(**arrays).items():
        assert_close(y, arrays[a] @ arrays[b])


def test_weights_times_a_batch_of_vectors(scene):
    s = scene("in x: tensor<f32>[30]", 'out y = load("w.npy") @ x', files={"w.npy": noise(45, 30)})
    assert_close(s(x=noise(7, 30))["y"], noise(7, 30) @ noise(45, 30).T)


def test_complex_factors_and_a_product_in_a_flow(scene):
    s = scene(
        "in z: tensor<complex<f32>>[N, N]",
        "param steps: i32 = 3",
        "var power = z",
        "flow(steps=steps) { power = power @ z / 4 }",
        "out y = power",
    )
    z = noise(19, 38).view(np.complex64)
    assert_close(s(z=z)["y"], np.linalg.matrix_power(z.astype(complex), 4) / 64)


@pytest.mark.parametrize("element", ["f32", "f64", "f16"])
def test_zero_tiles_are_skipped_on_either_side_and_annihilate(scene, element):
    w = tiled(300, 90).astype(np.float16)
    w[32:48], w[7], w[:, 50], w[:16, :16], w[:7, 16:32] = 0, 0, 0, 0, 1
    s = scene(
        f"in x: tensor<{element}>[M, 300]",
        'out right = x @ load("w.npy")',
        'out left = transpose(load("w.npy")) @ transpose(x)',
        files={"w.npy": w},
    )
    x = noise(2, 37, 300).astype(np.float16).astype(float)
    expected = x @ w
    x[..., 7], x[..., 40], x[..., 3] = np.inf, np.nan, np.inf
    got = s(x=x)
    untouched = ~w[:16].reshape(16, -1).any(axis=0) & (np.arange(90) < 16) | (np.arange(90) == 50)
    assert_close(got["right"][..., untouched], expected[..., untouched])
    assert_close(got["left"].swapaxes(1, 2)[..., untouched], expected[..., untouched])
    x[..., 3] = 0
    expected, got = np.nan_to_num(x, posinf=0) @ w, s(x=x)
    assert_close(got["right"], expected)
    assert_close(got["left"].swapaxes(1, 2), expected)


def test_a_proven_zero_annihilates_even_where_dense_is_chosen(scene):
    s = scene(
        'in a: tensor<f32>[2, 2](rows="10", cols="10")',
        "in b: tensor<f32>[2, 2]",
        "out product = a @ b",
        "out times = a * b",
        "out over = a / (b - b)",
    )
    got = s(a=[[2, 0], [0, 0]], b=[[3, np.inf], [np.nan, np.inf]])
    assert got["product"].tolist() == [[6, np.inf], [0, 0]]
    assert got["times"].tolist() == [[6, 0], [0, 0]]
    assert got["over"].tolist() == [[np.inf, 0], [0, 0]]


def test_patterns_repeat_on_axes_sized_at_run_time(scene):
    s = scene(
        'in a: tensor<f32>[M, K](rows="011", cols="1:2")',
        'in b: tensor<f32>[K, N](rows="110", cols="0100")',
        'in c: tensor<f32>[N, P](rows="011")',
        "out y = a @ b",
        "out z = (1 + a @ b) @ c",
    )

    def patterned(m, n, rows, cols):
        return noise(m, n, seed=n) * np.outer(np.resize(rows, m), np.resize(cols, n))

    for m, k, n in (1, 1, 1), (2, 3, 2), (20, 35, 41), (70, 12, 96):
        a, b = patterned(m, k, [0, 1, 1], [1, 0]), patterned(k, n, [1, 1, 0], [0, 1, 0, 0])
        got = s(a=a, b=b, c=(c := patterned(n, 9, [0, 1, 1], [1])))
        assert_close(got["y"], a @ b)
        assert_close(got["z"], (1 + a @ b) @ c)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
def test_two_of_four_is_right_with_and_without_sparse_tensor_cores(build, arch):
    stages = "".join(
        f'[[stage]]\nname = "{name}"\n' for name in ("frontend", "spa", "lower", "emit", "nvptx")
    )
    w, given = two_of_four(70, 50), two_of_four(21, 50, seed=1)
    s = build(
        """scene S {
          in x: tensor<f16>[50, N]
          in given: tensor<f16>[50, 21](nm="2:4", nm_axis=0)
          out left = load("w.npy") @ x
          out right = transpose(x) @ given
          out dense = transpose(x) @ x
        }""",
        "sim",
        files={"w.npy": w},
        config=f'{stages}arch = "{arch}"',
    )
    x = noise(2, 50, 67, dtype=np.float16).astype(float)
    got = s(x=x, given=given.T)
    assert_close(got["left"], w @ x)
    assert_close(got["right"], x.swapaxes(1, 2) @ given.T)
    assert_close(got["dense"], x.swapaxes(1, 2) @ x)
    ptx = next(data for path, data in s._recipe[0].files.items() if path.endswith(".ptx")).decode()
    assert ("mma.sp" in ptx, "mma.sync" in ptx) == (arch == "sm_80",) * 2


def test_a_filter_bank_streams(scene):
    bank = noise(33, 40)
    bank[20:] = 0
    s = scene(X, 'out y = abs(stft(x, 64, 16, center=false)) @ load("bank.npy")', files={"bank.npy": bank})
    x, stream = noise(2, 900), s.open()
    blocks = [stream.process(x=block)["y"] for block in np.split(x, [10, 300, 301], axis=1)]
    frames = np.lib.stride_tricks.sliding_window_view(x, 64, 1)[:, ::16] * np.hanning(65)[:-1]
    expected = abs(np.fft.rfft(frames, norm="ortho")) @ bank
    assert_close(np.concatenate([*blocks, stream.flush()["y"]], axis=1), expected)


def test_a_broken_promise_names_the_input_and_the_first_index(scene):
    s = scene(
        'in a: tensor<f32>[M, 6](rows="110", cols="5:6")',
        'in w: tensor<f32>[6, N](nm="1:4", nm_axis=0)',
        "out y = a @ w",
    )
    a, w, y = np.zeros((3, 9, 6)), np.zeros((6, 2)), np.full((3, 9, 2), 7, np.float32)
    a[1, 5, 2], a[1, 7, 5], a[2, 0, 5] = np.nan, 1, 1
    with pytest.raises(KairoError, match=r"'a' is not 0 at \[5, 2\], against its promise rows=.*instance 1"):
        s(a=a, w=w, out={"y": y})
    assert (y == 7).all()
    with pytest.raises(KairoError, match=r"'a' is not 0 at \[0, 5\], against"):
        s(a=a[2], w=w)
    w[4:, 1] = 1
    with pytest.raises(
        KairoError, match=r"'w' breaks its promise nm=.1:4. in the group that starts at \[4, 1\]"
    ):
        s(a=a[0], w=w)
    assert not s(a=a, w=w, options={"check_promises": False})["y"][0].any()


@pytest.mark.parametrize(
    ("statements", "phrase"),
    [
        ("in a: tensor<f32>[2, 3]; out y = a @ a", "3 columns meet 2 rows"),
        (f"{X}; out y = x @ x", "'a' of '@' must be a tensor"),
        ("in a: tensor<f32>[3]; out y = transpose(a)", "two axes or more"),
        ('in a: tensor<f32>[3](rows="10"); out y = a', "has no rows"),
        ('in a: tensor<f32>[4, 4](rows="5:4"); out y = a', "N no more than M"),
        ('in a: tensor<f32>[4, 4](nm="1100"); out y = a', "'nm' cannot be"),
        ('in a: tensor<f32>[4, 4](nm="2:4", nm_axis=2); out y = a', "has no axis 2"),
        ('in a: tensor<f32>[4, 4](col="10"); out y = a', "did you mean 'cols'?"),
        ("in a: tensor<f32>[4, 4](cols=10); out y = a", "must be a string"),
    ],
)
def test_misuse_is_named(diagnose, statements, phrase):
    (message,) = diagnose(f"scene S {{ {statements} }}")
    assert phrase in message


def test_masks_of_a_long_axis_are_periodic(build, diagnose):
    assert not diagnose('scene S { in a: tensor<f32>[4, 2000000000](cols="10"); out y = a * 2 }')
    length = (1 << 20) + 3  # the last period is cut short, before its one column
    ports = f'in a: tensor<f32>[2, {length}](cols="001"); in b: tensor<f32>[1, 2]'
    a, b = noise(2, length) * (np.arange(length) % 3 == 2), noise(1, 2)
    assert_close(build(f"scene S {{ {ports}; out y = b @ a }}")(a=a, b=b)["y"], b @ a)


@pytest.mark.parametrize(("element", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_scattered_zeros_are_skipped_on_either_side(scene, element, dtype):
    w = noise(300, 210, dtype=dtype) * (np.random.default_rng(1).random((300, 210)) < 0.05)
    s = scene(
        f"in x: tensor<{element}>[M, 300]",
        'out right = x @ load("w.npy")',
        'out left = transpose(load("w.npy")) @ transpose(x)',
        files={"w.npy": w},
    )
    for rows in (1, 5, 131):
        x = noise(2, rows, 300, dtype=dtype)
        got = s(x=x)
        assert_close(got["right"], x @ w)
        assert_close(got["left"].swapaxes(1, 2), x @ w)


def test_a_weight_that_is_wanted_in_several_layouts_is_stored_once(scene):
    w = noise(700, 300)
    s = scene(
        "in ids: tensor<i32>[T]",
        'let w = load("w.npy")',
        "let logits = w[ids] @ transpose(w)",
        "out back = logits @ w",
        "out left = w @ transpose(w[ids])",
        files={"w.npy": w},
    )
    got = s(ids=[3, 699, 3])
    assert_close(got["back"], w[[3, 699, 3]] @ w.T @ w)
    assert_close(got["left"], w @ w[[3, 699, 3]].T)
    assert sum(map(len, s._recipe[0].files.values())) < 1.5 * w.nbytes


@pytest.mark.parametrize(("element", "dtype"), [("f32", "f4"), ("f64", "f8")])
def test_narrow_transposed_and_symmetric_products(build, element, dtype):
    s = build(
        f"scene S {{ in a: tensor<{element}>[K, M]; in b: tensor<{element}>[K, N]\n"
        "out y = transpose(a) @ b; out gram = transpose(a) @ a + 1; out outer = b @ transpose(b) }"
    )
    widths = [(k, m, n) for k, m in ((3, 5), (70, 50)) for n in (1, 15, 16, 17, 33, 48, 80)]
    for k, m, n in *widths, (300, 300, 70), (65, 1100, 2):
        a, b = noise(2, k, m, dtype=dtype), noise(2, k, n, seed=1, dtype=dtype)
        got = s(a=a, b=b)
        assert_close(got["y"], a.mT @ b)
        assert_close(got["gram"], a.mT @ a + 1)
        assert_close(got["outer"], b @ b.mT)


def test_a_narrow_factor_is_not_read_past_its_end(build):
    s = build("scene S { in a: tensor<f32>[M, K]; in b: tensor<f32>[K, N]; out y = a @ b }")
    for n in 1, 5, 15, 17, 70:
        a, b = noise(9, 7), noise(7, n)
        assert_close(s(a=before_a_gap(a), b=before_a_gap(b))["y"], a @ b)
