"""The way from raw values to a method and back, for channels that are denoised together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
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

    @property
    def noise(self) -> tuple[NoiseModel, ...]:
        """The noise as the method last saw it: HDMI may have chosen its own level."""
        scale = self.method.noise_scale(self.state) if self.has_noise else 1
        return tuple(own if scale == 1 else own.scaled(scale) for own in self.preprocessor.noise)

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
        by_method = box.grown(blocks.margin if blocks else self.halo)
        return self.preprocessor.needed(box, by_method).within(image)

    def denoise(self, raw: NDArray[Any], place: Place, box: Box, team: Team) -> Estimate:
        """Denoise `box` in image units, from the raw values that it needs."""
        if not self.has_noise:
            maps = {own.name: own.without_noise(box.shape) for own in self.method.maps}
            return Estimate(raw[:, *box.slices(place.box)].astype(np.float32), maps)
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
        estimate = method.apply(tile, box, self.state, team)
        del tile
        inner, noisy = box.slices(place.box), preprocessor.noisy_samples
        raw, kept = raw[:, *inner], kept[:, *inner]
        out = np.empty(raw.shape, np.float32)
        spreads = [own for own in method.maps if own.kind == "sigma"]
        units = np.zeros(raw.shape if spreads else 0, np.float32)
        planes, noise_left = list(np.ndindex(box.shape[:-2])), method.noise_left
        assert place.planes is not None
        numbers = place.planes[inner[:-2]]

        def restore(band: Box) -> None:
            for plane in planes[band.start[0] : band.stop[0]]:
                at = (*plane, *band.slices()[1:])
                corner = Position(int(numbers[plane]), *np.add(band.start[1:], box.start[-2:]))
                out[:, *at] = raw[:, *at]
                for sample, index in enumerate(noisy):
                    values, vst = estimate.values[sample][at], preprocessor.stabilisers[sample]
                    scale: Any = 1
                    if method.needs_vst:
                        values = vst.inverse(values, noise_left)
                    if spreads:
                        units[index][at] = vst.model.variance(values) if method.needs_vst else 1
                    if field := vst.model.field:
                        scale, offset = field.line(corner, values.shape)
                        values = values * scale + offset
                    if spreads:
                        units[index][at] *= scale**2
                    np.copyto(out[index][at], values, where=~kept[sample][at])

        list(team.part(0).map(restore, bands(Box.of((len(planes), *box.shape[-2:])))))
        maps = dict(estimate.maps)
        for own in (own for own in method.maps if own.has_samples):
            maps[own.name] = own.without_noise(raw.shape)
            maps[own.name][noisy] = estimate.maps[own.name]
        for own in spreads:
            variance = units if own.has_samples else units[noisy].mean(axis=0)
            maps[own.name] = maps[own.name] * np.sqrt(variance)
        return Estimate(out, maps)
