"""Fit variance against level: a constant if that will do, else a line, else a smooth curve."""

import numpy as np

from napari_patchwise.noise.blocks import Doubles
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.points import Points

# No detector follows its law more closely than this, nor is any specimen that free of grain.
_SYSTEMATIC = 0.035


def fit_curve(points: Points, *, may_bend: bool) -> NoiseModel:
    """The simplest law that the points do not contradict."""
    levels, variances = points.levels - points.levels[0], points.variances
    errors = np.hypot(points.errors, _SYSTEMATIC)
    # Clipping at the bottom lowers the variance there, which must not tilt the line.
    spared = (~points.clipped & (errors < 0.15)).sum() >= 4
    line_errors = errors + 0.15 * (points.clipped & spared)

    (constant,), constant_misfit = _fit(np.ones((levels.size, 1)), variances, errors)
    model = NoiseModel.gaussian(np.sqrt(constant))
    if levels.size < 2 or levels[-1] <= 0:
        return model
    design = np.c_[np.ones(levels.size), levels]
    (dark, gain), _ = _fit(design, variances, line_errors)
    _, line_misfit = _fit(design, variances, errors)
    if line_misfit < constant_misfit - 10 and gain * levels[-1] > 0.2 * abs(dark):
        intercept = dark - gain * points.levels[0]
        model = NoiseModel.poisson_gaussian(
            gain, max(-intercept, 0) / gain, np.sqrt(max(intercept, 0))
        )
    return (_bent(model, points, errors) if may_bend else None) or model


def _fit(design: Doubles, variances: Doubles, errors: Doubles) -> tuple[Doubles, float]:
    """Robust least squares on relative errors. Texture only ever adds, so excess counts less."""
    expected, weights = variances, np.ones_like(variances)
    photon = 0.0
    for _ in range(8):
        scale = np.hypot(errors * expected, 0.05 * photon**2)
        weighted = design * (weights / scale**2)[:, None]
        terms = np.linalg.lstsq(weighted.T @ design, weighted.T @ variances, rcond=1e-30)[0]
        fitted = design @ terms
        residuals = (variances - fitted) / scale
        expected = np.sqrt(variances * np.maximum(fitted, variances / 4))
        width = np.where(residuals > 0, 2.0, 3.0)
        weights = 1 / (1 + (residuals / width) ** 2)
        photon = terms[1] if terms.size > 1 else 0.0
    return terms, float(-(width**2) @ np.log(weights))


def _bent(model: NoiseModel, points: Points, errors: Doubles) -> NoiseModel | None:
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

    # Points closer than the noise would give slopes that are mostly chance.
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
