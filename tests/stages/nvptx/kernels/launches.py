"""Each function launches one of this folder's kernels, checks its result, and gives the kernel.

They run on `sim` in tests/stages/nvptx, on a GPU in tests/hardware, and for the table of passes in
benchmarks/.
"""

import numpy as np
import scipy.ndimage

X = np.random.default_rng(0).standard_normal(1024, np.float32)
ADDRESS_MODES = {"clamp": "nearest", "wrap": "grid-wrap", "mirror": "reflect", "border": "grid-constant"}

BY_MODULE = {"passes": [], "idioms": [], "hopper": []}


def of(module):
    return lambda launch: BY_MODULE[module].append(launch) or launch


def gives(expected, kernel, *arguments, **launch):
    y = np.zeros(len(expected), np.float32)
    kernel(y, *arguments, **{"block": 64} | launch)
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-5)
    return kernel


@of("passes")
def copy_byval(module):
    return gives(2 + abs(X[:64]), module["copy_byval"], X, np.float32([-1, 1]).tobytes())


@of("passes")
def intr_range(module):
    return gives(np.full(32, X[:32].sum()), module["intr_range"], X, block=32)


@of("passes")
def lower_args(module):
    return gives(X[:64] + 4 * X[1:65], module["lower_args"], X)


@of("passes")
def global_alignment(module):
    module.write("corners", X[:32])
    a, b, c, d = X[:32].reshape(8, 4).T
    return gives(X[:64] + np.tile(a + b * c + d, 8), module["global_alignment"], X)


@of("passes")
def local_alignment(module):
    return gives(X[:64] * (np.arange(64) % 16), module["local_alignment"], X)


@of("passes")
def image(module):
    return gives(X[:256].reshape(64, 4) @ [1, 2, 3, 4], module["image"], module.surface(X[:256].copy()))


@of("passes")
def half_pairs(module):
    x = (X.view(np.uint32) >> 16).astype(np.uint16)
    (kernel := module["half_pairs"])(y := np.zeros_like(x), x, block=128)
    assert np.array_equal(y, x + 128)  # one more in the exponent
    return kernel


@of("passes")
def halving_loops(module):
    return gives(X.reshape(4, 256).sum(1), module["halving_loops"], X, grid=4, block=256, shared=1024)


@of("passes")
def vector_copies(module):
    return gives(X[:256], module["vector_copies"], X)


@of("idioms")
def cache_hints(module):
    return gives(2 * X[:64] + 1, module["cache_hints"], X)


@of("idioms")
def lanes(module):
    module["lanes"](y := np.zeros(64, np.uint32), block=64)
    assert y.byteswap().tolist() == [1000 * (thread % 32) + thread for thread in range(64)]


@of("idioms")
def roots(module):
    module["roots"](y := np.zeros_like(X), X, block=1024)
    assert np.array_equal(y, np.sqrt(abs(X)))


@of("idioms")
def shared_objects(module):
    return gives(2 * X[63::-1], module["shared_objects"], X)


@of("idioms")
def aligned_shared(module):
    return gives(X[:64].reshape(16, 4)[::-1].ravel(), module["aligned_shared"], X, block=16, shared=256)


@of("idioms")
def virtual_calls(module):
    return gives(X[:64] ** 2, module["virtual_calls"], X)


@of("idioms")
def table_in_a_parameter(module):
    return gives(np.tile(X[:32], 2), module["table_in_a_parameter"], X[:32].tobytes())


@of("idioms")
def addressed_arguments(module):
    expected = (np.tile(X[:32], 2) + np.tile(X[32:34], 32)) * (np.arange(64) > 0)
    return gives(expected, module["addressed_arguments"], X[:32].tobytes(), X[32:34].tobytes())


@of("idioms")
def returned_unions(module):
    return gives(3 * X[:64], module["returned_unions"], X)


@of("idioms")
def wide_integers(module):
    return gives(X[:64] / 3, module["wide_integers"], X)


@of("idioms")
def templates_and_variables(module):
    module.write("weights", X[:4])
    module.write("calls", np.int32(5))
    gives(np.tile(2 * X[:4] + X[3], 16), module["weigh<float, 4, 1>"])
    assert module.read("calls", np.int32).tolist() == [69]
    assert np.array_equal(module.read("weights", np.float32), X[:4])


@of("idioms")
def chosen_texture(module):
    a, b = (module.texture(np.float32([[0], [value]])) for value in (3, 5))
    return gives([5, 3] * 32, module["chosen_texture"], a, b)


@of("idioms")
def chosen_surface(module):
    a, b = np.float32([0, 10]), np.float32([0, 20])
    module["chosen_surface"](module.surface(a), module.surface(b), block=2)
    assert (a[0], b[0]) == (11, 21)


@of("idioms")
def textures_in_every_mode(module):
    for shape in ((8,), (4, 8), (2, 4, 16)):
        texels = X[: np.prod(shape)].reshape(shape)
        # In steps that the filter's 8-bit weights hold, and never on the edge between two texels.
        place = np.random.default_rng(1).integers(-64, 128, (64, len(shape))) / 2 + 1 / 4
        for order, filter in enumerate(("point", "linear")):
            for address, mode in ADDRESS_MODES.items():
                expected = scipy.ndimage.map_coordinates(texels, place.T - 0.5, order=order, mode=mode)
                # A GPU blends a single axis with the border above it.
                expected /= 2 if (len(shape), filter, address) == (1, "linear", "border") else 1
                for normalized in (True, False) if address in ("clamp", "border") else (True,):
                    at = np.ascontiguousarray((place / shape if normalized else place)[:, ::-1], np.float32)
                    texture = module.texture(texels, filter=filter, address=address, normalized=normalized)
                    gives(expected, module[f"sample{len(shape)}"], at, texture)


@of("hopper")
def neighbours(module):
    module["neighbours"](y := np.zeros(4, np.int32), grid=4, block=1)
    assert y.tolist() == [1, 0, 3, 2]


@of("hopper")
def swap(module):
    module["swap"](y := np.arange(12, dtype=np.int32))
    assert y.tolist() == [8, 9, 10, 11, 0, 1, 2, 3, 0, 0, 0, 0]


@of("hopper")
def staged(module):
    return gives(X[63::-1], module["staged"], X)
