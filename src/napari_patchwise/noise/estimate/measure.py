"""Estimate a channel's noise from the data alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.noise.estimate.dct_blocks import FREQUENCY, Blocks, cut_blocks
from napari_patchwise.noise.estimate.flatness import (
    is_white_at_heart,
    rank_blocks,
    repetition,
    unevenness,
    untextured_share,
)
from napari_patchwise.noise.estimate.interpolation import enlarged, original_pixels
from napari_patchwise.noise.estimate.lattice import SIDE
from napari_patchwise.noise.estimate.level_function import fit_level_function
from napari_patchwise.noise.estimate.level_variances import LevelVariances, measure_variances
from napari_patchwise.noise.estimate.plane_differences import plane_differences
from napari_patchwise.noise.estimate.spectrum import (
    NoiseShape,
    ends_level,
    free_shape,
    plateau_shape,
)
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.quantiles import quantile
from napari_patchwise.noise.stripes import stripe_variances

# With fewer independent blocks than this, only one σ can be measured.
_FEWEST_BLOCKS = 8
# Simulated noise of every kind stays below this `unevenness`, and photographed textures above.
_UNEVEN = 0.4
# Noise below this share of the values is float32's own rounding.
_RESOLUTION = 2e-7
# With no plateau, power below this share of the contrast is the tail of the specimen's spectrum.
_TRACE = 2e-3
_PERIODIC = 0.15
_FAINTEST_STRIPES = 0.005
_MIDDLE = (FREQUENCY > 0.12) & (FREQUENCY < 0.25)


@dataclass(frozen=True)
class NoiseMeasurement:
    """A noise model with the measured points that it was fitted to, in image units.

    There are no points for a noiseless image, nor for one too small to divide by intensity.
    """

    model: NoiseModel
    levels: Doubles = field(default_factory=lambda: np.empty(0))
    variances: Doubles = field(default_factory=lambda: np.empty(0))
    errors: Doubles = field(default_factory=lambda: np.empty(0))
    """The standard error of each variance."""

    plateau: bool = False
    """Whether the spectrum ends on a plateau that is noise beyond doubt."""

    def with_model(self, **fields: Any) -> "NoiseMeasurement":
        return replace(self, model=self.model.replace(**fields)) if any(fields.values()) else self

    def shifted(self, added: float) -> "NoiseMeasurement":
        return replace(self, model=self.model.shifted(added), levels=self.levels + added)


@dataclass(frozen=True)
class _Reading:
    """What one set of blocks shows."""

    shape: NoiseShape
    points: LevelVariances
    textured: bool
    """Even the flattest blocks hold mostly structure."""
    plateau: bool
    """The spectrum ends on a plateau that is noise beyond doubt."""

    @property
    def wide(self) -> bool:
        """Whether the noise is correlated along both axes."""
        return min(self.shape.correlation.shape) > 1


def measure_noise(crops: Sequence[Floats], blocks: Blocks | None = None) -> NoiseMeasurement:
    """Measure the noise in crops (planes, Y, X) of one channel.

    The planes of a crop are neighbours in depth or time. Values that are not finite, constant
    regions, saturated regions and hot pixels are left out. `blocks` are the crops', if at hand.
    """
    large = [crop for crop in crops if len(crop) and min(crop.shape[1:]) >= SIDE]
    blocks = blocks or (cut_blocks(large) if large else None)
    found = _measure(crops, large, blocks)
    if not blocks or blocks.drawn or (found.plateau and not found.model.is_noiseless):
        return found
    if not (first := original_pixels(large[0])):
        return found
    crops, factors = zip(first, *filter(None, map(original_pixels, large[1:])), strict=True)
    original = _measure(crops, crops, cut_blocks(crops)).model
    return found if original.is_noiseless else NoiseMeasurement(enlarged(original, factors[0]))


def _measure(
    crops: Sequence[Floats], large: Sequence[Floats], blocks: Blocks | None
) -> NoiseMeasurement:
    if blocks is None or blocks.count(blocks.usable) < _FEWEST_BLOCKS:
        return NoiseMeasurement(NoiseModel.gaussian(_rough_sigma(crops)))
    if blocks.drawn:
        return NoiseMeasurement(NoiseModel())
    stripes = np.array(stripe_variances(large)) / blocks.unit / blocks.unit
    reading = _best_reading(blocks, striped=stripes.any())
    points, unit = reading.points, blocks.unit
    model = fit_level_function(points, may_bend=not reading.textured)
    usual = quantile(model.variance(points.levels), 0.5)
    if _is_negligible(blocks, reading, usual):
        return NoiseMeasurement(NoiseModel())

    stripes *= (stripes > _FAINTEST_STRIPES * usual) & (not reading.textured)
    typical = float(blocks.levels[blocks.usable].mean())
    rows, columns = stripes / (max(model.variance(typical), usual / 4) + stripes.sum())
    added = stripes.sum()
    model = NoiseModel(
        gain=model.gain * unit,
        offset=model.offset * unit,
        read_noise=np.sqrt(model.read_noise**2 + added * (not model.curve)) * unit,
        curve=tuple((at * unit, (variance + added) * unit**2) for at, variance in model.curve),
        typical_level=typical * unit,
        # Stored models stay short, and the white trace in every correlation covers the rounding.
        correlation=reading.shape.correlation.round(6).tolist(),
        row_share=rows,
        column_share=columns,
    )
    variances = (points.variances + added) * unit**2
    return NoiseMeasurement(
        model, points.levels * unit, variances, points.errors * variances, reading.plateau
    )


def _best_reading(blocks: Blocks, *, striped: bool) -> _Reading:
    """Read the differences between planes where they hold the noise in full, else the planes."""
    change = plane_differences(blocks)
    if change is None or blocks.count(change.blocks.usable) < _FEWEST_BLOCKS:
        return _read(blocks, striped)
    between = _read(change.blocks, striped, still=change.still)
    if change.kept > 0.9 and (between.plateau or change.still):
        return between
    single = _read(blocks, striped)
    # Structure that moves has a spectrum of its own in a difference, easily taken for noise.
    if between.wide and not single.wide and not change.still:
        return single
    if change.kept > 0.9:
        return between
    # A plateau that partly cancels is a camera's fixed pattern, which is noise too.
    if change.independent is False or (single.plateau and change.kept > 0.5):
        return single
    return between if change.independent or (between.plateau and not single.plateau) else single


def _read(blocks: Blocks, striped: bool, *, still: bool = False) -> _Reading:
    """Take the noise for white or scan-line noise, unless only a wider correlation explains it."""
    used = blocks.usable & ~blocks.saturated
    if blocks.count(used) < max(0.3 * blocks.count(blocks.usable), _FEWEST_BLOCKS):
        used = blocks.usable
    ranking = rank_blocks(blocks, used)
    share = ranking.flat_share()
    measured, count = ranking.spectrum(share), share * ranking.count
    textured = unevenness(blocks, ranking, measured, max(share, 0.4)) > _UNEVEN
    shape = plateau_shape(measured, count, may_correlate=not textured)
    points = measure_variances(blocks, ranking, shape, share)

    purity = shape.purity[_MIDDLE].mean()
    # Rounding to integers leaves a plateau of its own, far below noise that was blurred before.
    rounded = quantile(points.variances, 0.5) < blocks.step**2 / 8 and purity < 0.1
    explained = shape.fits and not rounded and not (still and purity < 0.6)
    if explained and not textured:
        return _Reading(shape, points, textured=False, plateau=shape.purity[-1] > 0.8)
    # One image cannot tell correlated noise from a texture above a white floor. Less is safer.
    is_in_doubt = not (still or rounded) and ends_level(measured)
    is_specimen = textured or is_in_doubt or is_white_at_heart(blocks, ranking)
    if not is_specimen and repetition(blocks, measured) < _PERIODIC:
        wide = free_shape(measured, count, striped=striped, exact=still)
        wide_points = measure_variances(blocks, ranking, wide, share)
        if still or not _is_spots(wide, wide_points):
            return _Reading(wide, wide_points, textured=False, plateau=False)
    share = untextured_share(blocks, ranking, points.levels, points.variances)
    return _Reading(
        shape, replace(points, variances=points.variances * share), textured=True, plateau=False
    )


def _is_spots(shape: NoiseShape, points: LevelVariances) -> bool:
    """Whether this would be rare photons, each several pixels wide: beads on black, more likely."""
    if min(shape.correlation[0, 1], shape.correlation[1, 0]) < 0.75:
        return False
    return bool(
        quantile(points.variances, 0.5) < fit_level_function(points, may_bend=False).gain ** 2
    )


def _is_negligible(blocks: Blocks, reading: _Reading, usual: float) -> bool:
    """Whether all that was measured is rounding, or the last trace of smooth shapes."""
    levels, variances = reading.points.levels, reading.points.variances
    floor = (_RESOLUTION * np.abs(levels).max(initial=1)) ** 2
    if not reading.plateau and reading.shape.purity[_MIDDLE].mean() < 0.1:
        contrast = np.square(blocks.coefficients).mean() + blocks.levels[blocks.usable].var()
        floor = max(floor, _TRACE**2 * contrast)
    # A few photons a block are as quiet as rounding, but then the whole image is dark.
    integers = (variances < blocks.step**2 / 9).mean() > 0.9 and np.ptp(levels) > 2 * blocks.step
    return bool(usual < floor or integers)


def _rough_sigma(crops: Sequence[Floats]) -> float:
    """A robust σ from the finest differences that the crops have room for."""
    details, largest = [np.empty(0)], 0.0
    for crop in crops:
        values = np.where(np.isfinite(crop), crop, np.nan).astype(np.float64)
        largest = max(largest, np.nanmax(np.abs(values), initial=0))
        axes = [axis for axis in (1, 2) if crop.shape[axis] > 2]
        # Second differences cancel more structure, but leave a tiny image too few values.
        order = 1 if len(axes) == 2 and min(crop.shape[1:]) < SIDE else 2
        for axis in axes:
            values = np.diff(values, order, axis) / np.sqrt(4 * order - 2)
        if axes:
            details.append(np.abs(values[np.isfinite(values)]))
    pooled = np.concatenate(details)
    sigma = float(np.median(pooled) / ndtri(0.75)) if pooled.size else 0.0
    return sigma if sigma > _RESOLUTION * largest else 0.0
