"""Standard MLIR is computed in the types that it writes, or refused. Here <f32> is `tensor<4xf32>`."""

import re

import numpy as np
import pytest

from kairo_tool.ir.reference import evaluate
from kairo_tool.runtime import KairoError

nan, inf = np.nan, np.inf
a, b = np.float32([1, 2, nan, 1]), np.float32([1, 1, 1, 3])
x, i, k = np.float32([1.001, 257, 259, nan]), np.int32([100000, 3, -7, 2**31 - 1]), np.int32([1, 2, 3, -4])
SIGNATURE = "%a: <f32>, %b: <f32>, %x: <f32>, %i: <i32>, %k: <i64>, %p: f32, %n: i32"
ARGUMENTS = {"arg0": a, "arg1": b, "arg2": x, "arg3": i, "arg4": k, "arg5": 0.1, "arg6": 100000}


def spelled(text):
    return re.sub(r"(?<!\w)<(b?f\d+|i\d+|index)>", r"tensor<4x\1>", text)


def function(cases, tail=""):
    """Each case is lines that end in `%y`, and its type."""
    bodies = [re.sub(r"%([yt]\d?)\b", rf"%\1_{n}", body) for n, (body, *_) in enumerate(cases)]
    types, names = ", ".join(case[1] for case in cases), ", ".join(f"%y_{n}" for n in range(len(cases)))
    return spelled(
        f"func.func @F({SIGNATURE}) -> ({types}) {{\n"
        + "\n".join(bodies).replace("; ", "\n")
        + f"\nreturn {names} : {types}\n}}\n{tail}"
    )


def truth(body, expected):
    return f"{body}; %y = arith.uitofp %t : <i1> to <f32>", "<f32>", np.float32(expected)


def reduction(combine, operand, start, element):
    return (
        f"%t1 = arith.constant dense<{start}> : tensor<{element}>; %y = linalg.reduce {{ {combine} }} "
        f"ins({operand} : <{element}>) outs(%t1 : tensor<{element}>) dimensions = [0]"
    )


# For the pairs (1, 1), (2, 1), (NaN, 1) and (1, 3).
PREDICATES = {
    "false": "0000", "oeq": "1000", "ogt": "0100", "oge": "1100", "olt": "0001", "ole": "1001", "one": "0101",
    "ord": "1101", "ueq": "1010", "ugt": "0110", "uge": "1110", "ult": "0011", "ule": "1011", "une": "0111",
    "uno": "0010", "true": "1111",
}  # fmt: skip
CASES = {name: truth(f"%t = arith.cmpf {name}, %a, %b : <f32>", list(t)) for name, t in PREDICATES.items()}
CASES |= {
    "not": truth(
        "%t1 = arith.constant dense<true> : <i1>; %t2 = arith.cmpf ogt, %a, %b : <f32>; "
        "%t = arith.xori %t1, %t2 : <i1>",
        [1, 0, 1, 1],
    ),
    "truth values": truth("%t = arith.constant dense<[true, false, true, true]> : <i1>", [1, 0, 1, 1]),
    "signed truth": (
        "%t = arith.cmpf ogt, %a, %b : <f32>; %y = arith.extsi %t : <i1> to <i32>",
        "<i32>",
        np.int32([0, -1, 0, 0]),
    ),
    "bits": (
        "%y = arith.constant dense<[0xFF800000, 0x7FC00000, 1000001.0, -0.0]> : <f32>",
        "<f32>",
        np.float32([-inf, nan, 1000001, -0.0]),
    ),
    "filled with bits": ("%y = arith.constant dense<0xFC00> : <f16>", "<f16>", np.float16([-inf] * 4)),
    "bf16": (
        "%t = arith.truncf %x : <f32> to <bf16>; %y = arith.extf %t : <bf16> to <f32>",
        "<f32>",
        np.float32([1, 256, 260, nan]),
    ),
    "sum in bf16": (
        "%t = arith.truncf %b : <f32> to <bf16>; "
        "%t1 = arith.constant dense<[256.0, 0.1, 1.5, 256.0]> : <bf16>; "
        "%t2 = arith.addf %t, %t1 : <bf16>; %y = arith.extf %t2 : <bf16> to <f32>",
        "<f32>",
        np.float32([256, 1.1015625, 2.5, 260]),
    ),
    "choice of f64": (
        "%t = arith.cmpf ogt, %a, %b : <f32>; %t1 = arith.constant dense<[0.1, 0.2, 0.3, 0.4]> : <f64>; "
        "%t2 = arith.constant dense<[0.5, 0.6, 0.7, 0.8]> : <f64>; "
        "%y = arith.select %t, %t1, %t2 : <i1>, <f64>",
        "<f64>",
        np.array([0.5, 0.2, 0.7, 0.8]),
    ),
    "choice of i32": (
        "%t = arith.cmpf ogt, %a, %b : <f32>; %t1 = arith.constant dense<[0, 16777217, 0, 0]> : <i32>; "
        "%t2 = arith.constant dense<[1, 2, 3, 4]> : <i32>; %y = arith.select %t, %t1, %t2 : <i1>, <i32>",
        "<i32>",
        np.int32([1, 16777217, 3, 4]),
    ),
    "f32 param": ("%y = arith.extf %p : f32 to f64", "f64", np.float64(np.float32(0.1))),
    "f32 constants": (
        "%t = arith.constant 1.0e8 : f32; %t1 = arith.constant 1.0 : f32; %t2 = arith.addf %t, %t1 : f32; "
        "%y = arith.subf %t2, %t : f32",
        "f32",
        np.float32(0),
    ),
    "i32 wraps": ("%y = arith.muli %i, %i : <i32>", "<i32>", i * i),
    "i32 param wraps": (
        "%t = arith.muli %n, %n : i32; %y = arith.sitofp %t : i32 to f64",
        "f64",
        np.float64((i * i)[0]),
    ),
    "i32 constants wrap": (
        "%t = arith.constant 2147483647 : i32; %y = arith.muli %t, %t : i32",
        "i32",
        np.int32(1),
    ),
    "i64 that fits": (
        "%t = arith.muli %k, %k : <i64>; %y = arith.trunci %t : <i64> to <i32>",
        "<i32>",
        k * k,
    ),
    "sum of i64": (reduction("arith.addi", "%k", 5, "i64"), "tensor<i64>", np.int32(7)),
    "long constant": (
        "%t = arith.constant dense<5000000001> : <i64>; %y = arith.sitofp %t : <i64> to <f64>",
        "<f64>",
        np.full(4, 5000000001.0),
    ),
    "size from an i32": (
        "%t = arith.constant 99997 : i32; "
        "%t1 = arith.subi %n, %t : i32; %t2 = arith.index_cast %t1 : i32 to index; "
        "%t3 = arith.addi %t2, %t2 : index; %y = tensor.splat %p[%t3] : tensor<?xf32>",
        "tensor<?xf32>",
        np.full(6, 0.1, np.float32),
    ),
    "log2": (
        "%t = arith.constant dense<[8.0, 536870912.0, 0.125, 0.0]> : <f64>; "
        "%t1 = arith.extf %b : <f32> to <f64>; "
        "%t2 = arith.mulf %t, %t1 : <f64>; %y = math.log2 %t2 : <f64>",
        "<f64>",
        np.array([3, 29, -3, -inf]),
    ),
    "fma": (
        "%t = arith.constant dense<-4097.0> : <f32>; %t1 = arith.constant dense<16785408.0> : <f32>; "
        "%t2 = arith.constant dense<4096.0> : <f32>; %t3 = arith.addf %b, %t2 : <f32>; "
        "%y = math.fma %t, %t3, %t1 : <f32>",
        "<f32>",
        np.float32([-1, -1, -1, -8195]),
    ),
    "greatest number": (reduction("arith.maxnumf", "%a", "0x7FC00000", "f32"), "tensor<f32>", np.float32(2)),
    "no number": (
        "%t = arith.constant dense<0x7FC00000> : <f32>; %t2 = arith.addf %a, %t : <f32>; "
        + reduction("arith.maxnumf", "%t2", "0x7FC00000", "f32"),
        "tensor<f32>",
        np.float32(nan),
    ),
}


def assert_all_right(outputs):
    got = {
        name: np.asarray(y, case[2].dtype)
        for (name, case), y in zip(CASES.items(), outputs.values(), strict=True)
    }
    assert {name: repr(y.tolist()) for name, y in got.items()} == {
        name: repr(case[2].tolist()) for name, case in CASES.items()
    }


def test_the_reference(read):
    assert_all_right(evaluate(read(function(CASES.values()), main="f.mlir"), ARGUMENTS))


def test_the_kernels(build, device):
    outputs = build(function(CASES.values()), device, main="f.mlir")(**ARGUMENTS)
    assert [y.dtype for y in outputs.values()] == [case[2].dtype for case in CASES.values()]
    assert_all_right(outputs)


def test_a_wide_integer_that_does_not_fit_is_an_error_of_the_call(build, device):
    cases = [
        ("%t = arith.muli %k, %k : <i64>; %y = arith.sitofp %t : <i64> to <f64>", "<f64>"),
        ("%t = arith.index_cast %n : i32 to index; %y = arith.addi %t, %t : index", "index"),
    ]
    scene = build(function(cases), device, main="f.mlir")
    assert scene(**ARGUMENTS | {"arg4": [46340, 0, 0, 0]})["out0"][0] == 46340**2
    for wrong, line in (({"arg4": [1, 100000, 1, 1]}, 2), ({"arg6": 2**30}, 5)):
        with pytest.raises(KairoError, match=rf"f.mlir:{line}: .* does not fit the 32 bits"):
            scene(**ARGUMENTS | wrong)


@pytest.mark.parametrize(
    ("element", "values", "data"),
    [
        ("f32", [1, -inf, 3, 4], np.float32([1, -inf, 3, 4])),
        ("f16", [1, 2, 3, 0.5], np.float16([1, 2, 3, 0.5])),
        ("bf16", [1, 2, -2, 0], np.uint16([0x3F80, 0x4000, 0xC000, 0])),
        ("i64", [1, -2, 3, 4], np.int64([1, -2, 3, 4])),
        ("i8", [1, -2, 3, 4], np.int8([1, -2, 3, 4])),
        ("i1", [1, 0, 0, 1], np.uint8([1, 0, 0, 1])),
    ],
)
def test_a_dense_resource(read, element, values, data):
    cast = {"i1": "uitofp", "i8": "sitofp", "i64": "sitofp"}.get(element, "extf")
    body = f"%t = arith.constant dense_resource<torch.w_0> : <{element}>; "
    body += f"%y = arith.{cast} %t : <{element}> to <f64>"
    resources = f'other: "0x0100000000", torch.w_0: "0x08000000{data.tobytes().hex()}"'
    text = function([(body, "<f64>")], f"{{-#\n dialect_resources: {{ builtin: {{ {resources} }} }}\n#-}}")
    assert evaluate(read(text, main="f.mlir"), ARGUMENTS)["out0"].tolist() == values


def test_many_truth_values(read):
    flags = np.random.default_rng(0).integers(2, size=130) > 0
    text = f"""func.func @F() -> tensor<130xf32> {{
      %t = arith.constant dense<{str(flags.tolist()).lower()}> : tensor<130xi1>
      %y = arith.uitofp %t : tensor<130xi1> to tensor<130xf32>
      return %y : tensor<130xf32>
    }}"""
    assert evaluate(read(text, main="f.mlir"), {})["out0"].tolist() == flags.tolist()


PARTIAL = """%y = $linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (0)>],
  iterator_types = ["reduction"]} ins(%a : <f32>) outs(%b : <f32>) {
  ^bb0(%u: f32, %v: f32): %w = arith.addf %u, %v : f32; linalg.yield %w : f32 } -> <f32>"""


@pytest.mark.parametrize(
    ("body", "type_", "phrase"),
    [
        ("$%y = arith.constant dense_resource<__elided__> : <f32>", "<f32>", "no data for the resource"),
        (
            "%t = $arith.constant dense<5000000000> : <i64>; %y = arith.maxsi %t, %k : <i64>",
            "<i64>",
            "32 bits",
        ),
        (
            "%t = arith.constant 100000 : i64; %y = $arith.muli %t, %t : i64",
            "i64",
            "10000000000 does not fit",
        ),
        ("%t = $arith.trunci %i : <i32> to <i8>; %y = arith.extsi %t : <i8> to <i32>", "<i32>", "give i8"),
        ("%t = $arith.truncf %p : f32 to f8E5M2; %y = arith.extf %t : f8E5M2 to f32", "f32", "give f8E5M2"),
        ("%t = $arith.sitofp %n : i32 to bf16; %y = arith.extf %t : bf16 to f32", "f32", "in one step"),
        ("%y = $arith.truncf %a toward_zero : <f32> to <f16>", "<f16>", "with a rounding mode"),
        (PARTIAL, "<f32>", "only a part"),
    ],
)
def test_what_cannot_be_computed_as_written_is_refused(refused, body, type_, phrase):
    refused(function([(body, type_)]), phrase, main="f.mlir")
