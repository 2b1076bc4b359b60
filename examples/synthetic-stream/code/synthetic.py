"""Three steps on a 3D chunk, of which the last takes A + B * r units of time, with r between 0 and 15."""

import os
import time
from pathlib import Path
from random import Random

import numpy as np

A, B = 4, 1


def units(shot: int, chunk: int) -> float:
    return A + B * Random(f"{shot}/{chunk}").uniform(0, 15)


def derivative(data: Path) -> np.ndarray:
    return np.diff(np.load(data), axis=0)


def second_derivative(slope: np.ndarray) -> np.ndarray:
    return np.diff(slope, axis=0)


def extremes(bend: np.ndarray, shot: int, chunk: int, unit: float, slowdown: float) -> dict[str, int]:
    """Counts local minima and maxima. It waits out its time, so that a few cores can stand for many workers."""
    time.sleep(units(shot, chunk) * unit * (slowdown if os.environ.get("SHARDFLOW_GROUP") == "clumsy" else 1))
    before, here, after = bend[:-2], bend[1:-1], bend[2:]
    return {
        "minima": int(((here < before) & (here < after)).sum()),
        "maxima": int(((here > before) & (here > after)).sum()),
    }
