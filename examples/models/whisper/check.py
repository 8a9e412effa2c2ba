"""Fetches the weights, builds the scene, and compares it with PyTorch on a short and a long sound."""

import os
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from scipy import signal
from transformers import WhisperFeatureExtractor, WhisperModel

import kairo_tool

MODEL = "openai/whisper-tiny"
RATE = 16000


def sound(seconds: float) -> np.ndarray:
    """A buzz that rises in pitch and comes in syllables, over faint noise."""
    time = np.arange(round(seconds * RATE)) / RATE
    buzz = signal.sawtooth(2 * np.pi * (110 + 4 * time) * time) * np.maximum(np.sin(17 * time), 0)
    return np.float32(0.3 * buzz + 0.01 * np.random.default_rng(0).standard_normal(len(time)))


def main() -> None:
    hf_hub_download(MODEL, "model.safetensors", local_dir=".")
    scene = kairo_tool.compile(Path("whisper.kairo").read_text(), "cpu")["Whisper"]
    front_end = WhisperFeatureExtractor.from_pretrained(MODEL)
    encoder = WhisperModel.from_pretrained(MODEL).encoder.eval()
    for seconds in (2.5, 31):
        mel = front_end(sound(seconds), sampling_rate=RATE, return_tensors="pt").input_features
        with torch.no_grad():
            expected = encoder(mel).last_hidden_state[0].numpy()
        error = np.abs(scene(audio=sound(seconds))["encoded"] - expected).max() / np.abs(expected).max()
        print(f"{seconds} s: the greatest error is {error:.1e} of the greatest value")
        assert error < 1e-3


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    main()
