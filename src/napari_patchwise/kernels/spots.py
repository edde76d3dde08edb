"""Find lone spots, and give them back the light that denoising took.

A lone spot has no similar patches, so its group pulls it toward the background. It is found in
the noisy plane, as a blurred pixel that stands far out from an even ring around it.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.kernels.jit import helper, inlined, kernel

BLUR = (np.array([1, 6, 15, 20, 15, 6, 1]) / 64).astype(np.float32)
_ANGLES = np.arange(16) * np.pi / 8
RING = np.round(5.4 * np.c_[np.sin(_ANGLES), np.cos(_ANGLES)]).astype(np.int64)
_TAPS, _EVENLY = np.arange(7), np.full(16, 1 / 16, np.float32)
_SOFTEN = np.array([1, 4, 6, 4, 1], np.float32) / 16
_WINDOW = np.clip(2 - np.hypot(*np.mgrid[-4:5, -4:5]) / 2.5, 0, 1).astype(np.float32)
NOISY_MARGIN = 3 + 5 + 4
"""The radii of the blur, the ring and the window."""
RESIDUAL_MARGIN = 2
# A spot starts to count at this many σ, and at this many times the ring's own scatter.
_FAINTEST, _RAMP = np.float32(4.5), np.float32(1.5)


@kernel
def mark_spots(noisy: Floats, sigma: float) -> Floats:
    """Weights from 0 to 1 around each spot, for the plane `noisy` within its margin.

    `sigma` is the noise of a spot's height.
    """
    height, width = noisy.shape
    weights = _spot_weights(_blurred(noisy), np.float32(sigma))
    return weights[8 : 8 + height - 2 * NOISY_MARGIN, 8 : 8 + width - 2 * NOISY_MARGIN]


@kernel
def restore_spots(weights: Floats, residual: Floats, estimate: Floats) -> None:
    """Add the softened `residual`, which reaches further by its margin, times `weights`."""
    height, width = estimate.shape
    side = len(residual) - height + 1  # were it a constant, every pixel would get the sum
    for y in range(height):
        row = weights[y]
        for x in range(width):
            if row[x] > 0:
                light = np.float32(0)
                for dy in range(side):
                    for dx in range(5):
                        light += _SOFTEN[dy] * _SOFTEN[dx] * residual[y + dy, x + dx]
                estimate[y, x] += row[x] * light


@helper
def _blurred(plane: Floats) -> Floats:
    height, pitch = plane.shape
    down = np.zeros((height - 6, pitch), np.float32)
    out = np.zeros_like(down)
    _combine(plane.reshape(-1), _TAPS * pitch, BLUR, down.reshape(-1))
    _combine(down.reshape(-1), _TAPS, BLUR, out.reshape(-1)[:-6])
    return out


@helper
def _spot_weights(smooth: Floats, sigma: np.float32) -> Floats:
    """From 0 to 1, in rows as long as the noisy plane's."""
    height, pitch = smooth.shape[0] - 10, smooth.shape[1]
    weights = np.zeros((height + 8, pitch), np.float32)
    flat, ring = smooth.reshape(-1), (RING[:, 0] + 5) * pitch + RING[:, 1] + 5
    around = np.zeros(pitch - 16, np.float32)
    for y in range(height):
        rows, centres = flat[y * pitch :], smooth[y + 5, 5:]
        _combine(rows, ring, _EVENLY, around)
        for x in range(around.size):
            rise = abs(centres[x] - around[x])
            if rise <= _FAINTEST * sigma:
                continue
            scatter = np.float32(0)
            for point in range(16):
                scatter += abs(rows[np.uint64(x + ring[point])] - around[x])
            weight = min((rise / max(sigma, scatter / 16) - _FAINTEST) / _RAMP, 1)
            for dy in range(9 if weight > 0 else 0):
                for dx in range(9):
                    weights[y + dy, x + dx] = max(weights[y + dy, x + dx], weight * _WINDOW[dy, dx])
    return weights


@inlined
def _combine(values: Floats, offsets: Ints, factors: Floats, out: Floats) -> None:
    for at in range(out.size):
        out[at] = 0
    for tap in range(len(offsets)):
        shifted, factor = values[offsets[tap] :], factors[tap]
        for at in range(out.size):
            out[at] += factor * shifted[at]
