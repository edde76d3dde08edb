"""The way from raw values to a method and back, for channels that are denoised together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.jit import Floats
from napari_patchwise.methods.base import Estimate, Method, State
from napari_patchwise.methods.tile import bands
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.conditioner import Conditioner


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

    def denoise(self, raw: NDArray[Any], held: Box, image: Box, box: Box, team: Team) -> Estimate:
        """Denoise `box` in image units, from the raw values of `held`: the box and its halo."""
        conditioner, inner = self.conditioner, (slice(None), *box.slices(held))
        if not conditioner.noisy_samples:
            # One flat group, and no Monte Carlo error.
            types = self.method.map_types().items()
            maps = {name: np.full(box.shape, name == "cluster", kind) for name, kind in types}
            return Estimate(raw[inner].astype(np.float32), maps)
        own = [
            (copy, source)
            for copy, source in conditioner.copies
            if not np.array_equal(raw[copy], raw[source], equal_nan=True)
        ]
        share = 1 / (1 + len(own))
        estimate = self._denoise(raw, held, image, box, team.part(share))
        for copy, source in conditioner.copies:
            result = estimate
            if (copy, source) in own:  # it takes its source's place in a run of its own
                swapped = raw.copy()
                swapped[source] = raw[copy]
                result = self._denoise(swapped, held, image, box, team.part(share))
            estimate.values[copy] = result.values[source]
        return estimate

    def _denoise(self, raw: NDArray[Any], held: Box, image: Box, box: Box, team: Team) -> Estimate:
        conditioner, method = self.conditioner, self.method
        tile, kept = conditioner.forward(raw, held, image, team.part(0), even=not method.is_linear)
        estimate = method.apply(tile, box, self.state, team)
        out = np.empty((len(raw), *box.shape), np.float32)
        stabilisers, noise_left = conditioner.stabilisers, method.noise_left

        def restore(band: Box) -> None:
            source, target = band.slices(held), band.slices(box)
            out[:, *target] = raw[:, *source]
            for sample, index in enumerate(conditioner.noisy_samples):
                values = estimate.values[sample][target]
                if not method.is_linear:
                    values = stabilisers[sample].inverse(values, noise_left)
                np.copyto(out[index][target], values, where=~kept[sample][source])

        list(team.part(0).map(restore, bands(box)))
        maps = {
            name: values * self._noise_sigma(out) if values.dtype.kind == "f" else values
            for name, values in estimate.maps.items()
        }
        return Estimate(out, maps)

    def _noise_sigma(self, levels: Floats) -> Floats:
        """The size in image units of one unit of noise, at each pixel."""
        noise, samples = self.conditioner.noise, self.conditioner.noisy_samples
        finite = np.nan_to_num(levels, posinf=0, neginf=0)
        variances = [noise[index].variance(finite[index]) for index in samples]
        return np.sqrt(np.mean(variances, axis=0)).astype(np.float32)
