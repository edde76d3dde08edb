"""Preprocessing: the VST, with stripes subtracted and the pixels that must not change hidden."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import zip_longest
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.defects import REACH, TRACK_SIGMAS, replace_sharp
from napari_patchwise.kernels.guards import (
    GAP_REACH,
    LINE,
    RIM,
    fill_gaps,
    hide_outliers,
    mark_flat,
    mark_gaps,
    mark_lines,
)
from napari_patchwise.kernels.stripes import STRIPE_REACH, subtract_offsets
from napari_patchwise.methods.common.tile import Tile, TileNoise, bands
from napari_patchwise.noise.field import Position
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.quantiles import quantile
from napari_patchwise.noise.stripes import split_stripes
from napari_patchwise.noise.vst import Stabiliser
from napari_patchwise.pipeline.correction import Correction

Marks = NDArray[np.bool_]

_FLAT_SIDE = 5
_FLAT_SIDES_IF_SPARSE = (24, 96)
_SUMMARY_PIXELS = 2**16
# How far outside its neighbours' range a noisy pixel lies. Chosen on simulated sCMOS frames.
_NOISY_PIXEL_SIGMAS = (2.0, 25.0)


class Place(NamedTuple):
    """Where the values of a tile lie in their image."""

    box: Box
    image: Box
    axes: str = "QYX"
    planes: NDArray[np.intp] | None = None
    """The number of each plane of `box`. None if the values are already corrected."""


@dataclass(frozen=True)
class Preprocessor:
    """Gives raw values noise of unit variance, and sets aside the pixels that must not change.

    Those are NaN and infinity, lone hot or dead pixels, and exactly constant regions such as
    padding and saturation.
    """

    noise: tuple[NoiseModel, ...]
    """One model for each colour sample, with levels counted from its origin."""
    levels: tuple[float, ...]
    """A typical value of each sample, which stands in for wide gaps."""
    flat_side: int
    """The side of the smallest constant square that noise does not explain."""
    copies: tuple[tuple[int, int], ...] = ()
    """Each sample that repeats an earlier one, as in grey saved as RGB, and that earlier one."""
    origins: tuple[float, ...] = ()
    """For each sample, if any needs it: an offset too large for float32."""
    has_noisy_pixels: bool = False
    """Whether some of the camera's pixels are far noisier than the model says."""
    removes_defects: bool = False
    cameras: Annotated[tuple[Any, ...], Field(exclude=True)] = ()
    """For each sample, if any has one: a `Camera`, given or learned. It is stored as arrays."""

    @classmethod
    def of(
        cls, noise: Sequence[NoiseModel], crops: Sequence[Sequence[Floats]], may_copy: bool = True
    ) -> "Preprocessor":
        """`crops` has some (planes, Y, X) arrays for each colour sample."""
        rows = [_some_rows(sample) for sample in crops]
        finite = [values[np.isfinite(values)] for values in rows]
        # A stand-in need not be exact, and sorting all the rows shows in a small run.
        levels = tuple(quantile(values[::7], 0.5) if values.size else 0.0 for values in finite)
        noisy = [index for index, model in enumerate(noise) if not model.is_noiseless]
        firsts = (
            next(i for i in noisy if i == n or (may_copy and _is_copy(rows[n], rows[i])))
            for n in noisy
        )
        copies = tuple(pair for pair in zip(noisy, firsts, strict=True) if pair[0] != pair[1])
        return cls(tuple(noise), levels, max(map(_flat_side, rows)), copies)

    @cached_property
    def noisy_samples(self) -> list[int]:
        """The samples that methods see."""
        return [
            index
            for index, model in enumerate(self.noise)
            if not model.is_noiseless and index not in dict(self.copies)
        ]

    @cached_property
    def stabilisers(self) -> list[Stabiliser]:
        """For the noise that is left in each of `noisy_samples` once its stripes are out."""
        return [Stabiliser(rest) for rest, _ in self._split_noise]

    @cached_property
    def tile_noise(self) -> TileNoise:
        return TileNoise.of(self.stabilisers)

    @cached_property
    def corrections(self) -> list[Correction]:
        """For every sample."""
        return [
            Correction(model, origin or 0, camera)
            for model, origin, camera in zip_longest(self.noise, self.origins, self.cameras)
        ]

    def needed(self, box: Box, by_method: Box) -> Box:
        """Widen what a method needs for `box` by the pixels that the guards look at."""
        marks, near = max(self.flat_side + RIM, LINE), GAP_REACH + 1
        if any(any(sigmas) for _, sigmas in self._split_noise):
            near += STRIPE_REACH + marks
        further = max(own.reach for own in self.corrections) + REACH * len(self._sweeps)
        marks, near = max(marks, near + further), near + further
        planes = (0,) * (len(box.start) - 2)
        return by_method.grown((*planes, near, near)).hull(box.grown((*planes, marks, marks)))

    def forward(
        self, raw: NDArray[Any], place: Place, team: Team | None = None, *, vst: bool = True
    ) -> tuple[Tile, Marks]:
        """The tile for raw values of shape (samples, *box.shape), and the pixels to put back.

        Without the `vst`, the tile stays in image units.
        """
        box, shape = place.box, (len(self.noisy_samples), *place.box.shape)
        values, kept = np.empty(shape, np.float32), np.empty(shape, np.bool_)
        planes = list(np.ndindex(box.shape[:-2]))
        flat = Box.of((len(planes), *box.shape[-2:]), (0, *box.start[-2:]))

        def prepare(band: Box) -> None:
            held = self.needed(band, band).within(flat)
            source, inner, target = (
                held.slices(flat)[1:],
                band.slices(held)[1:],
                band.slices(flat)[1:],
            )
            for plane in planes[band.start[0] : band.stop[0]]:
                number = None if place.planes is None else int(place.planes[plane])
                for sample, index in enumerate(self.noisy_samples):
                    own = raw[index][plane][source]
                    found, marks = self._plane(sample, own, number, held.start[1:], vst)
                    values[sample][plane][target] = found[inner]
                    kept[sample][plane][target] = marks[inner]

        parts = bands(flat, self.needed(flat, flat).stop[-1] - flat.stop[-1])
        list(team.map(prepare, parts) if team else map(prepare, parts))
        noise = self.tile_noise if vst else self._noise_in_image_units
        return Tile(values, box, place.image, noise, place.axes), kept

    @cached_property
    def _noise_in_image_units(self) -> TileNoise:
        return replace(self.tile_noise, stabilisers=tuple(self.stabilisers))

    def _plane(
        self, sample: int, raw: NDArray[Any], number: int | None, corner: Shape, vst: bool
    ) -> tuple[Floats, Marks]:
        stabiliser, (_, sigmas) = self.stabilisers[sample], self._split_noise[sample]
        correction = (
            Correction() if number is None else self.corrections[self.noisy_samples[sample]]
        )
        stored = correction.from_origin(raw)
        raw = correction.evened(stored, Position(number or 0, *corner))
        unit, kept = _stabilised(stabiliser, raw)
        gaps = kept.copy()
        mark_flat(stored, self.flat_side, kept)
        if self.flat_side == _FLAT_SIDE:
            mark_lines(stored, kept)
        if any(sigmas):
            raw = _without_stripes(raw, kept, corner, *sigmas)
            unit = np.where(gaps, unit, stabiliser.forward(raw))
        if gaps.any():
            level = np.full((1, 1), self.levels[self.noisy_samples[sample]], np.float32)
            unit = fill_gaps(unit, np.nan_to_num(_stabilised(stabiliser, level)[0]).item())
        values, cleaned = np.empty_like(unit), unit
        for sweep in self._sweeps:
            cleaned = replace_sharp(cleaned, *sweep)
        hide_outliers(cleaned, values, kept)
        if not vst:
            changed = gaps | (values != unit)
            replaced, values = stabiliser.inverse(values[changed]), raw.copy()
            values[changed] = replaced
        return values, kept

    @cached_property
    def _sweeps(self) -> list[tuple[float, float]]:
        """The arguments of each call of `replace_sharp`. A second finds the corners of a track."""
        least, most = _NOISY_PIXEL_SIGMAS if self.has_noisy_pixels else (np.inf, np.inf)
        if self.removes_defects:
            return [(min(least, float(TRACK_SIGMAS)), np.inf), (np.inf, np.inf)]
        return [(least, most)] * self.has_noisy_pixels

    @cached_property
    def _split_noise(self) -> list[tuple[NoiseModel, tuple[float, float]]]:
        return [split_stripes(self.noise[index]) for index in self.noisy_samples]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _without_stripes(
    raw: Floats, ignored: Marks, corner: Shape, of_rows: float, of_columns: float
) -> Floats:
    """Offsets of rows cancel in the steps between columns, so each is found in the raw plane."""
    (top, left), out = corner, raw.copy()
    if of_columns:
        turned = raw.T.copy()
        subtract_offsets(turned.copy(), ignored.T.copy(), left, top, of_columns, turned)
        out = turned.T.copy()
    if of_rows:
        subtract_offsets(raw, ignored, top, left, of_rows, out)
    return out


def _stabilised(stabiliser: Stabiliser, raw: Floats) -> tuple[Floats, Marks]:
    """A plane with unit noise, and its gaps, which hold NaN."""
    with np.errstate(over="ignore"):
        unit = stabiliser.forward(raw)
    return unit, mark_gaps(unit)


def _some_rows(crops: Sequence[Floats]) -> Floats:
    """Evenly spaced rows of the crops, end to end: enough for a median."""
    step = sum(crop.size for crop in crops) // _SUMMARY_PIXELS + 1
    return np.concatenate([crop.reshape(-1, crop.shape[-1])[::step].ravel() for crop in crops])


def _is_copy(values: Floats, other: Floats) -> bool:
    """Whether two samples agree but for a scale bar or a label. Shared zeros prove nothing."""
    varying = (values[1:] > values[:-1]) | (other[1:] > other[:-1])
    differing = ((values < other) | (values > other))[1:]
    return bool(np.count_nonzero(differing & varying) < 0.05 * np.count_nonzero(varying))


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
