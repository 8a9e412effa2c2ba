"""Follows the tutorial as a reader would: saves each listing, runs each command, and reads what it prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

from support import assert_close, assert_is_excerpt

LESSONS = Path(__file__).parent.parent / "docs/tutorial"


def follow(number, folder):
    (lesson,) = LESSONS.glob(f"{number}-*.md")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, text in re.findall(r"(?s)```(\w+)\n(.*?)```", lesson.read_text()):
        if language == "sh":
            run = subprocess.run(
                ["sh", "-ec", f"exec 2>&1\n{text}"],
                cwd=folder,
                env=environment,
                capture_output=True,
                text=True,
            )
            assert bool(run.returncode) == ("# fails" in text), run.stdout
        elif language == "text":
            assert_is_excerpt(text, run.stdout)
        else:
            (folder / text.split()[1]).write_text(text)


def test_the_lessons_on_sound(tmp_path):
    for number in (1, 2, 5, 6):
        follow(number, tmp_path)
    sounds = {path.stem: soundfile.read(path)[0] for path in tmp_path.glob("*.wav")}
    assert_close(sounds["tone"], 0.5 * np.sin(2 * np.pi * 440 * np.arange(48000) / 48000))
    assert_close(sounds["from_ptx"], sounds["echoed"][:96000])
    assert sounds["echoed"][96000:].any() and abs(sounds["fitted"] - sounds["target"]).max() < 1e-3


def test_the_simulation(tmp_path):
    follow(3, tmp_path)
    with Image.open(tmp_path / "wave.gif") as film:
        assert film.n_frames == 60


def test_the_network(tmp_path):
    pytest.importorskip("transformers")
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "config.json", local_dir=tmp_path)
    except OSError as error:
        pytest.skip(f"needs the model hub: {error}")
    follow(4, tmp_path)
    assert (tmp_path / "similarity.png").exists()
