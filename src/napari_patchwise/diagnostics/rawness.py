"""Reasons to distrust a run whatever it removed: data that are not raw, or a wrong noise model."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from napari_patchwise.core.arrays import Floats
from napari_patchwise.noise.estimate.interpolation import original_pixels
from napari_patchwise.noise.field import Position
from napari_patchwise.noise.model import NoiseModel

_BLOCK = 8
# Rounding to whole counts leaves less than this in a coefficient that JPEG set to zero.
_ZERO, _MORE_ZEROS = 0.5, 0.08
_FEWEST_BLOCKS = 64
# A blur of one pixel gives 0.78. Demosaicking and registration give less.
_SMOOTHED = 0.75
# Measured models are within this factor of the true variance in the benchmark of noise models.
_TOLERANCE = 1.6
_WIDER = 2
_USE_RAW = "Its noise cannot be told from the specimen well: denoise the raw data instead."
_USE_MEASURED = "Leave the noise to be measured."
_SHARED_BY_PLANES = (
    "Neighbouring planes share their noise, as after resampling, which the run did not allow for. "
    "Name their axis Z, denoise in 3D, and leave the noise to be measured."
)


def why_not_raw(planes: Sequence[tuple[Floats, Position]], measured: NoiseModel) -> str | None:
    """From raw planes of one channel, and where they lie."""
    if _is_compressed(planes):
        return f"The image was compressed with loss, as by JPEG. {_USE_RAW}"
    is_smooth = measured.is_wide and measured.autocorrelation(1)[(0, 1), (1, 0)].min() > _SMOOTHED
    if is_smooth and not original_pixels(planes[0][0][None]):
        return f"The image was already smoothed. {_USE_RAW}"
    return None


def why_wrong(
    used: NoiseModel, measured: NoiseModel, levels: Floats, mixes_planes: bool
) -> str | None:
    """How the model of a run contradicts the one measured in its image."""
    if used == measured or measured.is_noiseless:
        return None
    shared, allowed = (1 + 2 * np.square(own.plane_correlation).sum() for own in (measured, used))
    if mixes_planes and shared > _WIDER * allowed:
        return _SHARED_BY_PLANES
    lacking = {
        "is uneven": measured.field and not used.field,
        "has periodic interference": measured.waves and not used.waves,
        "is correlated between pixels": measured.area > _WIDER * used.area,
    }
    for words, is_lacking in lacking.items():
        if is_lacking:
            return f"The measured noise {words}, unlike the noise given. {_USE_MEASURED}"
    if measured.field or used.field or not levels.size:
        return None
    given, found = (own.variance(levels) + (measured.gain / 3) ** 2 for own in (used, measured))
    low, high = np.quantile(given / found, (0.3, 0.7))
    if low > 1 / _TOLERANCE and high < _TOLERANCE:
        return None
    side, ratio = ("below", low) if low * high < 1 else ("above", high)
    words = f"The noise given is far {side} the measured one ({ratio:.2g} times its variance)."
    return f"{words} {_USE_MEASURED}"


def _is_compressed(planes: Sequence[tuple[Floats, Position]]) -> bool:
    """Whether blocks on the image's own grid have far more zeros in their DCT than others."""
    zeros, counts = np.zeros(2), np.zeros(2)
    for plane, at in planes[:8]:
        for index, shift in enumerate((0, _BLOCK // 2 - 1)):
            part = plane[(shift - at.y) % _BLOCK :, (shift - at.x) % _BLOCK :][:256, :256]
            rows, columns = (n // _BLOCK for n in part.shape)
            grid = part[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
            blocks = grid.swapaxes(1, 2).reshape(-1, _BLOCK, _BLOCK)
            blocks = blocks[np.isfinite(blocks).all(axis=(1, 2))]
            blocks = blocks[np.ptp(blocks, axis=(1, 2)) > 0]
            # Repeated pixels cancel the fourth row and column of the DCT by themselves.
            kept = np.delete(np.delete(fft.dctn(blocks, axes=(1, 2), norm="ortho"), 4, 1), 4, 2)
            zeros[index] += (np.abs(kept) < _ZERO).mean(axis=(1, 2)).sum()
            counts[index] += len(blocks)
    if counts.min() < _FEWEST_BLOCKS:
        return False
    on_grid, off_grid = zeros / counts
    return bool(on_grid > off_grid + _MORE_ZEROS)
