"""Fetches the weights, builds the scene, and compares it with PyTorch on a batch of sentences."""

import os
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoTokenizer

import kairo_tool

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A cat.", "The kernel reads each row once, and writes it back.", "Rain is on its way. " * 20]


def main() -> None:
    hf_hub_download(MODEL, "model.safetensors", local_dir=".")
    scene = kairo_tool.compile(Path("minilm.kairo").read_text(), "cpu")["MiniLM"]
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).eval()
    for count in range(1, len(SENTENCES) + 1):
        tokens = tokenizer(SENTENCES[:count], padding=True, return_tensors="pt")
        with torch.no_grad():
            sums = (model(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(1)
        expected = torch.nn.functional.normalize(sums).numpy()
        got = scene(ids=tokens.input_ids.numpy(), mask=tokens.attention_mask.numpy())["embedding"]
        error = np.abs(got - expected).max() / np.abs(expected).max()
        print(
            f"{tuple(tokens.input_ids.shape)} tokens: the greatest error is {error:.1e} of the greatest value"
        )
        assert error < 1e-4


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    main()
