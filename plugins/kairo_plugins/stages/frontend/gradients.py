"""The names that `grad` differentiates by, and the scene that is another's vector-Jacobian product."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kairo_plugins.stages.frontend import syntax
from kairo_plugins.stages.frontend.calls import Calls, Term, located
from kairo_tool.api import (
    I32,
    VJP_SUFFIX,
    CompileError,
    Element,
    Scalar,
    Span,
    Tensor,
    Value,
    construct,
    graph,
    scenes,
)


def variable_of(call: syntax.Call) -> syntax.Expression | None:
    """The `x` of a call of `grad`."""
    named = (argument.value for argument in call.arguments if argument.name and argument.name.text == "x")
    return next(named, call.arguments[1].value if call.arguments[1:] and not call.arguments[1].name else None)


def varied_names(block: syntax.Scene | syntax.Function) -> frozenset[str]:
    expressions = graph.walk(_expressions(block.body), syntax.children) if "grad" in block.ops else ()
    variables = (variable_of(e) for e in expressions if isinstance(e, syntax.Call) and e.name == "grad")
    return frozenset(variable.text for variable in variables if isinstance(variable, syntax.Name))


def _expressions(statements: Sequence[syntax.Statement]) -> Iterator[syntax.Expression]:
    for statement in statements:
        match statement:
            case syntax.Binding() | syntax.Unpacking():
                yield statement.value
            case syntax.Until():
                yield statement.condition
            case syntax.Return():
                yield from statement.values
            case syntax.LetRec():
                yield from _expressions(statement.bindings)
            case syntax.Block():
                yield from _expressions(statement.body)


def named(calls: Calls, term: Term) -> Term:
    """A value of its own, so that only the uses of its name count."""
    if isinstance(term.value, str) or not _is_float(term.value):
        return term
    op = calls.by_qualified_name["kairo.named"]
    with located(term.span):
        value = construct.call(
            op, {"x": term.value}, calls.scene_rate, calls.place(term.span), region=calls.region
        )
    return replace(term, value=value)


def has_gradient(scene: scenes.Scene) -> bool:
    return all(any(map(_is_float, values)) for values in (scene.arguments, scene.outputs.values()))


def _is_float(value: Value) -> bool:
    return value.type.element.dtype.is_float


def vjp_of(scene: scenes.Scene, calls: Calls) -> scenes.Scene:
    """It also takes a cotangent for each float output, and gives a gradient for each float argument. Its last
    param has a bit for each gradient that the call does not want."""
    span = scene.place
    assert isinstance(span, Span)
    if not has_gradient(scene):
        raise CompileError.at(
            span, f"{scene.name} has no gradient: that takes a float output, and a float input or param"
        )
    calls.scene_rate, calls.spent = scene.sample_rate, 0
    outputs = {name: value for name, value in scene.outputs.items() if _is_float(value)}
    prefix = "d_"
    while any(argument.name.startswith(prefix) for argument in scene.arguments):
        prefix = "d" + prefix
    cotangents = [
        scenes.Input(Tensor(y.type.element, (None,) * max(y.type.rank, 1)), prefix + name, place=span)
        for name, y in outputs.items()
    ]
    pairings = (
        calls.make("pairing", span, y=y, cotangent=cotangent, output=name)
        for (name, y), cotangent in zip(outputs.items(), cotangents, strict=True)
    )
    total = functools.reduce(lambda a, b: calls.make("add", span, a=a, b=b), pairings)
    promised = {call.operands[0]: call for call in scene.calls_of(scenes.PROMISE)}

    def as_named(argument: Value) -> Value:
        """An input's name stands for it with its promises."""
        is_declared = argument in promised and promised[argument].place == argument.place
        return promised[argument] if is_declared else argument

    gradients = {
        x.name: calls.make("grad", span, y=total, x=as_named(x)) for x in scene.arguments if _is_float(x)
    }
    with located(span):
        skipped = scenes.Param(Scalar(Element(I32)), prefix, default=0, place=span)
        arguments = [*scene.arguments, *cotangents, skipped]
        return construct.scene(
            scene.name + VJP_SUFFIX, scene.sample_rate, arguments, gradients, scene.fences, span
        )
