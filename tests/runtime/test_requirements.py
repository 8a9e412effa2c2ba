"""What the runtimes make of a plan's requirements, with steps that are added to a plan by hand."""

import pickle
import struct

import numpy as np
import pytest

from kairo_tool.api import size
from kairo_tool.codegen import plan, planner
from kairo_tool.runtime import KairoError
from support import build_scene

SOURCE = """scene Planted {
  in x: stream<f32>
  TENSOR
  param gain: f32 = 1
  param mode: i32 = 0
  at 100samples { gain = 50 }
  out y = delay(x, 1) * gain + 0 * mode
}"""
ONES = np.ones(4, np.float32)
IN_SEGMENT, IN_FINISH, IN_TEAM, SHOW_GAIN, SHOW_VETS = range(1, 6)
LONG = "é" * 490


def bits(value):
    return struct.unpack("q", struct.pack("d", value))[0]


def refusal(mode, message, *values):
    return plan.Require(size.negate(size.equal("mode.value", mode)), message, values)


def plant(steps, on_cpu):
    steps.caches.append("$vets")
    steps.measure.append(refusal(SHOW_VETS, "%ld", "$vets"))
    each_instance = (
        plan.Search("$gain", "$place", size.add(plan.PARAMS, size.multiply("$instance", 8)), 1),
        refusal(SHOW_GAIN, f"{LONG} 5%% %g %s", "$gain"),
        plan.Require(
            size.less("$gain", bits(10)), "gain %ld is %g, not below %g", ("$instance", "$gain", bits(10))
        ),
    )
    steps.vet += [
        plan.Set("$vets", size.add("$vets", 1)),
        plan.Set(plan.BATCH, 0),
        plan.Loop("$instance", plan.INSTANCES, each_instance),
        plan.Set(plan.BATCH, plan.INSTANCES),
    ]
    steps.segment.append(plan.Loop("$turn", 2, (refusal(IN_SEGMENT, "in turn %ld", "$turn"),)))
    steps.finish.append(refusal(IN_FINISH, "at the finish"))
    in_team = (refusal(IN_TEAM, "in a team"),)
    steps.segment += [plan.Team(5, in_team)] if on_cpu else in_team


@pytest.fixture(scope="module", params=["cpu", "sim"])
def scenes(request, tmp_path_factory):
    """Without an input that lasts, and with one."""
    original = planner.make_plan

    def planted(*arguments):
        planned = original(*arguments)
        plant(planned.plan, request.param == "cpu")
        return planned

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planner, "make_plan", planted)
        patch.setenv("KAIRO_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        sources = (SOURCE.replace("TENSOR", line) for line in ("", "in t: tensor<f32>[1]"))
        return [build_scene(tmp_path_factory.mktemp("planted"), text, request.param) for text in sources]


def vets(stream):
    with pytest.raises(KairoError) as caught:
        stream.process(x=ONES, mode=SHOW_VETS)
    return int(str(caught.value))


@pytest.mark.parametrize(
    ("fault", "instance"),
    [
        ({"gain": 11.0}, 0),
        ({"gain": [2, 11]}, 1),
        ({"gain": 2.0, "events": [(9, "gain", 3), (10, "gain", 11, 1), (11, "gain", 3)]}, 1),
        ({"gain": 11.0, "x": np.ones((2, 0), np.float32)}, 0),
    ],
)
def test_values_that_are_refused_change_nothing(scenes, fault, instance):
    stream, x = scenes[0].open(), np.arange(24, dtype=np.float32).reshape(2, 12)
    for start in (0, 4):
        stream.process(x=x[:, start : start + 4].copy())
    for _ in range(2):
        with pytest.raises(KairoError, match=f"^gain {instance} is 11, not below 10$"):
            stream.process(**{"x": np.zeros((2, 4), np.float32)} | fault)
    assert stream.process(x=x[:, 8:])["y"].tolist() == x[:, 7:11].tolist()


def test_only_values_that_a_sample_is_computed_with_are_vetted(scenes):
    events = [(0, "gain", 2), (2, "gain", 99), (2, "gain", 3), (4, "gain", 99)]
    assert scenes[0](x=ONES, gain=99, events=events)["y"].tolist() == [0, 2, 3, 3]


def test_a_fence_is_vetted_and_still_fires(scenes):
    stream = scenes[0].open()
    stream.process(x=np.ones(100))
    for _ in range(2):
        with pytest.raises(KairoError, match="is 50"):
            stream.process(x=ONES)
    assert stream.process(x=ONES, events=[(100, "gain", 2)])["y"].tolist() == [2] * 4


def test_values_that_have_passed_are_not_vetted_again(scenes):
    stream, counts = scenes[0].open(), []
    for given in ({}, {}, {"gain": 1.0}, {"gain": 2.0}, {"events": [(17, "gain", 3), (18, "gain", 3)]}, {}):
        stream.process(x=ONES, **given)
        counts.append(vets(stream))
    assert counts == [1, 1, 1, 2, 3, 3]


def test_they_are_after_a_new_tensor(scenes):
    stream = scenes[1].open(t=[1])
    stream.process(x=ONES)
    stream.process(x=ONES, t=[2])
    assert vets(stream) == 2


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (24000.0000000001, "24000.0000000001"),
        (0.1, "0.1"),
        (-1e-7, "-1e-07"),
        (-np.inf, "-inf"),
        (-np.nan, "nan"),
    ],
)
def test_a_message_prints_a_double(scenes, value, text):
    with pytest.raises(KairoError) as caught:
        scenes[0](x=ONES, gain=value, mode=SHOW_GAIN)
    assert str(caught.value) == f"{LONG} 5% {text} %s"


@pytest.mark.parametrize("earlier", [0, 2])
@pytest.mark.parametrize(
    ("mode", "message"), [(IN_SEGMENT, "in turn 0"), (IN_FINISH, "at the finish"), (IN_TEAM, "in a team")]
)
def test_a_block_that_fails_midway_ends_the_stream(scenes, mode, message, earlier):
    stream = scenes[0].open()
    for _ in range(earlier):
        stream.process(x=ONES)
    with pytest.raises(KairoError, match=f"^{message}$"):
        stream.process(x=ONES, mode=mode)
    for call in (stream.flush, lambda: pickle.loads(pickle.dumps(stream)).process(x=ONES, mode=0)):
        with pytest.raises(KairoError, match="reset"):
            call()
    stream.reset()
    assert stream.process(x=ONES)["y"].tolist() == [0, 1, 1, 1]
