"""Draws noisy images of flames. Shot 0 holds circles; each later shot is more wrinkled."""

import argparse
from pathlib import Path

import numpy as np

SIZE, RADIUS = 256, 60


def draw(wrinkle: float, random: np.random.Generator) -> np.ndarray:
    y, x = np.indices((SIZE, SIZE)) - SIZE / 2 + random.uniform(-5, 5, (2, 1, 1))
    angle = np.arctan2(y, x)
    ripples = sum(np.cos(n * angle + random.uniform(0, 2 * np.pi)) / n for n in range(3, 10))
    image = np.where(np.hypot(x, y) < RADIUS * (1 + wrinkle * ripples), 180, 60) + random.normal(0, 15, x.shape)
    specks = random.random(x.shape) < 0.02
    return np.where(specks, random.choice([0, 255], x.shape), image.clip(0, 255)).astype(np.uint8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=3)
    parser.add_argument("--frames", type=int, default=20)
    parser.add_argument("--to", type=Path, default=Path(__file__).parent / "generated")
    arguments = parser.parse_args()
    for shot in range(arguments.shots):
        (arguments.to / str(shot)).mkdir(parents=True, exist_ok=True)
        for frame in range(arguments.frames):
            np.save(
                arguments.to / f"{shot}/{frame}.npy", draw(min(0.1 * shot, 0.5), np.random.default_rng([shot, frame]))
            )
