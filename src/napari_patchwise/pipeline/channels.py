"""The way from raw values to a method and back, for channels that are denoised together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.box import Box, Shape
from napari_patchwise.kernels.guards import (
    GAP_REACH,
    LINE,
    RIM,
    fill_gaps,
    hide_outliers,
    mark_flat,
    mark_lines,
)
from napari_patchwise.kernels.jit import Floats
from napari_patchwise.methods.base import Estimate, Method, State
from napari_patchwise.methods.tile import WHITE, Tile, TileNoise
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.stabilise import Stabiliser
from napari_patchwise.team import Team

_FLAT_SIDE = 5
_FLAT_SIDES_IF_SPARSE = (24, 96)
# Past this many σ, float32 has no digits left for noise.
_MOST_SIGMAS = 2.0**24
_SUMMARY_PIXELS = 2**16


@dataclass(frozen=True)
class Conditioner:
    """Gives raw values noise of unit variance, and sets aside the pixels that must not change.

    Those are NaN and infinity, lone hot or dead pixels, and exactly constant regions such as
    padding and saturation.
    """

    noise: tuple[NoiseModel, ...]
    """One model for each colour sample."""
    levels: tuple[float, ...]
    """A typical value of each sample, which stands in for wide gaps."""
    flat_side: int
    """The side of the smallest constant square that noise does not explain."""

    @classmethod
    def of(cls, noise: Sequence[NoiseModel], crops: Sequence[Sequence[Floats]]) -> "Conditioner":
        """`crops` has some (planes, Y, X) arrays for each colour sample."""
        rows = [_some_rows(sample) for sample in crops]
        finite = [values[np.isfinite(values)] for values in rows]
        levels = tuple(float(np.median(values)) if values.size else 0.0 for values in finite)
        return cls(tuple(noise), levels, max(map(_flat_side, rows)))

    @cached_property
    def noisy_samples(self) -> list[int]:
        """The samples that methods see."""
        return [index for index, model in enumerate(self.noise) if not model.is_noiseless]

    @cached_property
    def stabilisers(self) -> list[Stabiliser]:
        return [Stabiliser(self.noise[index]) for index in self.noisy_samples]

    @cached_property
    def tile_noise(self) -> TileNoise:
        models = [stabiliser.model for stabiliser in self.stabilisers]

        @lru_cache
        def autocorrelation(radius: int) -> NDArray[np.floating]:
            return np.mean([model.autocorrelation(radius) for model in models], axis=0)

        def variance_at(levels: Floats) -> NDArray[np.floating]:
            pairs = zip(self.stabilisers, levels, strict=True)
            return sum(stabiliser.remaining_variance(row) for stabiliser, row in pairs) / len(
                levels
            )

        is_white = all(model.is_white for model in models)
        is_constant = not any(model.gain or model.curve for model in models)
        if is_white and is_constant:
            return WHITE  # one object, so that the methods' tables for it stay cached
        return TileNoise(
            None if is_white else autocorrelation, None if is_constant else variance_at
        )

    def halo(self, of_method: Shape) -> Shape:
        """Widen a method's halo by the pixels that the guards look at."""
        widths = (max(n + GAP_REACH + 1, self.flat_side + RIM, LINE) for n in of_method[1:])
        return (of_method[0], *widths)

    def contrast(self, crops: Sequence[Sequence[Floats]]) -> float:
        """The standard deviation of the signal, in units of the noise's."""
        variances = []
        for index, stabiliser in zip(self.noisy_samples, self.stabilisers, strict=True):
            values = _stabilised(stabiliser, _some_rows(crops[index]))
            values = values[~np.isnan(values)]
            variances.append(values.var(dtype=np.float64) if values.size else 0)
        return float(np.sqrt(max(np.mean(variances) - 1, 1e-4)))

    def forward(self, raw: Floats, box: Box, image: Box) -> tuple[Tile, NDArray[np.bool_]]:
        """Return the tile for (samples, Z, Y, X) values, and the pixels of it to put back."""
        values = np.empty((len(self.noisy_samples), *box.shape), np.float32)
        kept = np.empty(values.shape, np.bool_)
        for sample, index in enumerate(self.noisy_samples):
            for z, plane in enumerate(raw[index]):
                plane = np.require(plane, requirements="CW")  # one type, so one compilation
                unit = _stabilised(self.stabilisers[sample], plane)
                marks = np.isnan(unit, out=kept[sample, z])
                if marks.any():
                    level = _stabilised(self.stabilisers[sample], np.array([self.levels[index]]))
                    unit = fill_gaps(unit, float(np.nan_to_num(level[0])))
                mark_flat(plane, self.flat_side, marks)
                if self.flat_side == _FLAT_SIDE:
                    mark_lines(plane, marks)
                hide_outliers(unit, values[sample, z], marks)
        return Tile(values, box, image, self.tile_noise), kept

    def __getstate__(self) -> dict[str, Any]:
        return {"noise": self.noise, "levels": self.levels, "flat_side": self.flat_side}


@dataclass(frozen=True)
class ChannelFit:
    """All that was learned about one channel, or about the samples of an RGB image."""

    channels: tuple[int, ...]
    conditioner: Conditioner
    method: Method
    """With its automatic settings resolved, unless there is no noise to remove."""
    state: State

    @property
    def noise(self) -> tuple[NoiseModel, ...]:
        """The noise as the method last saw it: HDMI may have chosen its own level."""
        if "sigma" not in self.state:
            return self.conditioner.noise
        return tuple(model.scaled(float(self.state["sigma"])) for model in self.conditioner.noise)

    @cached_property
    def halo(self) -> Shape:
        if not self.conditioner.noisy_samples:
            return (0, 0, 0)
        return self.conditioner.halo(self.method.halo(self.state))

    def denoise(self, raw: Floats, held: Box, image: Box, box: Box, team: Team) -> Estimate:
        """Denoise `box` in image units, from the raw values of `held`: the box and its halo."""
        conditioner, inner = self.conditioner, (slice(None), *box.slices(held))
        out = raw[inner].copy()
        if not conditioner.noisy_samples:
            # One flat group, and no Monte Carlo error.
            types = self.method.map_types().items()
            return Estimate(out, {n: np.full(box.shape, n == "cluster", t) for n, t in types})
        tile, kept = conditioner.forward(raw, held, image)
        estimate = self.method.apply(tile, box, self.state, team)
        for index, stabiliser, values, marks in zip(
            conditioner.noisy_samples,
            conditioner.stabilisers,
            estimate.values,
            kept[inner],
            strict=True,
        ):
            np.copyto(out[index], stabiliser.inverse(values), where=~marks)
        maps = {
            name: values * self._noise_sigma(out) if values.dtype.kind == "f" else values
            for name, values in estimate.maps.items()
        }
        return Estimate(out, maps)

    def _noise_sigma(self, levels: Floats) -> Floats:
        """The size in image units of one unit of noise, at each pixel."""
        noise, samples = self.conditioner.noise, self.conditioner.noisy_samples
        variances = [noise[index].variance(levels[index]) for index in samples]
        return np.sqrt(np.mean(variances, axis=0)).astype(np.float32)


def _some_rows(crops: Sequence[Floats]) -> Floats:
    """Evenly spaced rows of the crops, end to end: enough for a median or a variance."""
    step = sum(crop.size for crop in crops) // _SUMMARY_PIXELS + 1
    return np.concatenate([crop.reshape(-1, crop.shape[-1])[::step].ravel() for crop in crops])


def _stabilised(stabiliser: Stabiliser, raw: Floats) -> Floats:
    """Values with unit noise, and NaN for those that are not finite or too large to have any."""
    with np.errstate(over="ignore"):
        unit = stabiliser.forward(raw)
    np.copyto(unit, np.nan, where=np.abs(unit) > _MOST_SIGMAS)
    return unit


def _flat_side(values: Floats) -> int:
    """Larger where equal neighbours are part of the noise, as when photons come one by one."""
    runs = np.diff(np.flatnonzero(values[1:] != values[:-1]))
    is_long = runs >= _FLAT_SIDE
    short = runs[is_long & (runs <= 2 * _FLAT_SIDE)]
    before_photons = runs[:-2][is_long[:-2] & (runs[1:-1] == 1) & is_long[2:]]
    if short.sum() <= 0.02 * values.size and len(before_photons) <= max(8, 0.05 * len(runs)):
        return _FLAT_SIDE
    # A square that would hold 20 photons is never empty by chance.
    pixels_a_photon = np.median(before_photons) / np.log(2) if len(before_photons) else 0
    return int(np.clip(np.sqrt(20 * pixels_a_photon), *_FLAT_SIDES_IF_SPARSE))
