"""The way from raw values to a method and back, for channels that are denoised together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.light import CELL, restore_light
from napari_patchwise.methods.base import Estimate, Method, State
from napari_patchwise.methods.common.local_blocks import LocalBlocks
from napari_patchwise.methods.common.tile import bands
from napari_patchwise.noise.field import Position
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.preprocess import Place, Preprocessor


@dataclass(frozen=True)
class ChannelFit:
    """All that was learned about one channel, or about the samples of an RGB image."""

    channels: tuple[int, ...]
    preprocessor: Preprocessor
    method: Method
    """With its automatic settings resolved, unless there is no noise to remove."""
    state: State
    strength: float = 1

    @property
    def noise(self) -> tuple[NoiseModel, ...]:
        """The noise as the method last saw it: HDMI may have chosen its own level."""
        scale = self.method.noise_scale(self.state) if self.has_noise else 1
        models = (own if scale == 1 else own.scaled(scale) for own in self.preprocessor.noise)
        pairs = zip(models, self.preprocessor.corrections, strict=True)
        return tuple(model.shifted(own.origin) for model, own in pairs)

    @property
    def dtype(self) -> type[np.floating]:
        """Of the result."""
        return np.float64 if self.preprocessor.origins else np.float32

    @property
    def has_noise(self) -> bool:
        return bool(self.preprocessor.noisy_samples)

    def local_blocks(self, image: Box, axes: str) -> LocalBlocks | None:
        samples = len(self.preprocessor.noisy_samples)
        return self.method.local_blocks(image, samples, axes) if samples else None

    @cached_property
    def halo(self) -> Shape:
        """The method's, over the tile's axes."""
        return self.method.halo(self.state) if self.has_noise else ()

    def needed(self, box: Box, image: Box, axes: str) -> Box:
        """The raw values that the result in `box` depends on."""
        if not self.has_noise:
            return box
        if blocks := self.local_blocks(image, axes):
            box = blocks.covering(box)
        box = self.computed_for(box)
        by_method = box.grown(blocks.margin if blocks else self.halo)
        return self.preprocessor.needed(box, by_method).within(image)

    def computed_for(self, box: Box) -> Box:
        """What the method must estimate, so that the light in `box` can be restored."""
        if self.method.keeps_light:
            return box
        planes = (0,) * (len(box.start) - 2)
        before = (*planes, *(CELL + start % CELL for start in box.start[-2:]))
        return box.grown(before, (*planes, *(CELL + -stop % CELL for stop in box.stop[-2:])))

    def denoise(self, raw: NDArray[Any], place: Place, box: Box, team: Team) -> Estimate:
        """Denoise `box` in image units, from the raw values that it needs."""
        if not self.has_noise:
            maps = {own.name: own.without_noise(box.shape) for own in self.method.maps}
            return Estimate(raw[:, *box.slices(place.box)].astype(self.dtype), maps)
        copies = self.preprocessor.copies
        differing = [
            (a, b) for a, b in copies if not np.array_equal(raw[a], raw[b], equal_nan=True)
        ]
        share = 1 / (1 + len(differing))
        estimate = self._denoise(raw, place, box, team.part(share))
        for copy, source in copies:
            result = estimate
            if (copy, source) in differing:  # it takes its source's place in a run of its own
                swapped = raw.copy()
                swapped[source] = raw[copy]
                result = self._denoise(swapped, place, box, team.part(share))
            estimate.values[copy] = result.values[source]
        return estimate

    def _denoise(self, raw: NDArray[Any], place: Place, box: Box, team: Team) -> Estimate:
        preprocessor, method = self.preprocessor, self.method
        tile, kept = preprocessor.forward(raw, place, team.part(0), vst=method.needs_vst)
        wide = self.computed_for(box).within(place.image)
        estimate = method.apply(tile, wide, self.state, team)
        source = None if method.keeps_light else tile.over(wide)
        del tile
        raw, kept = raw[:, *box.slices(place.box)], kept[:, *wide.slices(place.box)]
        noisy, out = preprocessor.noisy_samples, np.empty(raw.shape, self.dtype)
        spreads = [own for own in method.maps if own.kind == "sigma"]
        units, noises = np.zeros((2, *raw.shape) if spreads else (2, 0), np.float32)
        planes, lines = list(np.ndindex(box.shape[:-2])), self._variance_lines
        flat, whole = (
            Box.of((len(planes), *own.shape[-2:]), (0, *own.start[-2:])) for own in (box, wide)
        )
        assert place.planes is not None
        numbers = place.planes[box.slices(place.box)[:-2]]

        def restore(band: Box) -> None:
            held = self.computed_for(band).within(whole)
            inner = band.slices(held)[1:]
            for plane in planes[band.start[0] : band.stop[0]]:
                at, around = (*plane, *band.slices(flat)[1:]), (*plane, *held.slices(whole)[1:])
                corner = Position(int(numbers[plane]), *band.start[1:])
                out[:, *at] = raw[:, *at]
                for sample, index in enumerate(noisy):
                    values, vst = estimate.values[sample][around], preprocessor.stabilisers[sample]
                    marks = np.ascontiguousarray(kept[sample][around])
                    if method.needs_vst:
                        values = vst.inverse(values, method.noise_left)
                    if source is not None:
                        given = source[sample][around]
                        given = (
                            vst.inverse(given, noise_left=1) if method.needs_vst else given.copy()
                        )
                        values = np.ascontiguousarray(values)
                        restore_light(
                            given, marks, lines[sample], held.start[1], held.start[2], values
                        )
                    values, changes = values[inner], ~marks[inner]
                    result, scale = preprocessor.corrections[index].to_image_units(values, corner)
                    if spreads and self.strength != 1:
                        noises[index][at] = vst.model.variance(values) * scale**2
                    if spreads:
                        units[index][at] = vst.step(values) * scale if method.needs_vst else scale
                    if self.strength != 1:
                        result = blended(out[index][at], result, self.strength)
                    np.copyto(out[index][at], result, where=changes)

        list(team.part(0).map(restore, bands(flat, 2 * CELL)))
        inside: Any = (..., *box.slices(wide))
        maps = {name: own[inside] for name, own in estimate.maps.items()}
        for own in (own for own in method.maps if own.has_samples):
            values, maps[own.name] = maps[own.name], own.without_noise(raw.shape)
            maps[own.name][noisy] = values
        for own in spreads:
            unit, left = (
                each if own.has_samples else each[noisy].mean(axis=0) for each in (units, noises)
            )
            spread = self.strength * maps[own.name] * unit
            maps[own.name] = np.sqrt(spread**2 + own.is_total * (1 - self.strength) ** 2 * left)
        return Estimate(out, maps)

    @cached_property
    def _variance_lines(self) -> list[Doubles]:
        return [vst.model.variance_line() for vst in self.preprocessor.stabilisers]


def blended(source: Any, denoised: Any, strength: float) -> Any:
    """The input plus `strength` times the change. Pixels that did not change stay exact."""
    with np.errstate(invalid="ignore"):  # infinity minus itself
        return np.where(
            source == denoised, denoised, denoised + (1 - strength) * (source - denoised)
        )
