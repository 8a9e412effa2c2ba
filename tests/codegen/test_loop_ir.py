"""Kernels as loops: their verifier, and the MLIR that they print as."""

import re

import pytest

from kairo_plugins.targets.cpu.printer import CpuPrinter
from kairo_tool.api import F32, F64, I32, TASK, Buffer, Code, Store, constant, vectors
from kairo_tool.codegen.loops.statements import Function
from kairo_tool.codegen.loops.verifier import InvalidKernelError, verify_function
from kairo_tool.codegen.mlir.statements import FunctionPrinter
from middle import planned

X, Y, ZERO = Buffer("x", 0, F32), Buffer("y", 0, F32), constant(0, F32)


def counter_outside_its_loop(code):
    with code.loop(0, "n") as i:
        pass
    code.store(Store(Y, i, (ZERO,)))


def condition_for_each_lane(code):
    with code.when(code.load(X, TASK, lanes=4) > 0):
        pass


@pytest.mark.parametrize(
    ("write", "rule"),
    [
        (counter_outside_its_loop, "is used outside its block"),
        (condition_for_each_lane, "a condition is one truth value"),
        (lambda code: code.store(Store(Y, TASK, (ZERO.cast(F64),))), "is stored in a buffer of f32"),
        (lambda code: code.store(Store(Y, TASK.cast(I32), (ZERO,))), "offset is an i64"),
        (lambda code: code.store(Store(Y, TASK, (code.load(X, TASK, lanes=4),), 8)), "stored as 8 lanes"),
        (lambda code: code.assign([code.variable(ZERO)], [TASK]), "cannot hold"),
    ],
)
def test_the_verifier_names_the_rule_that_is_broken(write, rule):
    write(code := Code())
    with pytest.raises(InvalidKernelError, match=rule):
        verify_function(Function(tuple(code.statements)))


def operations(function):
    return re.findall(
        r"\b(?:scf|arith|vector|memref|math|llvm)\.[\w.]+",
        FunctionPrinter(function, CpuPrinter).body(),
    )


def test_what_a_loop_does_not_change_is_computed_before_it():
    code = Code()
    total = code.variable(ZERO, lanes=8)
    with code.loop(0, "n", 8) as i:
        code.assign([total], [total + code.load(X, i, lanes=8) / (TASK.cast(F32) + 1)])
    code.store(Store(Y, TASK, (total,), 8))
    printed = operations(Function(tuple(code.statements)))
    shown = [
        name for name in printed if name.split(".")[1] in ("addf", "divf", "for", "yield", "load", "store")
    ]
    assert shown == [
        "arith.addf",
        "scf.for",
        "vector.load",
        "arith.divf",
        "arith.addf",
        "scf.yield",
        "vector.store",
    ]


@pytest.mark.parametrize("result", ["a @ a", "softmax(a)", "transpose(a)", "abs(fft(a))"])
def test_loops_and_memory_are_left_for_mlir_to_lower(result):
    functions = planned(f"in a: tensor<f32>[N, N]; out y = {result}").functions.values()
    used = {name for function in functions for name in operations(function)}
    assert {"scf.for", "vector.load"} <= used
    assert not {"llvm.load", "llvm.store", "llvm.getelementptr", "llvm.br"} & used


@pytest.mark.parametrize("side", [4, 8, 16])
def test_a_square_is_transposed_by_shuffles(side):
    def lanes(vector):
        if vector in rows:
            return [(rows.index(vector), k) for k in range(side)]
        both = [lane for operand in vector.operands for lane in lanes(operand)]
        return [both[k] for k in vector.primitive.order]

    rows = [vectors.variable(f"row{k}", F32, side) for k in range(side)]
    assert list(map(lanes, vectors.transposed(rows))) == [[(i, j) for i in range(side)] for j in range(side)]
