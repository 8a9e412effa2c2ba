"""Event files and typed values."""

import numpy as np
import pytest

from kairo_tool.errors import KairoError
from kairo_tool.media.events import read_events
from kairo_tool.media.values import parse_param, parse_samples
from kairo_tool.runtime.signature import Param

PARAMS = {
    "gain": Param(np.dtype("f4"), 1, None),
    "freq": Param(np.dtype("f4"), 440, "Hz"),
    "steps": Param(np.dtype("i4"), 1, None),
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "events").write_text(text, encoding)
        return read_events(tmp_path / "events", PARAMS, 1000)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "time,param,value,instance\n0.5,freq,2kHz,1\n0.25,gain,0.5,\n",
        "Take 3\r\n\r\nParam;Value;Time;Instance;\r\ngain;0,5;0,25;;\r\n;;;;\r\nfreq;2000;500 ms;1;\r\n",
        '# by sample\nsample\tparam\tvalue\tinstance\n250\t"gain"\t.5\n500\t freq \t2e3\t1.0',
        "time,remarks,param,value,instance\n0.25,softer,gain,0.5\n0.5,,freq,2000,1",
        "250ms, gain, 0.5\n500samples, freq, 2kHz, 1",
        '[{"time": 0.25, "param": "gain", "value": 0.5}, {"sample": 500, "param": "freq", "value": "2kHz",'
        ' "instance": 1}]',
        '{"events": [["0.25s", "gain", 0.5], ["500samples", "freq", 2000, 1]]}',
    ],
)
def test_the_same_events_as_people_save_them(read, text, encoding):
    assert read(text, encoding) == [(250, "gain", 0.5), (500, "freq", 2000, 1)]


@pytest.mark.parametrize(
    "text,words",
    [
        ("time,param,value\n1,gian,2", "events:2: the scene has no param 'gian'; did you mean 'gain'"),
        ("time,param,value\n1,freq,2s", "'2s' is a time"),
        ("time,param,value\n#VALUE!,gain,2", "'#VALUE!' is not a number"),
        ("time,param,value\n-1,gain,2", "negative"),
        ("time,param,value\n1,gain,", "has no value"),
        ("time,param,value\n1,gain,0,5", "no column for '5'"),
        ("time,param,valeu\n1,gain,2", "did you mean 'value'"),
        ("time;param;value\n1;freq;1,200", "'1,200' is ambiguous"),
        ("sample;param;value\n48.000;gain;1", "'48.000' is ambiguous"),
        ("sample,param,value\n1.5,gain,1", "not a whole number of samples"),
        ("time,sample,param,value\n1,1,gain,1", "either a time or a sample"),
        ("2,gain,1", "'2' is not a time such as 2s"),
        ('[{"time": 1, "param": "gain", "value": true}]', "event 1: 'True' is not a number"),
        ('[{"time": 1,]', "events:1:13: not valid JSON"),
        ('{"time": 1}', "should be a list of events"),
    ],
)
def test_a_fault_names_its_row(read, text, words):
    with pytest.raises(KairoError, match=words):
        read(text)


def test_params_take_units_and_lists():
    assert parse_param("-20dB", PARAMS["gain"]) == pytest.approx(0.1)
    assert parse_param("110, 1.5kHz", PARAMS["freq"]).tolist() == [110, 1500]
    assert repr(parse_param("1e3", PARAMS["steps"])) == "1000"
    assert [parse_samples(text, 44100) for text in ("2", "10ms", "7samples")] == [88200, 441, 7]


@pytest.mark.parametrize(
    "name,text,words",
    [
        ("gain", "3Hz", "is a frequency"),
        ("freq", "-6dB", "is a level"),
        ("gain", "1e39", "does not fit in float32"),
        ("gain", "1,", "is not a number"),
        ("steps", "1.5", "not a whole number"),
        ("steps", "3e9", "does not fit in int32"),
        ("steps", "1,2", "only a float param"),
    ],
)
def test_a_wrong_param_is_refused(name, text, words):
    with pytest.raises(KairoError, match=words):
        parse_param(text, PARAMS[name])
