"""Trains and prunes the network of classifier.kairo. It needs the package safetensors."""

from pathlib import Path

import numpy as np

HIDDEN, STEPS = 128, 6000


def spirals(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Points, and the arm that each lies on."""
    random = np.random.default_rng(seed)
    arm, radius = random.integers(0, 3, count), random.uniform(0.1, 1, count)
    angle = 2 * np.pi * arm / 3 + 4 * radius + random.normal(0, 0.2, count)
    return np.float32(radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])), arm


def train() -> dict[str, np.ndarray]:
    """Gradient descent. Halfway, the weaker half of the hidden units is set to zero, where it stays."""
    (x, arm), random = spirals(1500, seed=0), np.random.default_rng(1)
    w0, b0 = random.normal(0, 1, (HIDDEN, 2)), random.normal(0, 0.5, HIDDEN)
    w2, b2 = random.normal(0, 0.1, (3, HIDDEN)), np.zeros(3)
    for step in range(STEPS):
        if step == STEPS // 2:
            weak = np.argsort(np.linalg.norm(w0, axis=1) * np.linalg.norm(w2, axis=0))[: HIDDEN // 2]
            w0[weak] = b0[weak] = w2[:, weak] = 0
        hidden = np.maximum(x @ w0.T + b0, 0)
        odds = np.exp(hidden @ w2.T + b2)
        error = (odds / odds.sum(axis=1, keepdims=True) - np.eye(3)[arm]) / len(x)
        back = error @ w2 * (hidden > 0)
        for weights, slope in (
            (w0, back.T @ x),
            (b0, back.sum(0)),
            (w2, error.T @ hidden),
            (b2, error.sum(0)),
        ):
            weights -= 0.2 * slope
    return {
        name: np.float32(w)
        for name, w in {"0.weight": w0, "0.bias": b0, "2.weight": w2, "2.bias": b2}.items()
    }


if __name__ == "__main__":
    from safetensors.numpy import save_file

    save_file(train(), Path(__file__).with_name("spirals.safetensors"))
