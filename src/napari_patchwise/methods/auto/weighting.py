"""The share of each of two estimates, by exponential weights on their mixtures' risk."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.team import Team
from napari_patchwise.methods.base import Sample
from napari_patchwise.methods.common.tile import Tile, TileNoise

_CROP = (16, 128, 128)
_CROP_PIXELS = 2**15
_PROBE = np.float32(0.5)
_TEMPERATURE = 4 * (1 + 1 / _PROBE**2)
"""Four times the variance of the copy that judges, as the oracle inequality asks."""
_USUAL_SHARE, _SPREAD = 0.2, 0.2
_SHARES = np.linspace(0, 1, 101)


def share_of_second(
    estimate_both: Callable[[Tile, Team], list[Floats]],
    sample: Sample,
    overfit: float,
    pixels: int,
    team: Team,
) -> float:
    """The posterior mean of the second estimate's share, judged on about `pixels` pixels.

    Adding a probe of fresh noise, and subtracting a multiple of it, gives two copies whose noise
    is independent. One is denoised and the other judges. The second estimator has learned from
    these pixels, and is charged for its `overfit`, as in Mallows's Cp.
    """
    crops = _some_crops(sample, pixels)
    stronger = _with_probe(sample.crops[0].noise)

    def terms(index: int, team: Team) -> list[float]:
        tile, usable = crops[index]
        probe = _noise_like(tile, np.random.default_rng([sample.seed, index]))
        judge = tile.values - probe / _PROBE
        first, second = estimate_both(
            Tile.whole(tile.values + _PROBE * probe, stronger, tile.axes), team
        )
        gap = (second - first) * usable
        products = (gap * gap, gap * (first - judge))
        return [float(product.sum(dtype=np.float64)) for product in products]

    square, cross = np.sum(team.divide(terms, range(len(crops))), axis=0)
    cross += overfit * sum(len(tile.values) * usable.sum() for tile, usable in crops)
    risks = square * _SHARES**2 + 2 * cross * _SHARES
    # Correlated noise is both larger in these sums and less exactly known.
    costs = risks / (_TEMPERATURE * sample.crops[0].noise.area ** 2)
    costs += ((_SHARES - _USUAL_SHARE) / _SPREAD) ** 2 / 2
    return float(np.average(_SHARES, weights=np.exp(costs.min() - costs)))


def _some_crops(sample: Sample, pixels: int) -> list[tuple[Tile, Floats]]:
    """Parts of the sample, evenly spaced among those that are mostly not padding."""
    parts = []
    for crop, usable in zip(sample.crops, sample.usable, strict=True):
        depth = min(crop.box.shape[0], _CROP[0])
        side = min(math.isqrt(_CROP_PIXELS // depth), _CROP[1])
        boxes = crop.box.split_evenly((depth, side, side))
        parts += [(crop, box, usable[box.slices(crop.box)]) for box in boxes]
    parts = [part for part in parts if part[2].mean() > 0.5] or parts
    count = min(len(parts), math.ceil(pixels / parts[0][2].size))
    chosen = (parts[len(parts) * (2 * i + 1) // (2 * count)] for i in range(count))
    return [
        (Tile.whole(crop.over(box), crop.noise, crop.axes), usable.astype(np.float32))
        for crop, box, usable in chosen
    ]


def _with_probe(noise: TileNoise) -> TileNoise:
    """Estimators that were not told of the probe would take it for signal."""
    variance_at = noise.variance_at or (lambda levels: np.ones(levels.shape[1]))
    return replace(noise, variance_at=lambda levels: variance_at(levels) * (1 + _PROBE**2))


def _noise_like(tile: Tile, rng: np.random.Generator) -> Floats:
    """A draw of the tile's noise."""
    noise, draw = tile.noise, rng.standard_normal(tile.values.shape, np.float32)
    if not noise.is_white:
        draw = _coloured(draw, noise)
    if noise.between_planes:
        powers, bases = np.linalg.eigh(noise.of_planes(draw.shape[1]))
        draw = np.einsum("zk,skyx->szyx", bases * np.sqrt(powers.clip(0)), draw).astype(np.float32)
    if noise.variance_at is not None:
        levels = tile.values.mean(axis=(1, 2, 3))[:, None]
        draw *= np.sqrt(noise.variance_at(levels)).astype(np.float32)
    return draw


def _coloured(white: Floats, noise: TileNoise) -> Floats:
    shape = white.shape[2:]
    wide = [length + 16 for length in shape]
    spectrum = np.abs(np.fft.rfft2(noise.lags(8), wide))
    filtered = np.fft.irfft2(np.fft.rfft2(white, wide) * np.sqrt(spectrum), wide)
    return filtered[..., : shape[0], : shape[1]].astype(np.float32)
