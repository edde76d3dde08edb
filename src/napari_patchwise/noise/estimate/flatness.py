"""Rank blocks by how much structure they hold, without looking at what is then measured."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.noise.estimate.dct_blocks import (
    ALONG_X,
    ALONG_Y,
    FREQUENCY,
    HIGH,
    OBLIQUE,
    Blocks,
)
from napari_patchwise.noise.estimate.lattice import SIDE
from napari_patchwise.noise.estimate.level_bands import Bands
from napari_patchwise.noise.quantiles import quantile, quantiles

# Coefficients of unlike parity are uncorrelated under any mirror-symmetric noise. Choosing blocks
# by three parities therefore leaves the fourth a fair sample of the noise.
PARITY = 2 * (ALONG_Y % 2) + ALONG_X % 2
IN_PARITY = np.eye(4, dtype=np.float32)[PARITY]

_HALVES = np.c_[IN_PARITY @ (1, 0, 0, 1), IN_PARITY @ (0, 1, 1, 0)]
_LOW = np.where(FREQUENCY > 0, 1 / (1 + (FREQUENCY / 0.2) ** 4), 0)
_LOW /= _LOW.sum()
_LOWEST = (FREQUENCY > 0) & (FREQUENCY < 0.13)
_COARSE_AND_FINEST = np.c_[(FREQUENCY > 0.12) & (FREQUENCY < 0.25), FREQUENCY > 0.5]
# From dark to bright, correlated noise with its specimen gets up to 3 times redder, in simulations
# and in real widefield frames. Blinking molecules get 100 times redder.
_REDDER, _RISE, _FEWEST_DARK = 10, 1.3, 8
# A texture is never taken to explain all of the finest power.
_LEAST_NOISE = 0.05


@dataclass(frozen=True)
class Ranking:
    """The power in each block, and which blocks show the noise most plainly."""

    power: Floats
    """(n, 64) squared coefficients."""
    weights: Floats
    """One over the fine-scale power near each block, so that dark and bright ones count alike."""
    ranks: Floats
    """(n, 4): for each parity, from 0 for the flattest block to 1; above 1 if not to be used."""
    bands: Bands
    """The blocks in use, by level."""
    count: float
    """The number of independent blocks in use."""

    def spectrum(self, share: float) -> Doubles:
        """The mean power of each coefficient in the flattest `share` of blocks, up to a factor."""
        chosen = (self.ranks <= share) * self.weights[:, None]
        power = (chosen.T @ self.power)[PARITY, np.arange(SIDE * SIDE)].astype(np.float64)
        return power / power[HIGH].mean() + 1e-9

    def flat_share(self) -> float:
        """The largest share of blocks that shows no more structure than the flattest do."""
        share = float(np.clip(150 / self.count, 0.15, 0.5))
        limit = self.spectrum(share)
        chance = (share * self.count) ** -0.5

        def is_as_flat(wider: float) -> bool:
            growth = self.spectrum(wider) / limit
            return _LOW @ growth < 1.04 + chance / 2 and growth[_LOWEST].mean() < 1.06 + chance

        return next((s for s in (0.75, 0.5, 0.3) if s > share and is_as_flat(s)), share)


def rank_blocks(blocks: Blocks, used: NDArray[np.bool_]) -> Ranking:
    """Rank by coarse over fine power in and around each block, leaving out one parity at a time.

    Unlike power alone, a ratio does not favour blocks whose noise happens to be weak, as after
    clipping or with few photons.
    """
    power = np.square(blocks.coefficients)
    fine = power @ (HIGH / HIGH.sum()).astype(np.float32)
    count = blocks.lattice.around(blocks.usable.astype(np.float32))
    near = (3 * fine + blocks.lattice.around(fine)) / (3 + count)
    weights = used / np.maximum(near, np.float32(1e-20))

    sample = np.flatnonzero(used)[:: used.sum() // 500 + 1]
    sampled = power[sample] * weights[sample, None]
    usual = np.sqrt(sampled).mean(axis=0) ** 2 + 1e-6
    sides = []
    for band in (_LOW, HIGH):
        own = power @ (IN_PARITY * (band / usual)[:, None]).astype(np.float32) * weights[:, None]
        total = own @ np.ones(4, np.float32)
        # One photon lights every parity, so a sparse block is judged by its neighbours alone.
        others = (total[:, None] - own) * ~blocks.sparse[:, None]
        sides.append(others + 0.4 * blocks.lattice.around(total)[:, None] + 1e-20)
    sides[0] += 4 * _shading(blocks, weights, used)[:, None]
    bands = Bands.of(blocks, used)
    roughness = _roughness(blocks, bands, fine)
    with np.errstate(over="ignore"):  # a block with no fine detail at all ranks last
        scores = sides[0] / sides[1] * (roughness * roughness * roughness)[:, None]

    # Demosaicked or upsampled noise looks flatter from some starting pixels than from others.
    ranks = np.full((used.size, 4), 2, np.float32)
    phases = blocks.lattice.phases
    for phase in range(4):
        members = np.flatnonzero(used & (phases == phase))
        places = (np.arange(members.size) + 0.5) / max(members.size, 1)
        ranks[members[scores[members].argsort(axis=0)], np.arange(4)] = places[:, None]
    return Ranking(power, weights, ranks, bands, blocks.count(used))


def unevenness(blocks: Blocks, ranking: Ranking, measured: Doubles, share: float) -> float:
    """How far the log of mid-frequency power varies among flat blocks, beyond level and chance.

    Noise is as strong in one block as in any other of its level. Real textures are not.
    """
    flat = (ranking.ranks[:, 0] <= share) & ~blocks.sparse
    if blocks.count(flat) < 8:
        return 0.0
    # Where there is hardly any power it may be all the specimen's, however weak that is.
    strong = measured > np.sort(measured)[-8] / 15
    middle = (FREQUENCY > 0.1) & (FREQUENCY < 0.42) & strong
    halves = _HALVES * middle[:, None]
    halves = (halves / measured[:, None] / np.maximum(halves.sum(axis=0), 1)).astype(np.float32)
    bands = Bands.of(blocks, flat)
    logs = np.log((ranking.power @ halves)[bands.order] + 1e-30)
    logs -= bands.trend(logs @ (0.5, 0.5), 0.5)[:, None]
    phases = np.eye(4)[blocks.lattice.phases[bands.order]]
    logs -= phases @ (phases.T @ logs.clip(-2, 2) / (phases.sum(axis=0)[:, None] + 1))
    ranges = (quantiles(logs @ (0.5, other), 0.16, 0.84) for other in (0.5, -0.5))
    spread, chance = ((high - low) / 2 for low, high in ranges)
    return float(np.sqrt(max(spread**2 - chance**2, 0)))


def is_white_at_heart(blocks: Blocks, ranking: Ranking) -> bool:
    """Whether the light brings white noise, and with it coarser power that the dark lacks.

    Whatever correlates noise does so at every intensity. This power is the specimen's, even if it
    is new in every frame, as that of blinking molecules is.
    """
    order = ranking.bands.order
    count = max(len(order) // 10, round(_FEWEST_DARK * blocks.lattice.overlap))
    if len(order) < 4 * count:
        return False
    (dark_coarse, dark_fine), (coarse, fine) = (
        np.median(ranking.power[own] @ _COARSE_AND_FINEST, axis=0)
        for own in (order[:count], order[len(order) // 2 :])
    )
    return bool(fine > _RISE * dark_fine and coarse * dark_fine > _REDDER * dark_coarse * fine)


def untextured_share(
    blocks: Blocks, ranking: Ranking, levels: Doubles, variances: Doubles
) -> float:
    """The share of these variances that a block with no texture at all would still have.

    A texture's finest power grows with its coarser power, from block to block, and noise does not.
    Half of the coarser coefficients sort the blocks, so that the other half stay a fair sample.
    """
    used = ranking.bands.order
    power = ranking.power[used] / np.interp(blocks.levels[used], levels, variances)[:, None]
    halves = _HALVES * ((FREQUENCY > 0.2) & (FREQUENCY < 0.42))[:, None]
    sorter, coarse = (power @ (halves / halves.sum(axis=0))).T
    fine, order = power[:, FREQUENCY > 0.5].mean(axis=1), np.argsort(sorter)
    low, high = np.array_split(order, 4)[:2]
    rise, error = (
        fine[high].mean() - fine[low].mean(),
        fine[high].std() / np.sqrt(len(high) / blocks.lattice.overlap / 2),
    )
    run = coarse[high].mean() - coarse[low].mean()
    if rise <= 2 * error or run <= rise:
        return 1.0
    slope = rise / run
    return float(
        np.clip((fine[low].mean() - slope * coarse[low].mean()) / (1 - slope), _LEAST_NOISE, 1)
    )


def repetition(blocks: Blocks, measured: Doubles) -> float:
    """How well blocks predict distant ones: 0 for noise, and toward 1 for a periodic pattern."""
    strongest = np.argsort(np.where(OBLIQUE, -measured, 0), kind="stable")[:4]
    signs, lattice = np.sign(blocks.coefficients[:, strongest]), blocks.lattice
    apart = -(-2 * SIDE // lattice.stride)
    squares = [0.0]
    for axis, lag in product((1, 2), range(apart, apart + 3)):
        first, second = lattice.pairs(axis, lag)
        agreement = signs.take(first, axis=0) * signs.take(second, axis=0)
        count = np.count_nonzero(agreement[:, 0])
        if count:
            squares.append(
                np.mean((np.einsum("nk->k", agreement) / count) ** 2) - lattice.overlap / count
            )
    return float(np.sqrt(max(float(np.mean(squares)), 0)))


def _shading(blocks: Blocks, weights: Floats, used: NDArray[np.bool_]) -> Floats:
    """How much the blocks' levels differ from their neighbours', near each: 1 where little.

    Structure is strongest at this scale, which no coefficient sees.
    """
    present = blocks.usable.astype(np.float64)
    count = blocks.lattice.around(present)
    bumps = (blocks.lattice.around(blocks.levels * present) - count * blocks.levels) / np.maximum(
        count, 1
    )
    bumps = np.sqrt(weights) * np.abs(bumps)
    near = ((2 * bumps + blocks.lattice.around(bumps)) / (2 + count)) ** 2
    return (near / (quantile(near[used], 0.25) + 1e-30)).astype(np.float32)


def _roughness(blocks: Blocks, bands: Bands, fine: Floats) -> Floats:
    """Fine-scale power around each block over the least that is usual at those levels, from 1.

    It gives away textures so fine that their spectrum is as flat as the noise's.
    """
    phases = blocks.lattice.phases[bands.order]
    totals = np.bincount(phases, np.log(fine[bands.order] + 1e-30), 4)
    by_phase = totals / np.maximum(np.bincount(phases, minlength=4), 1)
    own = fine[bands.order] / np.exp(by_phase)[phases]
    ratio, present = np.zeros((2, fine.size), np.float32)
    ratio[bands.order] = np.log1p(own / (bands.trend(own, 0.25) + 1e-30))
    present[bands.order] = 1
    near = np.expm1((blocks.lattice.around(ratio) + 0.8) / (blocks.lattice.around(present) + 1))
    return np.clip(near / quantile(near[bands.order], 0.3), 1, 100)
