"""Whether one picture is a window of another. An embedding moves when a picture is cropped; this does not.

A window's pattern is its 12 x 12 lowest cosine frequencies in grey, at length 1. The transform is linear and
separable, so two matrix products give the patterns of every window at once.
"""

from functools import cache

import numpy as np

FREQUENCIES = 12
_STEP = 1 / 28
_MOST_STEPS_CROPPED = 7  # A quarter of the width, and a quarter of the height.
_ORDERS = np.arange(FREQUENCIES, dtype=np.float32)
# Coarse shading is strong, and alike in unrelated photographs, so finer frequencies weigh more.
_WEIGHTS = np.hypot(_ORDERS[:, None], _ORDERS).ravel()
_MIRROR = np.tile((-1) ** _ORDERS, FREQUENCIES)


def whole_pattern(pixels: np.ndarray) -> np.ndarray:
    """uint8 [side, side, 3] to float32 [FREQUENCIES ** 2]."""
    return _patterns(pixels, 0)[0]


def best_correlations(pixels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each whole pattern in `others` [k, d], mirrored or not, its cosine with the likest window."""
    windows = _patterns(pixels, _MOST_STEPS_CROPPED)
    return np.maximum(windows @ others.T, windows @ (others * _MIRROR).T).max(axis=0)


def _patterns(pixels: np.ndarray, steps: int) -> np.ndarray:
    grey = pixels.astype(np.float32) @ np.full(3, 1 / 3, dtype=np.float32)
    basis = _basis(len(grey), steps)
    spans = len(basis) // FREQUENCIES
    spectra = (basis @ (grey - grey.mean()) @ basis.T).reshape(spans, FREQUENCIES, spans, FREQUENCIES)
    patterns = spectra.transpose(0, 2, 1, 3).reshape(spans**2, -1) * _WEIGHTS
    # The root keeps a few strong terms, such as a dark frame's, from deciding alone.
    patterns = np.copysign(np.sqrt(np.abs(patterns)), patterns)
    return patterns / (np.linalg.norm(patterns, axis=1, keepdims=True) + 1e-3)


@cache
def _basis(side: int, steps: int) -> np.ndarray:
    """[spans * FREQUENCIES, side]: cosines over each span that has lost at most `steps` from its two ends."""
    centres = (np.arange(side) + 0.5) / side
    rows = []
    for before in range(steps + 1):
        for after in range(steps + 1 - before):
            within = (centres - before * _STEP) / (1 - (before + after) * _STEP)
            rows.append(np.cos(np.pi * _ORDERS[:, None] * within) * ((within > 0) & (within < 1)))
    return np.concatenate(rows).astype(np.float32)
