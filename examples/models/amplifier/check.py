"""Trains the model on a made-up distortion, builds the scene, and compares blocks of 64 with PyTorch."""

import os
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

import kairo_tool


class Amplifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = torch.nn.LSTM(1, 20, batch_first=True), torch.nn.Linear(20, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.head(self.lstm(x[..., None])[0])[..., 0]


def trained() -> Amplifier:
    torch.manual_seed(0)
    model = Amplifier()
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(200):
        x = 0.05 * torch.randn(16, 128).cumsum(1)
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(model(x), 0.5 * torch.tanh(4 * (x - 0.5 * x.roll(1, 1)))).backward()
        optimiser.step()
    return model


def main() -> None:
    model = trained()
    save_file(model.state_dict(), "model.safetensors")
    stream = kairo_tool.compile(Path("amplifier.kairo").read_text(), "cpu")["Amplifier"].open()
    time = torch.arange(48000) / 48000
    note = torch.sin(2 * torch.pi * 110 * time) * torch.exp(-3 * time)
    with torch.no_grad():
        expected = model(note[None])[0].numpy()
    got = np.concatenate([stream.process(x=block.numpy())["y"] for block in note.split(64)])
    error = np.abs(got - expected).max() / np.abs(expected).max()
    print(f"the greatest error is {error:.1e} of the greatest value")
    assert error < 1e-5


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    main()
