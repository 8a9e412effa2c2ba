"""Fits the gains and the frequencies of a three-band equaliser to a target's impulse response."""

import torch

import kairo_tool
from kairo_tool import interop

SOURCE = """
scene Equaliser {
  in x: stream<f32>
  in gains: tensor<f32>[3]
  in centres: tensor<f32>[3]
  var y = x
  for band in range(3) {
    y = y + (gains[band] - 1) * bpf(y, centres[band], 1)
  }
  out y = y
}
"""


def main() -> None:
    equaliser = interop.torch_function(kairo_tool.compile(SOURCE, "cpu", gradients=True)["Equaliser"])
    impulse = torch.eye(1, 4096)[0]

    def response(gains: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
        return torch.fft.rfft(equaliser(x=impulse, gains=gains, centres=centres)["y"]).abs().log()

    gains, centres = torch.tensor([2.0, 0.5, 1.6]), torch.tensor([250.0, 1500, 7000])
    target, weights = response(gains, centres), 1 / torch.arange(1, 2050)  # each octave counts alike
    logarithms = torch.tensor([[1.2, 0.8, 1.2], [200, 2000, 5000]]).log().requires_grad_()
    optimiser = torch.optim.Adam([logarithms], 0.02)
    for _ in range(500):
        optimiser.zero_grad()
        (weights * (response(*logarithms.exp()) - target) ** 2).sum().backward()
        optimiser.step()

    found = logarithms.detach().exp()
    print("gains", found[0].tolist(), "at", found[1].tolist(), "Hz")
    torch.testing.assert_close(found, torch.stack([gains, centres]), rtol=0.01, atol=0)


if __name__ == "__main__":
    main()
