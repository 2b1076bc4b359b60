"""The curvature of a flame front in a camera image: median filter, Otsu's threshold, edge, curvature."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def smooth(image: Path) -> np.ndarray:
    """A 3 by 3 median, which removes specks and keeps edges."""
    windows = sliding_window_view(np.pad(np.load(image), 1, mode="edge"), (3, 3))
    return np.median(windows, axis=(2, 3)).astype(np.uint8)


def binarize(image: np.ndarray) -> np.ndarray:
    """True for the bright products. Otsu's threshold is the one that best separates two classes of grey."""
    counts = np.bincount(image.ravel(), minlength=256).astype(float)
    below, weighted = np.cumsum(counts), np.cumsum(counts * np.arange(256))
    pairs = below * (below[-1] - below)
    if not pairs.any():
        raise ValueError("the image is one shade of grey, so it shows no flame")
    separation = (weighted[-1] * below - weighted * below[-1]) ** 2 / np.maximum(pairs, 1)
    return image > separation.argmax()


def edge(products: np.ndarray) -> np.ndarray:
    """The longest outline, as the (x, y) of the pixel corners along it, with the products on its left."""
    padded = np.pad(products, 1)
    onward: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for outside, start, end in (
        (~padded[:-2, 1:-1], (0, 0), (1, 0)),
        (~padded[1:-1, 2:], (1, 0), (1, 1)),
        (~padded[2:, 1:-1], (1, 1), (0, 1)),
        (~padded[1:-1, :-2], (0, 1), (0, 0)),
    ):
        for y, x in np.argwhere(products & outside).tolist():
            onward.setdefault((x + start[0], y + start[1]), []).append((x + end[0], y + end[1]))
    outlines = []
    for corner in onward:
        outline = []
        while onward[corner]:
            outline.append(corner := onward[corner].pop())
        outlines.append(outline)
    return np.array(max(outlines, key=len), float)


def curvature(front: np.ndarray, smoothing: float) -> dict[str, float]:
    """In 1/pixel, and positive where the front bulges into the reactants."""
    waves = 2 * np.pi * np.fft.fftfreq(len(front))
    spectrum = np.fft.fft(front[:, 0] + 1j * front[:, 1]) * np.exp(-((waves * smoothing) ** 2) / 2)
    velocity, acceleration = np.fft.ifft(1j * waves * spectrum), np.fft.ifft(-(waves**2) * spectrum)
    speed = np.abs(velocity)
    bends = (velocity.conj() * acceleration).imag / speed**3
    low, median, high = np.quantile(bends, [0.05, 0.5, 0.95], weights=speed, method="inverted_cdf")
    return {"length": float(speed.sum()), "p05": float(low), "median": float(median), "p95": float(high)}
