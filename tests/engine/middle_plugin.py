"""A primitive that is fused, a rewrite, a kernel for one of Kairo's primitives, and a target."""

from dataclasses import dataclass

from kairo_tool.api import (
    TASK,
    Artifact,
    Kernel,
    Op,
    Operand,
    Primitive,
    Rewrite,
    Store,
    Target,
    constant,
    hookimpl,
    node,
    plan,
    primitives,
    signature_with_latency,
    size,
)


@dataclass(frozen=True)
class Power(Primitive):
    exponent: int

    def evaluate(self, call, value, x):
        return x**self.exponent


class Cube(Op):
    name, qualified_name, signature = "cube", "kairo.test.cube", (Operand("x"),)

    def infer(self, site, x):
        return x.type

    def reference(self, run, site, x):
        return x**3

    def expand(self, builder, site, x):
        return node(Power(3), x.dtype, x.space, x)


class InlinePower(Kernel):
    primitives, processors, is_standalone = (Power,), ("cpu",), False

    def value(self, point, value, operands):
        return operands[0] * operands[0] * operands[0]


class SumOfFew(Kernel):
    """It is wrong on purpose, so that a test can see which kernel ran."""

    primitives, processors, prologue = (primitives.Reduce,), ("cpu",), (0,)

    def claims(self, emitter, group):
        return super().claims(emitter, group) and size.less(group.anchor.operands[0].space[0], 4)

    def steps(self, emitter, group):
        code, home = emitter.code(), emitter.storage.homes[group.anchor]
        code.store(Store(home, TASK * code.size(home.stride), (constant(-1, home.dtype),)))
        return [emitter.launch(code, "few", plan.BATCH)]


def cancel_negations(program):
    def rule(old, operands):
        is_double = old.primitive == primitives.Apply("neg") and operands[0].primitive == old.primitive
        return operands[0].operands[0] if is_double else old.with_operands(operands)

    return program.rewrite(rule)


class Names(Target):
    name = makes = "names"

    def emit(self, context, program, passes):
        text, path = " ".join(value.primitive.name for value in program.nodes), f"names/{program.name}.txt"
        info = {"signature": signature_with_latency(program), "target": {"path": path}}
        return Artifact(self.makes, program.name, text, {path: text.encode()}, info)


@hookimpl
def kairo_ops():
    return [Cube()]


@hookimpl
def kairo_primitives():
    return [Power]


@hookimpl
def kairo_rewrites():
    return [Rewrite("cancel-negations", 50, cancel_negations)]


@hookimpl
def kairo_kernels():
    return [InlinePower, SumOfFew]


@hookimpl
def kairo_targets():
    return [Names()]
