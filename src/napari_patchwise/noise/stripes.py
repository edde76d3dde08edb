"""Find random offsets of whole rows or columns, as CMOS cameras and line scanners add."""

from collections.abc import Sequence

import numpy as np

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.quantiles import quantile

_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 24, 2048, 96
# Offsets with less of the variance are left to the methods, which need no wider halo for them.
_WORTH_SUBTRACTING = 0.03


def split_stripes(model: NoiseModel) -> tuple[NoiseModel, tuple[float, float]]:
    """The noise once offsets are subtracted, and the σ of those of rows and of columns."""
    shares = np.array([model.row_share, model.column_share])
    taken = shares * (shares >= _WORTH_SUBTRACTING)
    if not taken.any():
        return model, (0.0, 0.0)
    variance = taken.sum() * model.sigma**2
    read_variance = model.read_noise**2 - variance
    rows, columns = (shares - taken) / (1 - taken.sum())
    rest = model.replace(
        read_noise=max(read_variance, 0) ** 0.5,
        offset=model.offset - (min(read_variance, 0) / model.gain if model.gain else 0),
        curve=[(level, max(total - variance, total / 20)) for level, total in model.curve],
        row_share=rows,
        column_share=columns,
    )
    of_rows, of_columns = (np.sqrt(taken) * model.sigma).tolist()
    return rest, (of_rows, of_columns)


def stripe_variances(crops: Sequence[Floats]) -> tuple[float, float]:
    """The variances of row offsets and of column offsets, in image units; 0 if there are none."""
    # One plane of each crop, since the others may repeat its offsets.
    planes = [crop[len(crop) // 2] for crop in crops]
    return _row_variance(planes), _row_variance([plane.T for plane in planes])


def _row_variance(planes: list[Floats]) -> float:
    """The variance that the left and right halves of a row have in common.

    Structure can be common to them too, but a straight edge lies in few rows and a grating in
    few frequencies. Offsets are in all of both.
    """
    profiles: list[Doubles] = []
    for plane in planes:
        if sum(map(len, profiles)) < _MOST_ROWS and min(plane.shape) >= 8:
            steps = _steps(plane[:_MOST_ROWS])
            profiles += [steps] if len(steps) >= _FEWEST_ROWS else []
    if not profiles:
        return 0.0
    steps = np.concatenate(profiles)
    by_row = _robust_mean(steps**2, share_of_mean=0.623) / 2
    margin = np.exp(11 / np.sqrt(len(steps)))
    if by_row[0] <= by_row[1] / 2 * margin:
        return 0.0
    limit = 3.5 * np.sqrt(2 * by_row[0])
    spectra = np.concatenate([_whitened_spectrum(p.clip(-limit, limit)) for p in profiles])
    by_frequency = _robust_mean(spectra, share_of_mean=0.744)
    common, apart = min(by_row[0], by_frequency[0]), (by_row[1] + by_frequency[1]) / 2
    return float(common - apart) if common > apart * margin else 0.0


def _steps(plane: Floats) -> Doubles:
    """(rows, 2): the mean step to the next row, and half its difference between left and right."""
    columns = plane[:, :: -(-plane.shape[1] // _MOST_COLUMNS)].astype(np.float64, order="C")
    with np.errstate(invalid="ignore"):  # infinity minus itself
        steps = columns[1:] - columns[:-1]
    steps[~np.isfinite(steps)] = 0
    if np.count_nonzero(steps) < steps.size:
        varying = steps != 0
        steps = steps[varying.mean(axis=1) > 0.2].compress(varying.mean(axis=0) > 0.2, axis=1)
    if min(steps.shape) < 8:
        return np.empty((0, 2))
    limit = 3 * quantile(np.abs(steps[::3, ::3]), 0.7)
    left, right = (steps.shape[1] + 1) // 2, steps.shape[1] // 2
    halves = np.repeat([[0.5 / left, 0.5 / left], [0.5 / right, -0.5 / right]], (left, right), 0)
    return steps.clip(-limit, limit) @ halves


def _whitened_spectrum(steps: Doubles) -> Doubles:
    """The power of the offsets whose `steps` these are, above the specimen's frequencies."""
    window = np.hanning(len(steps) + 2)[1:-1]
    frequency = np.fft.rfftfreq(len(steps))
    high = frequency > 0.15
    power = np.abs(np.fft.rfft(steps.T * window)[:, high]) ** 2 / (window @ window)
    return (power / (2 * np.sin(np.pi * frequency[high])) ** 2).T


def _robust_mean(values: Doubles, share_of_mean: float) -> Doubles:
    """Of each column, from its lowest 90%, which have that share of the mean under pure noise."""
    return np.sort(values, axis=0)[: round(0.9 * len(values))].mean(axis=0) / share_of_mean
