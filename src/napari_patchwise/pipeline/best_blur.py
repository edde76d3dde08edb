"""How much blur an image can bear: the one measure of noise against detail that defaults follow."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box
from napari_patchwise.pipeline.preprocess import Place, Preprocessor

_WINDOWS, _SIDE = 32, 40
_WIDTHS = np.geomspace(0.2, 3.5, 60)


def best_blur(preprocessor: Preprocessor, crops: Sequence[Sequence[Floats]]) -> float:
    """The width, in pixels, of the Gaussian blur with the least SURE.

    `crops` has some (planes, Y, X) arrays for each colour sample. A blur scales each DCT
    coefficient by a gain g, at a risk of (1 − g)²·(power − noise) + g²·noise.
    """
    windows = _windows(crops)
    height, width = windows.shape[2:]
    box = Box.of(windows.shape[1:])
    tile, kept = preprocessor.forward(windows, Place(box, box))
    usable = 1 - kept.mean(axis=(0, 2, 3))
    rows, columns = _dct_matrix(height), _dct_matrix(width)
    power = np.einsum("w,swyx->yx", usable, np.square(rows @ tile.values @ columns.T))
    levels = tile.values.mean(axis=(2, 3))
    variances = tile.noise.variance_at(levels) if tile.noise.variance_at else 1
    lags = np.arange(-8, 9)
    along_y, along_x = (np.cos(np.pi * np.outer(np.arange(n) / n, lags)) for n in (height, width))
    noise = along_y @ tile.noise.lags(8) @ along_x.T * np.sum(usable**2 * variances) * len(levels)
    taps = np.exp(-((lags[:, None] / _WIDTHS) ** 2) / 2)
    taps /= taps.sum(axis=0)
    gains = (along_y @ taps)[:, None] * (along_x @ taps)
    risks = np.tensordot(power - noise, (1 - gains) ** 2) + np.tensordot(noise, gains**2)
    return float(_WIDTHS[risks.argmin()])


def _windows(crops: Sequence[Sequence[Floats]]) -> Floats:
    """Evenly spread windows of one size, as (samples, windows, Y, X)."""
    height, width = np.min([(_SIDE, _SIDE), *(crop.shape[1:] for crop in crops[0])], axis=0)
    corners = [
        (index, len(crop) // 2, y, x)
        for index, crop in enumerate(crops[0])
        for y in range(0, crop.shape[1] - height + 1, height)
        for x in range(0, crop.shape[2] - width + 1, width)
    ]
    # Steps of the golden ratio never fall in step with the rows.
    places = np.unique((np.arange(_WINDOWS) * 0.618034 % 1 * len(corners)).astype(int))
    windows = np.zeros((len(crops), len(places), height, width), np.float32)
    for sample, out in zip(crops, windows, strict=True):
        for window, (index, z, y, x) in zip(out, (corners[i] for i in places), strict=True):
            if len(sample) > index and sample[index].size > 1:  # alpha stands as one pixel
                window[...] = sample[index][z, y : y + height, x : x + width]
    return windows


def _dct_matrix(length: int) -> NDArray[np.float64]:
    """The orthonormal discrete cosine transform."""
    waves = np.cos(np.pi * np.outer(np.arange(length), np.arange(length) + 0.5) / length)
    return waves / np.linalg.norm(waves, axis=1, keepdims=True)
