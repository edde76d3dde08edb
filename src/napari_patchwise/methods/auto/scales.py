"""Halve an image along Y and X, and put estimates from two scales back together.

Patches are too small to see slow noise, or to average enough of an oversampled image. At half
the size they reach twice as far.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.methods.common.resampling import (
    MEAN_REACH,
    Resampler,
    local_mean,
    mean_inputs,
)
from napari_patchwise.methods.common.tile import Tile, TileNoise, bands, join_blocks

_REACH = 6
# Below about this many photons a pixel, chance clusters of them pass for details, and the gate
# rises by up to this share. Chosen on cells at 0.1 to 2 photons.
_SPARSE_VARIANCE, _SPARSE_GATE = 0.15, 0.9
MERGE_HALO = (0, *[2 * _REACH + MEAN_REACH] * 2)
"""How far `merge` looks in the fine estimate."""


def _low_pass(cutoff: float) -> Callable[[Doubles], Doubles]:
    """A windowed sinc. `cutoff` is a share of the fine scale's highest frequency."""
    return lambda x: np.sinc(cutoff * _REACH * x) * np.cos(np.pi / 2 * x * _REACH / (_REACH + 0.5))


# With half its power left at the cut, the filter keeps white noise white.
_HALVE = Resampler.of(2, _REACH, _low_pass(0.56))
_DOUBLE = Resampler.of(1 / 2, _REACH / 2, _low_pass(0.44))


def halved_box(box: Box) -> Box:
    (z, y, x), (depth, height, width) = box
    return Box((z, y // 2, x // 2), (depth, -(-height // 2), -(-width // 2)))


def coarse_box(box: Box, image: Box) -> Box:
    """What `merge` needs of the coarse estimate, to fill `box`."""
    return _DOUBLE.inputs(box).within(halved_box(image))


def fine_halo(coarse_halo: Shape) -> Shape:
    """The halo at the fine scale of work at the coarse one, with the filters both ways."""
    return (coarse_halo[0], *(2 * (width + _REACH + 1) for width in coarse_halo[1:]))


@lru_cache(maxsize=64)
def halved_noise(noise: TileNoise) -> tuple[TileNoise, float]:
    """The noise of the halved image, and the standard deviation that it was divided by."""
    taps = np.trim_zeros(_HALVE.weights[:, 0]).astype(np.float64)
    overlap = np.correlate(taps, taps, "full")

    def covariance(radius: int) -> Doubles:
        rows = np.zeros((2 * radius + 1, 4 * radius + len(overlap)))
        for index, row in enumerate(rows):
            row[2 * index : 2 * index + len(overlap)] = overlap
        return rows @ noise.lags(2 * radius + len(taps) - 1) @ rows.T

    variance = float(covariance(0)[0, 0])
    sigma, variance_at = np.float32(np.sqrt(variance)), noise.variance_at
    return TileNoise(
        lru_cache(lambda radius: covariance(radius) / variance),
        variance_at and (lambda levels: variance_at(levels * sigma)),
        between_planes=noise.between_planes,
    ), float(sigma)


def halve(tile: Tile, box: Box, team: Team) -> Tile:
    """`box` of the halved image, scaled so that its noise has unit variance too."""
    (noise, sigma), image = halved_noise(tile.noise), halved_box(tile.image)

    def work(block: Box) -> Floats:
        return _HALVE(tile, block, image).values / np.float32(sigma)

    return Tile(join_blocks(work, bands(box), box, team), box, image, noise, tile.axes)


def merge(fine: Tile, coarse: Tile, box: Box, gate: float, team: Team) -> Tile:
    """Take the fine estimate where it found details too fine for the coarse one, else the coarse.

    Details whose local amplitude is under `gate` σ are mostly noise that leaked through.
    """
    sigma, image, half = np.float32(halved_noise(fine.noise)[1]), fine.image, coarse.image

    def trust_at(means: Floats) -> Floats:
        energies, gates = means[: len(fine.values)], np.float32(gate)
        if fine.noise.variance_at:
            variances = fine.noise.variance_of(means[len(fine.values) :])
            gates = gate * (1 + _SPARSE_GATE / (1 + (variances / _SPARSE_VARIANCE) ** 2))
        odds = np.square(energies / gates**2, dtype=np.float64)
        return (odds / (odds + 1)).astype(np.float32)

    def work(block: Box) -> Floats:
        around = mean_inputs(block, image)
        details = _DOUBLE(_HALVE(fine, coarse_box(around, image), half), around, image)
        np.square(fine.over(around) - details.values, out=details.values)
        if fine.noise.variance_at:
            details = details.holding(np.concatenate([details.values, fine.over(around)]))
        trust = local_mean(details, block, trust_at)
        base = _DOUBLE(coarse, block, image).values * sigma
        return base + trust * (fine.over(block) - base)

    return fine.holding(join_blocks(work, bands(box), box, team), box)
