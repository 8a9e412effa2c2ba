"""Recovers a compressor's attack and release from what went in and what came out."""

import torch

import kairo_tool
from kairo_tool import interop

SOURCE = """
import "std/audio"

scene Compressor {
  in x: stream<f32>
  param attack: f32 = 5ms
  param release: f32 = 120ms
  let excess = relu(decibels(x / -24dB))
  out y = x * from_decibels(-follow(0.75 * excess, attack, release))
}
"""


def main() -> None:
    compressor = interop.torch_function(kairo_tool.compile(SOURCE, "cpu", gradients=True)["Compressor"])
    torch.manual_seed(0)
    bursts = torch.randn(48000) * torch.rand(16).pow(3).repeat_interleave(3000)
    times = torch.tensor([0.003, 0.08])
    recording = compressor(x=bursts, attack=times[0], release=times[1])["y"]

    logarithms = torch.tensor([0.02, 0.3]).log().requires_grad_()
    optimiser = torch.optim.Adam([logarithms], 0.05, betas=(0.9, 0.99))
    for _ in range(400):
        optimiser.zero_grad()
        attack, release = logarithms.exp()
        (compressor(x=bursts, attack=attack, release=release)["y"] - recording).square().sum().backward()
        optimiser.step()

    found = logarithms.detach().exp()
    print(f"attack {1e3 * found[0]:.2f} ms, release {1e3 * found[1]:.1f} ms")
    torch.testing.assert_close(found, times, rtol=0.01, atol=0)


if __name__ == "__main__":
    main()
