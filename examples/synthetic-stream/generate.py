"""Writes shots of 3D chunks. With --side 64, each has the paper's 2 MB."""

import argparse
from pathlib import Path

import numpy as np


def write_shot(folder: Path, shot: int, chunks: int, side: int) -> None:
    (folder / str(shot)).mkdir(parents=True, exist_ok=True)
    for chunk in range(chunks):
        np.save(folder / f"{shot}/{chunk}.npy", np.random.default_rng([shot, chunk]).random((side, side, side)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=1)
    parser.add_argument("--chunks", type=int, default=200)
    parser.add_argument("--side", type=int, default=16)
    parser.add_argument("--to", type=Path, default=Path(__file__).parent / "generated")
    arguments = parser.parse_args()
    for shot in range(arguments.shots):
        write_shot(arguments.to, shot, arguments.chunks, arguments.side)
