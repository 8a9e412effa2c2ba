"""Runs a module of the target `linalg` through compilers that are not Kairo."""

import ctypes
import re

import numpy as np

PIPELINE = (
    "builtin.module(func.func(llvm-request-c-wrappers),arith-expand,canonicalize,cse,"
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map},buffer-deallocation-pipeline,"
    "convert-bufferization-to-memref,convert-linalg-to-loops,expand-strided-metadata,lower-affine,"
    "convert-math-to-llvm,convert-math-to-libm,convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts)"
)
DTYPES = {
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "i32": "i4",
    "i64": "i8",
    "complex<f32>": "c8",
    "complex<f64>": "c16",
}


def tensor_types(text):
    return [
        (dims.count("x"), np.dtype(DTYPES[element]))
        for dims, element in re.findall(r"tensor<((?:[?\d]+x)*)(complex<\w+>|\w+)>", text)
    ]


def arguments_for(module, signature, keywords):
    names = [port["name"] for port in signature["inputs"] + signature["params"]] + ["samples"] * signature[
        "generates"
    ]
    defaults = {param["name"]: param["default"] for param in signature["params"]}
    types = tensor_types(module.partition(") -> (")[0])
    return [
        np.array((defaults | keywords)[name], dtype, order="C")
        for name, (_, dtype) in zip(names, types, strict=True)
    ]


def with_stock_mlir(toolbox, module, folder):
    """The module as a function of arrays."""

    def through(tool, text, *flags, outputs=()):
        return toolbox.run(tool, [*flags, "module"], {"module": text}, outputs)

    lowered = through("mlir-opt", module, f"--pass-pipeline={PIPELINE}")[0]
    llvm = through("mlir-translate", lowered, "--mlir-to-llvmir")[0]
    flags = ("-O1", "-mcpu=native", "-relocation-model=pic", "-filetype=obj", "-o", "o")
    code = through("llc", llvm, *flags, outputs=["o"])[2]["o"]
    (folder / "scene.so").write_bytes(through("ld.lld", code, "-shared", "-o", "so", outputs=["so"])[2]["so"])
    name, results = re.match(r"func.func @(\w+)\(.*\) -> \((.*)\) \{", module).groups()
    libraries = toolbox.path("mlir-opt").resolve().parents[1] / "lib"
    ctypes.CDLL(str(next(libraries.glob("libmlir_c_runner_utils.so*"))), ctypes.RTLD_GLOBAL)
    function = ctypes.CDLL(str(folder / "scene.so"))[f"_mlir_ciface_{name}"]

    def call(*arrays):
        # A memref is two pointers, an offset, its sizes and its strides.
        given = [
            np.array([a.ctypes.data] * 2 + [0, *a.shape, *(s // a.itemsize for s in a.strides)])
            for a in arrays
        ]
        words = np.zeros(sum(3 + 2 * rank for rank, _ in tensor_types(results)), np.int64)
        function(*(ctypes.c_void_p(descriptor.ctypes.data) for descriptor in (words, *given)))
        for rank, dtype in tensor_types(results):
            (_, address, _, *shape), words = words[: 3 + rank].tolist(), words[3 + 2 * rank :]
            yield np.frombuffer(
                ctypes.string_at(address, int(np.prod(shape)) * dtype.itemsize), dtype
            ).reshape(shape)

    return lambda *arrays: list(call(*arrays))


def with_iree(module):
    from iree import compiler, runtime

    flags = [
        # IREE 3.14 refuses or miscompiles some `scf.for`s over tensors of dynamic size, but not their
        # branches.
        "--iree-preprocessing-pass-pipeline=builtin.module(util.func(convert-scf-to-cf))",
        # Its own loader has no math library for f64.
        "--iree-llvmcpu-link-embedded=false",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-input-demote-f64-to-f32=false",
    ]
    binary = compiler.compile_str(module, target_backends=["llvm-cpu"], extra_args=flags)
    function = runtime.load_vm_flatbuffer(binary, driver="local-sync")[
        re.match(r"func.func @(\w+)", module)[1]
    ]

    def call(*arrays):
        results = function(*arrays)
        return [np.asarray(result) for result in (results if isinstance(results, tuple) else [results])]

    return call
