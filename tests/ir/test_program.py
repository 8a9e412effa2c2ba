"""Programs of primitives: their verifier, their text and their encoding."""

import json

import pytest

from kairo_tool.api import F32, F64, I64, Builder, Clock, InvalidProgramError, node, primitives
from kairo_tool.ir.encoding import decode_program, encode_program
from kairo_tool.ir.printer import print_program
from kairo_tool.ir.program import Loop
from kairo_tool.ir.verifier import verify_program
from middle import array, lowered, plugins, program_of

A, ROW = array("a", 3, "N"), array("row", "N")


def changed_in_place_and_read():
    result = Builder().scatter_add(ROW, array("places", 2, dtype=I64), array("values", 2))
    return result + result.operands[0]


@pytest.mark.parametrize(
    ("value", "rule"),
    [
        (node(primitives.Broadcast(), F32, (4, "N"), A), "does not broadcast"),
        (node(primitives.Broadcast(), F32, ("N",), A), "does not broadcast"),
        (node(primitives.Shift((1,), "zero"), F32, A.space, A), "an offset for each axis"),
        (node(primitives.Shift((1,), "zero"), F32, ROW.space, ROW, ROW), "takes 1 operands"),
        (node(primitives.Reduce("sum", 2), F32, (3,), A), "axes of its operand"),
        (node(primitives.Reduce("product", 1), F32, (3,), A), "a max or a min"),
        (node(primitives.Apply("add"), F32, ROW.space, ROW, ROW.cast(F64)), "type"),
        (node(primitives.Table("missing"), F32, (3,)), "lacks its table"),
        (array("late", 3, Clock(48000, "N")), "only a first axis is a clock"),
        (changed_in_place_and_read(), "reads what it changes in place"),
    ],
)
def test_the_verifier_names_the_rule_that_is_broken(value, rule):
    with pytest.raises(InvalidProgramError, match=rule):
        verify_program(program_of(value))


def test_a_value_leaves_its_flow_only_as_a_result():
    program = lowered("in x: tensor<f32>[4]; var u = x; flow(steps=3) { u = u * u }; out y = u")
    verify_program(program)
    (variable,) = program.variables()
    leak = node(primitives.Result(1), F32, variable.space, variable)
    with pytest.raises(InvalidProgramError, match="leaves its flow"):
        verify_program(program_of(leak, updates=program.updates, loops=(*program.loops, Loop(1, None, None))))


def test_the_message_shows_the_node_and_its_operands():
    with pytest.raises(InvalidProgramError) as raised:
        verify_program(program_of(-ROW), {primitives.Input, primitives.Output})
    assert str(raised.value).splitlines() == [
        "%1 is not valid: no plugin gives its primitive through kairo_primitives",
        "%0 = input {input='row'} : f32[N]",
        "%1 = neg %0 : f32[N]",
    ]


def test_the_text_has_a_line_for_each_node():
    builder = Builder()
    program = program_of(builder.reduce(builder.shift(A, (0, 1), "clamp") * ROW, "max", 0))
    assert print_program(program).splitlines() == [
        "scene S {",
        "  %0 = input {input='a'} : f32[3, N]",
        "  %1 = shift %0 {offsets=(0, 1), boundary='clamp'} : f32[3, N]",
        "  %2 = input {input='row'} : f32[N]",
        "  %3 = mul %1, %2 : f32[3, N]",
        "  %4 = reduce %3 {operation='max', axis=0} : f32[N]",
        "  %5 = output %4 {output='y0'} : f32[N]",
        "}",
    ]


@pytest.mark.parametrize(
    "body",
    [
        "in x: stream<f32>; param k: f32 = 0.5; let rec y = x + k * delay(y, 3 samples); out z = y[::2]",
        "in x: stream<f32>; out y = istft(stft(x, 64, 16), 16)",
        "in a: tensor<f64>[N, 3]; in i: tensor<i32>[M]; out y = take(a, i) @ [1, 2, 3]",
        "in x: field<f32, 2>; param n: i32 = 2; var u = x; flow(steps=n) { u = laplacian(u) / 0 }; out y = u",
    ],
)
def test_a_program_survives_its_encoding(body):
    program = lowered(body)
    data = json.loads(json.dumps(encode_program(program)))
    decoded = decode_program(data, program.tables, plugins().primitives)
    assert decoded.outputs == program.outputs and decoded.checks == program.checks
    assert print_program(decoded) == print_program(program)
