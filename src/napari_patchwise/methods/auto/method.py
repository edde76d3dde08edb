"""Auto's settings, and its work on a tile."""

from typing import ClassVar, Self

import numpy as np
from pydantic import field_validator

from napari_patchwise.box import Box, Shape
from napari_patchwise.methods.auto import scales
from napari_patchwise.methods.auto.colours import mixed, principal_colours, rotated
from napari_patchwise.methods.auto.passes import Pass, halo_of, refine
from napari_patchwise.methods.auto.schedules import Effort, passes_for
from napari_patchwise.methods.auto.spots import SPOT_HALO, keep_spots
from napari_patchwise.methods.base import Estimate, Method, Sample, Scene, State, expert, odd
from napari_patchwise.methods.hdmi.method import HOUDARD_BOUVEYRON_DELON
from napari_patchwise.methods.nlmeans import LE_PENNEC_SALMON
from napari_patchwise.methods.tile import Tile
from napari_patchwise.team import Team

_HERBRETEAU_KERVRANN = (
    "S. Herbreteau and C. Kervrann, Linear Combinations of Patches are Unreasonably Effective "
    "for Single-Image Denoising, IEEE Transactions on Image Processing 33, 2024"
)
_SMALLEST_COARSE_SIDE = 24


class Auto(Method):
    """Denoise with no tuning: the best quality for its time.

    Groups of similar patches are combined with the weights of least estimated risk, in several
    passes and at several scales. Each pass is the pilot of the next.
    """

    title: ClassVar[str] = "Auto"
    command: ClassVar[str] = "auto"
    citation: ClassVar[str] = (
        f"{LE_PENNEC_SALMON}; {_HERBRETEAU_KERVRANN}; {HOUDARD_BOUVEYRON_DELON}"
    )

    effort: Effort = "balanced"
    """How much time to spend. Balanced takes about 5 times as long as fast; best adds HDMI."""
    scales: int | None = expert(None, ge=1, le=4)
    """Image sizes to work at, each half the one before. More reach slower noise."""
    patch_depth: int | None = expert(None, ge=1, le=8)
    """Planes in a 3D patch. Automatic follows the voxel spacing."""
    search_depth: int | None = expert(None, {"step": 2}, ge=1, le=9)
    """Planes in a 3D search window. Odd. Automatic follows the voxel spacing."""

    _odd = field_validator("search_depth")(odd)

    def resolve(self, scene: Scene) -> Self:
        depth = min(self.patch_depth or scene.planes(6, 4), scene.shape[0])
        reach = self.search_depth // 2 if self.search_depth else scene.planes(6, 3)
        halvings = int(np.log2(max(min(scene.shape[1:]) / _SMALLEST_COARSE_SIDE, 1)))
        return self.model_copy(
            update={
                "scales": self.scales or 1 + min(halvings, 2),
                "patch_depth": depth,
                "search_depth": 2 * min(reach, scene.shape[0] - depth) + 1,
            }
        )

    def sample_pixels(self, samples: int) -> int:
        return 2**17 if samples > 1 else 0

    def fit(self, sample: Sample, team: Team) -> State:
        return {"colours": principal_colours(sample.crops)} if sample.crops else {}

    def halo(self, state: State) -> Shape:
        return tuple(np.add(self._halo(scale=0), SPOT_HALO).tolist())

    def apply(self, tile: Tile, box: Box, state: State, team: Team) -> Estimate:
        wide, colours = box.grown(SPOT_HALO).within(tile.image), state.get("colours")
        components = tile if colours is None else rotated(tile, colours)
        values = self._denoise(components, wide, 0, team.part(0.97)).values
        estimate = tile.holding(values if colours is None else mixed(values, colours.T), wide)
        return Estimate(keep_spots(tile, estimate, box, team.part(0.03)))

    def _denoise(self, noisy: Tile, box: Box, scale: int, team: Team) -> Tile:
        if scale + 1 == self.scales:
            return refine(noisy, box, self._passes(scale), team)
        wide = box.grown(scales.in_plane(scales.MERGE_HALO)).within(noisy.image)
        fine = refine(noisy, wide, self._passes(scale), team.part(0.75))
        wanted, image = scales.coarse_box(box, noisy.image), scales.halved_box(noisy.image)
        halved = scales.halve(
            noisy, wanted.grown(self._halo(scale + 1)).within(image), team.part(0.02)
        )
        coarse = self._denoise(halved, wanted, scale + 1, team.part(0.2))
        return scales.merge(fine, coarse, box, team.part(0.03))

    def _halo(self, scale: int) -> Shape:
        own = halo_of(self._passes(scale))
        if scale + 1 == self.scales:
            return own
        merged = np.add(own, scales.in_plane(scales.MERGE_HALO))
        return tuple(np.maximum(merged, scales.fine_halo(self._halo(scale + 1))).tolist())

    def _passes(self, scale: int) -> tuple[Pass, ...]:
        depth, planes = self._resolved("patch_depth", "search_depth")
        return passes_for(self.effort, scale > 0, depth, planes // 2)
