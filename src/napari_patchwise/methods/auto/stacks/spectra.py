"""Denoise joined channels: their principal components as images, then the rest as a change."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.team import Team
from napari_patchwise.methods.auto.stacks.change import (
    LAG_RADIUS,
    Change,
    LinearVariance,
    time_first,
    time_last,
)
from napari_patchwise.methods.auto.stacks.estimators import denoise_change
from napari_patchwise.methods.auto.stacks.images import Spatial
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.vst import Stabiliser

_MOST_COMPONENTS, _JOINT_COMPONENTS = 16, 4
_BLUR = 1.0
# Noise alone gives eigenvalues up to the Marchenko-Pastur edge. This allows for a wrong σ.
_SIGNAL = 1.15


def denoise_spectra(
    bands: Floats,
    stabilisers: Sequence[Stabiliser],
    spatial: Spatial,
    errors: Floats | None,
    team: Team,
) -> Floats:
    """`bands` is (C, Z, Y, X), in image units. Each has its own noise.

    `errors` gets the expected squared ones.
    """
    models, count = [own.model for own in stabilisers], len(bands)

    def smooth_variance(band: int) -> Floats:
        variance, _, least = LinearVariance.of(
            models[band], gaussian_filter(bands[band], 2, axes=(1, 2))
        )
        return np.maximum(variance, least)

    variances = np.array(list(team.part(0.05).map(smooth_variance, range(count))))
    scales = np.sqrt(variances.mean(axis=(1, 2, 3), keepdims=True))
    variances /= scales**2
    centres = bands.mean(axis=(1, 2, 3), keepdims=True)
    even = (bands - centres) / scales
    typical = models[int(np.argsort([own.autocorrelation(1).sum() for own in models])[count // 2])]
    unit = Stabiliser(NoiseModel(read_noise=1, correlation=typical.correlation))

    directions = _directions(even, variances, unit.model)
    sigmas = np.sqrt(np.tensordot(directions**2, variances, 1))
    components = np.tensordot(directions, even, 1)
    components /= sigmas
    alone = spatial.denoise(components[None], [unit], team.part(0.2))[0]
    # Matching blocks together helps where the components share their edges, and hurts elsewhere.
    for first in range(0, len(components), _JOINT_COMPONENTS):
        joint = components[first : first + _JOINT_COMPONENTS, None]
        part = team.part(0.2 * len(joint) / len(components))
        joint[...] = spatial.denoise(joint, [unit] * len(joint), part)
    components = (components + alone) / 2
    if errors is not None:
        squares = sigmas**2 * [spatial.squared_error(own, unit) for own in components]
        errors[...] = scales**2 * np.tensordot(directions.T**2, squares, 1)
    components *= sigmas
    base = centres + scales * np.tensordot(directions.T, components, 1)
    lines = [LinearVariance.of(model, own) for model, own in zip(models, base, strict=True)]
    sigmas = np.sqrt([np.maximum(own.variance, own.least) for own in lines])
    noise = np.mean([own.in_own_units() for own in lines], axis=0)
    change = Change(
        time_last((bands - base) / sigmas, team.part(0)),
        noise,
        unit.model.autocorrelation(LAG_RADIUS),
    )
    rest = denoise_change(change, spatial.effort, spatial.depth, team.part(0.55))
    if errors is not None:
        errors += sigmas**2 * np.moveaxis(rest.squared_errors(bands.shape[1:]), 3, 0)
    return base + sigmas * time_first(rest.values, team.part(0))


def _directions(even: Floats, variances: Floats, model: NoiseModel) -> Floats:
    """The principal components above the noise, as rows. A blur brings out faint ones."""
    count = len(even)
    blurred = gaussian_filter(even / np.sqrt(variances.mean(axis=0)), _BLUR, axes=(2, 3)).reshape(
        count, -1
    )
    powers, directions = np.linalg.eigh((blurred @ blurred.T).astype(float) / blurred.shape[1])
    taps = gaussian_filter(np.pad([[1.0]], 8), _BLUR * 2**0.5)
    noise = np.sum(taps * model.autocorrelation(8))
    edge = noise * (1 + np.sqrt(count / (blurred.shape[1] * noise))) ** 2
    kept = np.clip(np.count_nonzero(powers > _SIGNAL * edge), 1, _MOST_COMPONENTS)
    return directions.T[::-1][:kept].astype(np.float32)
