"""Auto's settings, and its work on a tile."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import field_validator

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels import usual_calls
from napari_patchwise.methods.auto import scales
from napari_patchwise.methods.auto.error import ERROR_REACH, expected_variance
from napari_patchwise.methods.auto.passes import Pass, halo_of, refine
from napari_patchwise.methods.auto.pca import colour_pca, mixed, rotated
from napari_patchwise.methods.auto.schedules import (
    VOLUME_DEPTH,
    VOLUME_PLANES,
    Effort,
    Schedule,
    passes_of,
    schedule_for,
)
from napari_patchwise.methods.auto.spots import keep_spots, spot_halo
from napari_patchwise.methods.auto.stacks.blocks import stack_blocks
from napari_patchwise.methods.auto.stacks.images import Spatial
from napari_patchwise.methods.auto.stacks.movie import denoise_movie
from napari_patchwise.methods.auto.stacks.spectra import denoise_spectra
from napari_patchwise.methods.auto.weighting import share_of_second
from napari_patchwise.methods.base import Estimate, Method, Sample, Scene, State, expert, odd
from napari_patchwise.methods.common.local_blocks import LocalBlocks
from napari_patchwise.methods.common.tile import Tile, bands, join_blocks
from napari_patchwise.methods.hdmi.method import HDMI, HOUDARD_BOUVEYRON_DELON
from napari_patchwise.methods.maps import Map
from napari_patchwise.methods.nlmeans import LE_PENNEC_SALMON

_HERBRETEAU_KERVRANN = (
    "S. Herbreteau and C. Kervrann, Linear Combinations of Patches are Unreasonably Effective "
    "for Single-Image Denoising, IEEE Transactions on Image Processing 33, 2024, "
    "doi:10.1109/TIP.2024.3436651"
)
_SMALLEST_COARSE_SIDE = 24
# A larger tile keeps all workers busy at one scale, and would hold too much at two.
_MOST_PIXELS_SIDE_BY_SIDE = 2**21
_WINDOW_FRAMES = 640
_MIXTURE = "mixture."


class Auto(Method):
    """Denoise with no tuning: the best quality for its time.

    Groups of similar patches are combined with the weights of least estimated risk, in several
    passes and at several scales. Each pass is the pilot of the next.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> bool(pw.denoise(noisy, pw.Auto(effort="fast")).image.std() < 5)
    True
    """

    title: ClassVar[str] = "Auto"
    command: ClassVar[str] = "auto"
    citation: ClassVar[str] = (
        f"{LE_PENNEC_SALMON}; {_HERBRETEAU_KERVRANN}; {HOUDARD_BOUVEYRON_DELON}"
    )

    spans: ClassVar[tuple[str, ...]] = ("YX", "ZYX", "TYX", "TZYX", "CYX", "CZYX")
    uses_time: ClassVar[bool] = True
    possible_maps: ClassVar[tuple[Map, ...]] = (
        Map("error", "sigma", "float32", has_samples=True, is_total=True),
    )

    effort: Effort = "balanced"
    """How much time to spend. On a plane, each step up takes several times as long."""
    error_map: bool = False
    """Also give each pixel's expected RMS error, bias included."""
    scales: int | None = expert(None, ge=1, le=4)
    """Image sizes to work at, each half the one before. More reach slower noise."""
    patch_depth: int | None = expert(None, ge=1, le=8)
    """Planes in a 3D patch. Automatic follows the voxel spacing."""
    search_depth: int | None = expert(None, {"step": 2}, ge=1, le=9)
    """Planes in a 3D search window. Odd. Automatic follows the voxel spacing."""
    frames: int | None = expert(None, ge=64, le=4096)
    """The most frames of a movie that are learned from at once. More need more memory."""

    _odd = field_validator("search_depth")(odd)

    @property
    def needs_vst(self) -> bool:
        return self.frames is None

    @property
    def maps(self) -> tuple[Map, ...]:
        return self.possible_maps * self.error_map

    def kernels(self, axes: str) -> set[Any]:
        kernels = usual_calls.RIDGE | (usual_calls.TIME_COURSES if "T" in axes else set())
        has_mixture = schedule_for(self.effort, 1 + ("Z" in axes), 0).mixture
        return kernels | usual_calls.MIXTURE if has_mixture else kernels

    def resolve(self, scene: Scene) -> Self:
        """`frames` stays None unless this is a movie, or has joined channels."""
        is_timed = scene.axes.startswith("T")
        is_stack = (is_timed and scene.shape[0] > 1) or (scene.joins_channels and scene.samples > 1)
        if is_timed:
            scene = replace(scene, shape=(1, *scene.shape[1:])[-3:])
        frames = (self.frames or _WINDOW_FRAMES) if is_stack or len(scene.axes) > 3 else None
        deeper = self.effort == "best"
        depth = min(self.patch_depth or scene.planes(6, VOLUME_DEPTH + 2 * deeper), scene.shape[0])
        reach = (
            self.search_depth // 2 if self.search_depth else scene.planes(6, VOLUME_PLANES + deeper)
        )
        reach = min(reach, scene.shape[0] - depth)
        most = 3 if scene.shape[0] == 1 else 2  # a volume has more to average at each scale
        halvings = int(np.log2(max(min(scene.shape[1:]) / _SMALLEST_COARSE_SIDE, 1)))
        scales = self.scales or min(1 + halvings, most)
        return self.model_copy(
            update={
                "scales": scales,
                "patch_depth": depth,
                "search_depth": 2 * reach + 1,
                "frames": frames,
            }
        )

    def sample_pixels(self, samples: int) -> int | None:
        if self.frames:
            return 0
        if self._schedule.mixture:
            return self._schedule.mixture.sample_pixels(samples)
        return 2**17 if samples > 1 else 0

    def fit(self, sample: Sample, team: Team) -> State:
        state: State = {}
        if self.frames:
            return state
        if sample.crops and len(sample.crops[0].values) > 1:
            state["colours"] = colour_pca(sample.crops)
        if mixture := self._mixture(state):
            model = mixture.fit(sample, team.part(0.6))
            state |= {_MIXTURE + name: values for name, values in model.items()}

            def estimate_both(tile: Tile, team: Team) -> list[Floats]:
                return self._estimates(tile, tile.box, state, team)

            overfit, pixels = mixture.overfit(model), self._schedule.weighing_pixels
            share = share_of_second(estimate_both, sample, overfit, pixels, team.part(0.4))
            state["share"] = np.array(share)
        return state

    def overfit(self, state: State) -> float:
        mixture = None if self.frames else self._mixture(state)
        return float(state["share"]) * mixture.overfit(_of_mixture(state)) if mixture else 0

    def check(self, state: State, samples: int) -> None:
        if self.frames:
            return
        if samples > 1 and state["colours"].shape != (samples, samples):
            raise ValueError("its colours do not match its channels")
        if mixture := self._mixture(state):
            mixture.check(_of_mixture(state), samples)
            float(state["share"])

    def local_blocks(self, image: Box, samples: int, axes: str) -> LocalBlocks | None:
        return stack_blocks(image, samples, axes, self.frames) if self.frames else None

    def halo(self, state: State) -> Shape:
        halos = self._halo(scale=0), spot_halo(self.patch_depth != 1), self._error_halo
        return tuple(np.sum(halos, axis=0).tolist())

    def apply(self, tile: Tile, box: Box, state: State, team: Team) -> Estimate:
        if self.frames:
            return self._apply_to_stack(tile, box, team)
        is_volume, judged = self.patch_depth != 1, box.grown(self._error_halo).within(tile.image)
        wide = judged.grown(spot_halo(is_volume)).within(tile.image)
        values, *others = self._estimates(tile, wide, state, team.part(0.97))
        for other in others:
            values += np.float32(state["share"]) * (other - values)
        values = keep_spots(tile, tile.holding(values, wide), judged, is_volume, team.part(0.03))
        if not self.error_map:
            return Estimate(values)
        estimate = tile.holding(values, judged)

        def error(block: Box) -> Floats:
            near = block.grown(self._error_halo).within(judged)
            variance = expected_variance(estimate.over(near), tile.noise, is_volume)
            return np.sqrt(variance[:, *block.slices(near)])

        errors = join_blocks(error, bands(box, ERROR_REACH), box, team.part(0))
        return Estimate(estimate.over(box), {"error": errors})

    def _apply_to_stack(self, tile: Tile, box: Box, team: Team) -> Estimate:
        alone = self.model_copy(update={"frames": None, "error_map": False})
        spatial, stabilisers = (
            Spatial(alone, self.effort, self.patch_depth or 1),
            tile.noise.stabilisers,
        )
        is_movie = tile.axes.startswith("T")
        raw = tile.values[:, :, None] if is_movie and "Z" not in tile.axes else tile.values
        errors = np.zeros(raw.shape, np.float32) if self.error_map else None
        values = (denoise_movie if is_movie else denoise_spectra)(
            raw, stabilisers, spatial, errors, team
        )

        def in_box(array: Floats) -> Floats:
            return array.reshape(tile.values.shape)[:, *box.slices(tile.box)]

        return Estimate(
            in_box(values), {} if errors is None else {"error": np.sqrt(in_box(errors))}
        )

    @property
    def _error_halo(self) -> Shape:
        return 0, *[ERROR_REACH * self.error_map] * 2

    def _estimates(self, tile: Tile, box: Box, state: State, team: Team) -> list[Floats]:
        """The estimate by patch groups, then HDMI's if this effort has one."""
        colours, other = state.get("colours"), None
        if mixture := self._mixture(state):
            learned = _of_mixture(state)
            wide = box.grown(scales.MERGE_HALO).grown(halo_of(self._passes(0)[1:]))
            wide = wide.within(tile.image).within(tile.box)
            other = tile.holding(mixture.denoised(tile, wide, learned, team.part(0.4)), wide)
            team = team.part(0.6)
        if colours is None:
            return [estimate.values for estimate in self._denoise(tile, box, 0, team, other)]
        other = other and rotated(other, colours)
        estimates = self._denoise(rotated(tile, colours), box, 0, team, other)
        return [mixed(components.values, colours.T) for components in estimates]

    def _denoise(
        self, noisy: Tile, box: Box, scale: int, team: Team, other: Tile | None = None
    ) -> list[Tile]:
        """Estimates by patch groups, and by `other`, each completed from the coarser scales.

        HDMI needs those too: it flattens a faint step, which would shift the means of regions.
        """
        others = [other] if other else []
        if scale + 1 == self.scales:
            fine = refine(noisy, box, self._passes(scale), team, other)
            return [fine, *(each.holding(each.over(box), box) for each in others)]
        wide = box.grown(scales.MERGE_HALO).within(noisy.image)
        wanted, image = scales.coarse_box(box, noisy.image), scales.halved_box(noisy.image)

        def at_half_the_size() -> Tile:
            held = wanted.grown(self._halo(scale + 1)).within(image)
            halved = scales.halve(noisy, held, team.part(0.02))
            return self._denoise(halved, wanted, scale + 1, team.part(0.2))[0]

        def at_full_size() -> Tile:
            return refine(noisy, wide, self._passes(scale), team.part(0.75), other)

        if math.prod(wide.shape) > _MOST_PIXELS_SIDE_BY_SIDE:
            coarse, fine = at_half_the_size(), at_full_size()
        else:
            fine, coarse = team.both(at_full_size, at_half_the_size)
        gate, team = self._schedule.detail_threshold, team.part(0.03)
        return [scales.merge(each, coarse, box, gate, team) for each in (fine, *others)]

    def _halo(self, scale: int) -> Shape:
        own = halo_of(self._passes(scale))
        if scale + 1 == self.scales:
            return own
        merged = np.add(own, scales.MERGE_HALO)
        return tuple(np.maximum(merged, scales.fine_halo(self._halo(scale + 1))).tolist())

    def _passes(self, scale: int) -> tuple[Pass, ...]:
        depth, planes = self._resolved("patch_depth", "search_depth")
        schedule = self._schedule
        return passes_of(schedule.coarse if scale else schedule.fine, depth, planes // 2)

    @property
    def _schedule(self) -> Schedule:
        return schedule_for(self.effort, self.patch_depth or 1, (self.search_depth or 1) // 2)

    def _mixture(self, state: State) -> HDMI | None:
        """HDMI, with patches no larger than the first pass's halo. A fit has their width."""
        if not (mixture := self._schedule.mixture):
            return None
        sizes = {"patch_depth": self.patch_depth or 1}
        if "means" in (learned := _of_mixture(state)):
            area = learned["means"].shape[1] // len(learned["offsets"]) // sizes["patch_depth"]
            sizes["patch_size"] = math.isqrt(area)
        return mixture.model_copy(update=sizes)


def _of_mixture(state: State) -> State:
    return {name.removeprefix(_MIXTURE): values for name, values in state.items()}
