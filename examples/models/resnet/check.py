"""Fetches the weights, builds the scene, and compares it with PyTorch on pictures of several sizes."""

import os
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download

import kairo_tool

MODEL = "timm/resnet18.a1_in1k"


def main() -> None:
    hf_hub_download(MODEL, "model.safetensors", local_dir=".")
    scene = kairo_tool.compile(Path("resnet.kairo").read_text(), "cpu")["ResNet"]
    model = timm.create_model(f"hf_hub:{MODEL}", pretrained=True).eval()
    mean, deviation = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    for shape in ((1, 3, 224, 224), (2, 3, 97, 310), (1, 3, 1, 5)):
        pictures = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            expected = model((pictures - mean) / deviation).numpy()
        error = np.abs(scene(picture=pictures.numpy())["logits"] - expected).max() / np.abs(expected).max()
        print(f"{shape}: the greatest error is {error:.1e} of the greatest value")
        assert error < 1e-4


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    main()
