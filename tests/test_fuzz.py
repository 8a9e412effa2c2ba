"""Mangled sources, graphs and PTX are read, or refused with a message. KAIRO_FUZZ sets the number of
tries."""

import json
import os
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

from kairo_tool.runtime import KairoError
from kairo_tool.runtime.ptx_module import PtxModule
from kairo_tool.runtime.sim import SimDriver

ROOT = Path(__file__).parent.parent
TRIES = int(os.environ.get("KAIRO_FUZZ", 150))
WORD = re.compile(r'"[^"\n]*"|[\w.%$]+|\s+|.')
ODD = [
    "0", "-1", "1e999", "99999999999999999999", "0.5", '""', "\0", "\u202e", "é", "[]", "{}", "[[1]]",
    *"()[]{},:;-\n", "null", "true", "2147483648",
]  # fmt: skip
ODD_VALUES = [None, True, -1, 0, 1e308, 2**70, "", "x:y", "1e999Hz", [], [[]], {}, [1, "a"], {"a": None}]


def mangled(text, chance):
    words = WORD.findall(text)
    places = [k for k, word in enumerate(words) if not word.isspace()]
    for _ in range(chance.choice((1, 1, 2, 4))):
        here, other = chance.choice(places), words[chance.choice(places)]
        alike = [words[k] for k in places if words[k][:1].isalpha() == words[here][:1].isalpha()]
        words[here] = chance.choice(
            ("", other, chance.choice(ODD), chance.choice(alike), words[here] + " " + other)
        )
    return "".join(words)


def with_an_odd_value(data, chance):
    if not isinstance(data, dict | list) or not data or chance.random() < 0.15:
        return chance.choice(ODD_VALUES)
    key = chance.choice(list(data) if isinstance(data, dict) else range(len(data)))
    data[key] = with_an_odd_value(data[key], chance)
    return data


def assert_no_crash(messages, source):
    assert not [m for m in messages if "failed in stage" in m or "fault in Kairo" in m], source


def test_sources(diagnose):
    files = sorted([*ROOT.glob("examples/*.kairo"), *ROOT.glob("tests/corpus/*.kairo")])
    texts = [re.sub(r"#.*", "", file.read_text()) for file in files]
    samples = [t[: t.index("scene ")] + scene for t in texts for scene in re.findall(r"(?ms)^scene .*?^}", t)]
    for seed in range(TRIES):
        chance = random.Random(seed)
        source = mangled(chance.choice(samples), chance)
        assert_no_crash(diagnose(source), source)


def test_graphs(diagnose):
    samples = [
        (ROOT / "examples/telephone.json").read_text(),
        *re.findall(r"(?s)```json\n(.*?)```", (ROOT / "docs/graph-ir.md").read_text()),
    ]
    for seed in range(TRIES):
        chance = random.Random(seed)
        text = chance.choice(samples)
        source = (
            mangled(text, chance) if seed % 2 else json.dumps(with_an_odd_value(json.loads(text), chance))
        )
        assert_no_crash(diagnose(source, main="g.json"), source)


@pytest.mark.filterwarnings("ignore")
def test_ptx(build):
    scene = build('scene S { in x: stream<f32>; out y = reduce(tanh(x), "max") }', "sim")
    samples = [(ROOT / "tests/cuda/kernels.ptx").read_text()]
    samples += [data.decode() for path, data in scene._recipe[0].files.items() if path.endswith(".ptx")]
    loaded = 0
    for seed in range(TRIES):
        chance = random.Random(seed)
        # Without constructors nothing runs, so a mangled loop cannot go on for ever.
        source = mangled(chance.choice(samples).replace("nvptx$device", "unused"), chance)
        with suppress(KairoError):
            PtxModule(SimDriver(), source, f"seed{seed}.ptx")
            loaded += 1
    assert 0 < loaded < TRIES
