"""Denoise images that Auto made itself, or frames one by one, from and to image units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.light import restore_light
from napari_patchwise.methods.auto.error import expected_variance
from napari_patchwise.methods.auto.schedules import Effort
from napari_patchwise.methods.base import Method, Sample
from napari_patchwise.methods.common.tile import Tile, TileNoise
from napari_patchwise.noise.vst import Stabiliser

_BATCH_PIXELS = 2**17
_MOST_CROPS = 4


@dataclass(frozen=True)
class Spatial:
    """Auto for single planes or volumes, resolved."""

    method: Method
    effort: Effort
    depth: int
    """The planes in its patches."""

    def denoise(self, images: Floats, stabilisers: Sequence[Stabiliser], team: Team) -> Floats:
        """Denoise each of (samples, n, Z, Y, X) `images` by itself."""
        if not images.size:
            return images
        method = self.method
        samples, count, depth, height, width = images.shape
        noise, out = TileNoise.of(stabilisers), np.empty(images.shape, np.float32)
        step = max(_BATCH_PIXELS // (height * width), 1) if depth == 1 else 1

        def tile_of(part: slice) -> Tile:
            unit = np.array(list(map(Stabiliser.forward, stabilisers, images[:, part])))
            return Tile.whole(
                unit.reshape(samples, -1, height, width), noise, "ZYX" if depth > 1 else "QYX"
            )

        crops = []
        if method.sample_pixels(samples):
            crops = [tile_of(slice(i, i + 1)) for i in range(0, count, -(-count // _MOST_CROPS))]
        usable = [np.ones(crop.box.shape, np.bool_) for crop in crops]
        state = method.fit(Sample(crops, usable, 0), team.part(method.fit_share))

        def denoise(part: slice, team: Team) -> None:
            tile = tile_of(part)
            values = method.apply(tile, tile.box, state, team).values
            kept = np.zeros((height, width), np.bool_)
            for own, raw, vst, estimate in zip(out, images, stabilisers, values, strict=True):
                own[part], line = (
                    vst.inverse(estimate).reshape(own[part].shape),
                    vst.model.variance_line(),
                )
                for index in np.ndindex(own[part].shape[:2]):
                    source = np.ascontiguousarray(raw[part][index], np.float32)
                    restore_light(source, kept, line, 0, 0, own[part][index])

        parts = [slice(first, first + step) for first in range(0, count, step)]
        team.part(1 - method.fit_share).divide(denoise, parts)
        return out

    def squared_error(self, denoised: Floats, vst: Stabiliser) -> Floats:
        """What to expect of one (Z, Y, X) image that `denoise` gave."""
        variance = expected_variance(
            vst.forward(denoised)[None], TileNoise.of([vst]), self.depth > 1
        )
        return (variance[0] * vst.step(denoised) ** 2).astype(np.float32)
