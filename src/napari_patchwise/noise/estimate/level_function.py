"""Fit the noise level function: a constant, else a line, else a smooth curve."""

import numpy as np

from napari_patchwise.core.arrays import Doubles
from napari_patchwise.noise.estimate.level_variances import LevelVariances
from napari_patchwise.noise.model import NoiseModel

# No detector follows its law more closely than this, nor is any specimen that free of grain.
_SYSTEMATIC = 0.035
# Read noise beyond the variance of this many photons acts just as they do.
_MOST_READ_PHOTONS = 6


def fit_level_function(points: LevelVariances, *, may_bend: bool) -> NoiseModel:
    """The simplest law that the points do not contradict."""
    levels, variances = points.levels - points.levels[0], points.variances
    errors = np.hypot(points.errors, _SYSTEMATIC)
    # Clipping at the bottom lowers the variance there, which must not tilt the line.
    spared = (~points.clipped & (errors < 0.15)).sum() >= 4
    line_errors = errors + 0.15 * (points.clipped & spared)

    (constant, dark, _), (_, gain, _), (constant_misfit, _, line_misfit) = _fit(
        np.outer((0, 1, 1), levels), variances, np.array([errors, line_errors, errors])
    )
    model = NoiseModel.gaussian(np.sqrt(constant))
    if line_misfit < constant_misfit - 10 and gain * levels[-1] > 0.2 * abs(dark):
        model = _camera(gain, dark, points.levels[0])
    return (_bent(model, points, errors) if may_bend else None) or model


def _camera(gain: float, dark: float, darkest: float) -> NoiseModel:
    """The line with variance `dark` at the `darkest` level, split into photons and read noise."""
    intercept = dark - gain * darkest
    read_variance = max(intercept, 0)
    # An offset is the mark of a camera, whose darkest pixels hold mostly read noise. Taken for
    # photons, its low values would be stretched into dark specks.
    if intercept < -(gain**2):
        read_variance = np.clip(0.85 * dark, 0, _MOST_READ_PHOTONS * gain**2)
    return NoiseModel.poisson_gaussian(gain, (read_variance - intercept) / gain, read_variance**0.5)


def _fit(levels: Doubles, variances: Doubles, errors: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """The intercept, slope and misfit of a line for each row of `levels` and `errors`.

    Robust least squares on relative errors. Texture only ever adds, so excess counts less.
    """
    ones = np.ones(levels.shape)
    terms = np.stack([ones, levels, ones * variances, levels**2, levels * variances], axis=-1)
    expected, weights, slope = variances, ones, np.zeros((len(levels), 1))
    for _ in range(8):
        scale = np.hypot(errors * expected, 0.05 * slope**2)
        sums = ((weights / scale**2)[:, None] @ terms).transpose(2, 0, 1)
        x, y, xx, xy = sums[1:] / sums[0]
        slope = (xy - x * y) / (xx * (1 + 1e-12) - x * x + 1e-300)
        intercept = y - slope * x
        fitted = intercept + slope * levels
        residuals = (variances - fitted) / scale
        expected = np.sqrt(variances * np.maximum(fitted, variances / 4))
        squared_width = np.where(residuals > 0, 4.0, 9.0)
        weights = squared_width / (squared_width + residuals**2)
    return intercept[:, 0], slope[:, 0], -(squared_width * np.log(weights)).sum(axis=1)


def _bent(model: NoiseModel, points: LevelVariances, errors: Doubles) -> NoiseModel | None:
    """A curve through the points, if several in a row depart from `model`."""
    sure = errors < 0.25
    levels, variances, errors = points.levels[sure], points.variances[sure], errors[sure]
    if levels.size < 4:
        return None
    # Below a photon, a block's variance depends on the pulse heights that happened to fall in it.
    floor = 0.5 * model.gain**2
    departure = np.log((variances + floor) / (model.variance(levels) + floor + 1e-30))
    beyond = np.sign(departure) * (np.abs(departure) > np.maximum(3 * errors, 0.18))
    runs = beyond[1:] + beyond[:-1]
    # A hump between points that agree is a fine texture of that brightness.
    if not (runs.min() == -2 or 2 in (runs[0], runs[-1])):
        return None

    # A local straight line through the logs, over a window of neighbouring points.
    logs, rank = np.log(variances), np.arange(levels.size)
    weights = np.exp(-0.5 * (np.subtract.outer(rank, rank) / 1.2) ** 2) / errors**2
    weights /= weights.sum(axis=1, keepdims=True)
    position = np.log(levels - levels[0] + 0.03 * (levels[-1] - levels[0]))
    centre, mean = weights @ position, weights @ logs
    spread = position - centre[:, None]
    slope = (weights * spread) @ logs / ((weights * spread**2).sum(axis=1) + 1e-3)
    smooth = np.exp(mean + slope * (position - centre))

    # LevelVariances closer than the noise would give slopes that are mostly chance.
    knots = [0]
    for index in rank[1:]:
        if levels[index] - levels[knots[-1]] > 0.5 * np.sqrt(smooth[index]):
            knots.append(index)
    if len(knots) < 2:
        return None
    upper = knots[-3:][0]
    rise = (smooth[knots[-1]] - smooth[upper]) / (levels[knots[-1]] - levels[upper])
    return NoiseModel(
        gain=float(np.clip(rise, 0, model.gain)),
        curve=tuple(zip(levels[knots].tolist(), smooth[knots].tolist(), strict=True)),
    )
