"""Halve an image along Y and X, and put estimates from two scales back together.

Patches are too small to see slow noise, or to average enough of an oversampled image. At half
the size they reach twice as far. The filters are band matrices on blocks of one size, anchored
to the image, so that a pixel rounds alike in every tile.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.box import Box, Shape
from napari_patchwise.kernels.jit import Floats
from napari_patchwise.methods.tile import Tile, TileNoise, join_blocks
from napari_patchwise.team import Team

Doubles = NDArray[np.float64]

_SIDE = 96
_REACH = 6
_GATE_REACH = 12
MERGE_HALO = 2 * _REACH + _GATE_REACH + 4
"""How far `merge` looks in the fine estimate."""
_GATE = 0.1


def _low_pass(cutoff: float) -> Callable[[Doubles], Doubles]:
    """A windowed sinc. `cutoff` is a share of the fine scale's highest frequency."""
    return lambda x: (
        np.sinc(cutoff * x) * np.cos(np.pi / 2 * x / (_REACH + 0.5)) * (abs(x) < _REACH)
    )


def _centres(margin: int, step: int = 1) -> Doubles:
    """The centres of the pixels of a block and its margin, each `step` fine pixels wide."""
    return np.arange(-margin, _SIDE + margin, step) + (step - 1) / 2


def _band(targets: Doubles, sources: Doubles, kernel: Callable[[Doubles], Doubles]) -> Floats:
    weights = kernel(targets[:, None] - sources)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


# With half its power left at the cut, the filter keeps white noise white.
_down, _up = _low_pass(0.56), _low_pass(0.44)
_DETAIL = _GATE_REACH + 4
_HALVE = _band(_centres(0, 2), _centres(_REACH), _down)
_DOUBLE = _band(_centres(0), _centres(_REACH, 2), _up)
_HALVE_WIDE = _band(_centres(_DETAIL + _REACH, 2), _centres(MERGE_HALO), _down)
_DOUBLE_WIDE = _band(_centres(_DETAIL), _centres(_DETAIL + _REACH, 2), _up)
_AVERAGE = _band(
    _centres(4, 4), _centres(_DETAIL), lambda x: np.maximum(1 - abs(x) / _GATE_REACH, 0)
)
_INTERPOLATE = _band(_centres(0), _centres(4, 4), lambda x: np.maximum(1 - abs(x) / 4, 0))


def _filtered(matrix: Floats, planes: Floats) -> Floats:
    return matrix @ planes @ matrix.T


def in_plane(margin: int) -> Shape:
    return (0, margin, margin)


def halved_box(box: Box) -> Box:
    (z, y, x), (depth, height, width) = box
    return Box((z, y // 2, x // 2), (depth, -(-height // 2), -(-width // 2)))


def coarse_box(box: Box, image: Box) -> Box:
    """What `merge` needs of the coarse estimate, to fill `box`."""
    return halved_box(box.grown(in_plane(_REACH)).within(image))


def fine_halo(coarse_halo: Shape) -> Shape:
    """The halo at the fine scale of work at the coarse one, with the filters both ways."""
    return (coarse_halo[0], *(2 * (width + _REACH + 1) for width in coarse_halo[1:]))


def _blocks(box: Box, side: int) -> list[Box]:
    """Whole blocks of the grid that cover `box`."""
    corners = [block.start for block in box.split_on_grid((4, side, side))]
    return [
        Box(
            (z, y - y % side, x - x % side),
            (min(z - z % 4 + 4, box.stop[0]), y - y % side + side, x - x % side + side),
        )
        for z, y, x in corners
    ]


@lru_cache(maxsize=64)
def halved_noise(noise: TileNoise) -> tuple[TileNoise, float]:
    """The noise of the halved image, and the standard deviation that it was divided by."""
    taps = np.trim_zeros(_HALVE[0]).astype(np.float64)
    overlap = np.correlate(taps, taps, "full")

    def covariance(radius: int) -> Doubles:
        rows = np.array(
            [np.pad(overlap, (2 * i, 4 * radius - 2 * i)) for i in range(2 * radius + 1)]
        )
        return rows @ noise.lags(2 * radius + len(taps) - 1) @ rows.T

    variance = float(covariance(0)[0, 0])
    sigma, variance_at = np.float32(np.sqrt(variance)), noise.variance_at
    return TileNoise(
        lru_cache(lambda radius: covariance(radius) / variance),
        variance_at and (lambda levels: variance_at(levels * sigma)),
    ), float(sigma)


def halve(tile: Tile, box: Box, team: Team) -> Tile:
    """`box` of the halved image, scaled so that its noise has unit variance too."""
    noise, sigma = halved_noise(tile.noise)

    def work(block: Box) -> Floats:
        (z, y, x), depth = block.start, block.shape[0]
        under = Box.of((depth, _SIDE, _SIDE), (z, 2 * y, 2 * x)).grown(in_plane(_REACH))
        return _filtered(_HALVE, tile.cut(under)) / np.float32(sigma)

    return Tile(
        join_blocks(work, _blocks(box, _SIDE // 2), box, team), box, halved_box(tile.image), noise
    )


def merge(fine: Tile, coarse: Tile, box: Box, team: Team) -> Tile:
    """Take the fine estimate where it found details too fine for the coarse one, else the coarse.

    Details whose local amplitude is under `_GATE` σ are mostly noise that leaked through.
    """
    sigma = np.float32(halved_noise(fine.noise)[1])

    def work(block: Box) -> Floats:
        wide = fine.cut(block.grown(in_plane(MERGE_HALO)))
        near = wide[..., 2 * _REACH : -2 * _REACH, 2 * _REACH : -2 * _REACH]
        details = near - _filtered(_DOUBLE_WIDE, _filtered(_HALVE_WIDE, wide))
        energy = _filtered(_AVERAGE, details * details)
        odds = np.square(energy / np.float32(_GATE**2), dtype=np.float64)
        trust = _filtered(_INTERPOLATE, (odds / (odds + 1)).astype(np.float32))
        base = _filtered(_DOUBLE, coarse.cut(halved_box(block.grown(in_plane(_REACH)))) * sigma)
        return base + trust * (near[..., _DETAIL:-_DETAIL, _DETAIL:-_DETAIL] - base)

    return fine.holding(join_blocks(work, _blocks(box, _SIDE), box, team), box)
