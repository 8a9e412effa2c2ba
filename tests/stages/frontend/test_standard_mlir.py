"""`linalg`, `arith`, `math` and `tensor` as a source. In the IR here, <2x3> stands for `tensor<2x3xf32>`."""

import re

import numpy as np
import pytest

from kairo_tool.ir.reference import evaluate
from kairo_tool.runtime import KairoError
from support import assert_close, noise

a, b, v, s = noise(4, 6), noise(6, 5, seed=1), noise(6, seed=2), noise(3, 4, 6, seed=3)
ARGUMENTS = {"arg0": a, "arg1": b, "arg2": v, "arg3": s}


def function(body, result):
    text = f"""func.func @F(%a: <4x6>, %b: <6x?>, %v: <6>, %s: <3x4x6>) -> <{result}> {{
      %zero = arith.constant 0.0 : f32
      %c1 = arith.constant 1 : index
      %n = tensor.dim %b, %c1 : <6x?>
      %empty = tensor.empty({"%n" * ("?" in result)}) : <{result}>
      %z = linalg.fill ins(%zero : f32) outs(%empty : <{result}>) -> <{result}>
      {body.replace("RESULT", f"<{result}>").replace("OUT", f"outs(%z : <{result}>) -> <{result}>")}
      return %y : <{result}>
    }}"""
    return spelled(text)


def spelled(text):
    return re.sub(r"(?<!\w)<([\d?x]*)>", lambda m: f"tensor<{m[1]}{'x' * bool(m[1])}f32>", text)


def generic(maps, kinds, operands, body):
    loops = ", ".join("ijk"[: len(kinds)])
    listed = ", ".join(f"affine_map<({loops}) -> ({axes})>" for axes in maps)
    iterators = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in kinds)
    names = ", ".join(f"%{name}: f32" for name in [*"pq"[: len(maps) - 1], "o"])
    return f"""%y = linalg.generic {{indexing_maps = [{listed}], iterator_types = [{iterators}]}}
        ins({operands}) outs(%z : RESULT) {{ ^bb0({names}): {body}
        linalg.yield %r : f32 }} -> RESULT"""


PRODUCT = "%m = arith.mulf %p, %q : f32\n%r = arith.addf %m, %o : f32"
IMAGE = "%x = tensor.expand_shape %s [[0, 1], [2], [3]] output_shape [1, 3, 4, 6] : <3x4x6> into <1x3x4x6>\n"
windows = np.lib.stride_tricks.sliding_window_view(s, (2, 2), axis=(1, 2))
PROGRAMS = {
    "matmul": ("%y = linalg.matmul ins(%a, %b : <4x6>, <6x?>) OUT", "4x?", a @ b),
    "accumulate": (
        "%m = linalg.matmul ins(%a, %b : <4x6>, <6x?>) OUT\n"
        "%y = linalg.matmul ins(%a, %b : <4x6>, <6x?>) outs(%m : <4x?>) -> <4x?>",
        "4x?",
        2 * a @ b,
    ),
    "matvec": ("%y = linalg.matvec ins(%a, %v : <4x6>, <6>) OUT", "4", a @ v),
    "vecmat": ("%y = linalg.vecmat ins(%v, %b : <6>, <6x?>) OUT", "?", v @ b),
    "dot": ("%y = linalg.dot ins(%v, %v : <6>, <6>) OUT", "", v @ v),
    "batch": (
        "%e = tensor.empty() : <3x6x4>\n"
        "%t = linalg.transpose ins(%s : <3x4x6>) outs(%e : <3x6x4>) permutation = [0, 2, 1]\n"
        "%y = linalg.batch_matmul ins(%s, %t : <3x4x6>, <3x6x4>) OUT",
        "3x4x4",
        s @ s.swapaxes(1, 2),
    ),
    "permutation": (
        "%y = linalg.transpose ins(%s : <3x4x6>) outs(%z : RESULT) permutation = [2, 0, 1]",
        "6x3x4",
        s.transpose(2, 0, 1),
    ),
    "broadcast": (
        "%y = linalg.broadcast ins(%v : <6>) outs(%z : RESULT) dimensions = [1]",
        "6x?",
        np.outer(v, np.ones(5)),
    ),
    "reduce": (
        "%y = linalg.reduce { arith.maximumf } ins(%s : <3x4x6>) outs(%z : RESULT) dimensions = [0, 2]",
        "4",
        s.max(axis=(0, 2), initial=0),
    ),
    "map": ("%y = linalg.map { math.exp } ins(%a : <4x6>) outs(%z : RESULT)", "4x6", np.exp(a)),
    "named": ("%y = linalg.sub ins(%z, %a : RESULT, <4x6>) OUT", "4x6", -a),
    "transposed product": (
        generic(["i, k", "k, j", "j, i"], "ppr", "%a, %b : <4x6>, <6x?>", PRODUCT),
        "?x4",
        (a @ b).T,
    ),
    "bias and relu": (
        generic(
            ["i, j", "j", "i, j"],
            "pp",
            "%a, %v : <4x6>, <6>",
            "%t = arith.addf %p, %q : f32\n%c = arith.cmpf ugt, %t, %zero : f32\n"
            "%r = arith.select %c, %t, %zero : f32",
        ),
        "4x6",
        np.maximum(a + v, 0),
    ),
    "kept axis": (
        generic(["i, j", "i, j", "i, 0"], "pr", "%a, %a : <4x6>, <4x6>", PRODUCT),
        "4x1",
        (a * a).sum(axis=1, keepdims=True),
    ),
    "arith": (
        "%k = arith.constant dense<0.25> : RESULT\n%r = math.rsqrt %k : RESULT\n"
        "%m = arith.maxnumf %v, %k : RESULT\n"
        "%t = math.atan2 %v, %m : RESULT\n%y = math.fma %t, %r, %v : RESULT",
        "6",
        np.arctan2(v, np.maximum(v, 0.25)) * 2 + v,
    ),
    "unit axes": (
        "%y = tensor.expand_shape %v [[0, 1]] output_shape [6, 1] : <6> into RESULT",
        "6x1",
        v[:, None],
    ),
    "reshapes": (
        "%flat = tensor.collapse_shape %s [[0, 1], [2]] : <3x4x6> into <12x6>\n"
        "%y = tensor.expand_shape %flat [[0], [1, 2]] output_shape [12, 2, 3] : <12x6> into RESULT",
        "12x2x3",
        s.reshape(12, 2, 3),
    ),
    "flattened": ("%y = tensor.collapse_shape %b [[0, 1]] : <6x?> into RESULT", "?", b.ravel()),
    "slice": (
        "%y = tensor.extract_slice %s[1, 0, 1] [1, 2, 3] [1, 2, 2] : <3x4x6> to RESULT",
        "2x3",
        s[1, ::2, 1::2],
    ),
    "rows": ("%y = tensor.extract_slice %b[2, 0] [3, %n] [1, 1] : <6x?> to RESULT", "3x?", b[2:5]),
    "insertion": (
        "%y = tensor.insert_slice %v into %a[2, 0] [1, 6] [1, 1] : <6> into RESULT",
        "4x6",
        np.stack([a[0], a[1], v, a[3]]),
    ),
    "concat": ("%y = tensor.concat dim(1) %a, %a : (<4x6>, <4x6>) -> RESULT", "4x12", np.hstack([a, a])),
    "padding": (
        "%y = tensor.pad %a low[1, 0] high[0, 2] { ^bb0(%i: index, %j: index):\n"
        "%k = arith.constant -3.0 : f32\ntensor.yield %k : f32 } : <4x6> to RESULT",
        "5x8",
        np.pad(a, [(1, 0), (0, 2)], constant_values=-3),
    ),
    "index": (
        generic(
            ["i, j", "i, j"],
            "pp",
            "%a : <4x6>",
            "%j = linalg.index 1 : index\n%w = arith.index_cast %j : index to i32\n"
            "%f = arith.sitofp %w : i32 to f32\n%e = tensor.extract %v[%j] : <6>\n"
            "%r = math.fma %f, %p, %e : f32",
        ),
        "4x6",
        np.arange(6) * a + v,
    ),
    "diagonal": (
        generic(["i, i", "i", "i"], "p", "%d, %w : <4x4>, <4>", "%r = arith.mulf %p, %q : f32").replace(
            "%y =",
            "%d = tensor.extract_slice %a[0, 0] [4, 4] [1, 1] : <4x6> to <4x4>\n"
            "%w = tensor.extract_slice %v[0] [4] [1] : <6> to <4>\n%y =",
        ),
        "4",
        a.diagonal() * v[:4],
    ),
    "convolution": (
        f"{IMAGE}%part = tensor.extract_slice %s[0, 0, 0] [3, 2, 4] [1, 1, 1] : <3x4x6> to <3x2x4>\n"
        "%flat = tensor.collapse_shape %part [[0, 1, 2]] : <3x2x4> into <24>\n"
        "%w = tensor.expand_shape %flat [[0, 1, 2, 3]] output_shape [2, 3, 2, 2] : <24> into <2x3x2x2>\n"
        "%y = linalg.conv_2d_nchw_fchw {strides = dense<[1, 2]> : tensor<2xi64>}"
        " ins(%x, %w : <1x3x4x6>, <2x3x2x2>) OUT",
        "1x2x3x3",
        np.einsum("cyxij,ocij->oyx", windows[:, :, ::2], s[:, :2, :4].reshape(2, 3, 2, 2))[None],
    ),
    "pooling": (
        f"{IMAGE}%w = tensor.empty() : <2x2>\n"
        "%y = linalg.pooling_nchw_max {strides = dense<2> : tensor<2xi64>}"
        " ins(%x, %w : <1x3x4x6>, <2x2>) OUT",
        "1x3x2x3",
        windows[:, ::2, ::2].max(axis=(3, 4), initial=0)[None],
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_meaning(read, name):
    body, result, expected = PROGRAMS[name]
    assert_close(evaluate(read(function(body, result), main="f.mlir"), ARGUMENTS)["out0"], expected)


@pytest.mark.parametrize(
    "name", ["accumulate", "transposed product", "broadcast", "dot", "convolution", "padding", "index"]
)
def test_it_builds_and_runs(build, device, name):
    body, result, expected = PROGRAMS[name]
    y = build(function(body, result), device, main="f.mlir")(**ARGUMENTS)["out0"]
    assert y.dtype == np.float32
    assert_close(y, expected)


def test_a_promise_about_a_computed_value_saves_its_work_and_is_checked(build):
    source = spelled("""
      func.func private @layer(%x: <256x256>, %w: <256x256>) -> <256x256> {
        %z = arith.constant dense<0.0> : <256x256>
        %y = linalg.matmul {sparseflow.n = 1, sparseflow.m = 4} ins(%x, %w : <256x256>, <256x256>)
          outs(%z : <256x256>) -> <256x256>
        return %y : <256x256>
      }
      func.func @F(%x: <256x256>, %w: <256x256>) -> <256x256> {
        %y = call @layer(%x, %w) : (<256x256>, <256x256>) -> <256x256>
        return %y : <256x256>
      }""")
    scene, x, w = build(source, "sim", main="f.mlir"), noise(256, 256), noise(256, 256, seed=1)
    with pytest.raises(KairoError, match=r"is not 0 at \[1, 0\]"):
        scene(arg0=x, arg1=w)
    x[np.arange(256) % 4 > 0] = 0
    assert_close(scene(arg0=x, arg1=w, options={"check_promises": False})["out0"], x @ w)
    assert scene.counters["flops"] == 2 * 256**3 / 4


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ('%y = $"other.op"(%a) : (<4x6>) -> RESULT', "'other.op' cannot be built"),
        ("%y = arith.addf %a, $%v : RESULT", "expects different type"),
        ("%y = $math.cbrt %a : RESULT", "'math.cbrt' cannot be built"),
        ("%y = $func.call @F(%a, %b, %v, %s) : (<4x6>, <6x?>, <6>, <3x4x6>) -> RESULT", "calls itself"),
        ("%y = $arith.negf %a {sparseflow.n = 2} : RESULT", "must both be given"),
        ("%y = $arith.negf %a {sparseflow.spa_rowmask = [1, 0]} : RESULT", "a list of true and false"),
        (
            "%y = $arith.negf %a {sparseflow.spa_rowmask = [true, true, true, true, false]} : RESULT",
            "5 flags",
        ),
        ('$"other.print"(%a) : (<4x6>) -> ()\n%y = arith.negf %a : RESULT', "no side effects"),
    ],
)
def test_error(refused, body, phrase):
    refused(function(body, "4x6"), phrase, main="f.mlir")
