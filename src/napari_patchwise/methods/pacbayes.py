"""PAC-Bayesian aggregation of patches, with a prior that favours few of them."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field, field_validator

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels import usual_calls
from napari_patchwise.kernels.langevin import CHAINS, NORMALS, sample_weights, spread_estimates
from napari_patchwise.kernels.patches import cover, pieces_of, window_of
from napari_patchwise.methods.base import Estimate, Method, Sample, Scene, State, expert, odd
from napari_patchwise.methods.common.block_matching import BlockMatching, candidate_correlations
from napari_patchwise.methods.common.grid import Grid
from napari_patchwise.methods.common.resampling import MEAN_REACH, local_mean
from napari_patchwise.methods.common.tile import Tile, add_blocks
from napari_patchwise.methods.maps import Map
from napari_patchwise.methods.nlmeans import LE_PENNEC_SALMON

_MOST_CANDIDATES = 64
# Multiplications in one call of the kernel, which cannot be cancelled: about 50 ms of work.
_PRODUCTS_AT_ONCE = 2**29
_ERROR_REACH = 2
_MEAN_HALO = (0, MEAN_REACH, MEAN_REACH)
_WIDE_SHARE = 0.1
_NARROW, _WIDE = 0.5, 2.5
"""The widths of the mixture's components, in units of `prior_width`."""


class PACBayes(Method):
    """Combine similar patches with the weights that their estimated risk makes likeliest.

    The weights are a posterior mean, found by Monte Carlo. Unlike those of NL-Means they may be
    negative, and they depend little on the temperature.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> bool(pw.denoise(noisy, pw.PACBayes(prior="student")).image.std() < 5)
    True
    """

    title: ClassVar[str] = "PAC-Bayes"
    command: ClassVar[str] = "pacbayes"
    citation: ClassVar[str] = LE_PENNEC_SALMON
    possible_maps: ClassVar[tuple[Map, ...]] = (
        Map("error", "sigma", "float32", "Monte Carlo error"),
    )

    prior: Literal["student", "gaussian-mixture"] = "student"
    """The prior that keeps most weights near zero."""
    patch_size: int | None = Field(None, ge=3, le=24)
    """Width of a patch, in pixels. Larger suits stronger noise."""
    search_size: int | None = Field(None, ge=7, le=51, json_schema_extra={"step": 2})
    """Width of the round window in which candidates are preselected, in pixels. Odd."""
    error_map: bool = Field(False, title="Monte Carlo error")
    """Also return the standard error that Monte Carlo leaves in each pixel."""
    temperature: float | None = expert(None, ge=0.05, le=1000, title="Temperature γ")
    """γ in the posterior exp(−risk / γσ²). The oracle inequality needs 4 or more."""
    prior_width: float = expert(0.2, ge=0.005, le=2, title="Prior width τ")
    """The scale of the weights under the prior. Smaller stays nearer to the group's mean."""
    candidates: int = expert(16, {"step": 8}, ge=8, le=_MOST_CANDIDATES, multiple_of=8)
    """The nearest patches that are combined, the patch itself among them."""
    steps: int = expert(24, ge=4, le=10_000)
    """Langevin steps of each of two chains. The first quarter is discarded."""
    stride: int | None = expert(None, ge=1, le=24)
    """Step between the patches that gather a group. Larger is quicker."""
    patch_depth: int | None = expert(None, ge=1, le=15)
    """Planes in a 3D patch. Automatic follows the voxel spacing."""
    search_depth: int | None = expert(None, {"step": 2}, ge=1, le=15)
    """Planes in a 3D search window. Odd. Automatic follows the voxel spacing."""

    _odd = field_validator("search_size", "search_depth")(odd)

    @property
    def maps(self) -> tuple[Map, ...]:
        return self.possible_maps if self.error_map else ()

    def kernels(self, axes: str) -> set[Any]:
        return usual_calls.LANGEVIN

    def resolve(self, scene: Scene) -> Self:
        depth = min(self.patch_depth or scene.planes(6, 3), scene.shape[0])
        width = self.patch_size or (12 if depth == scene.samples == 1 else 6)
        search = self.search_size or (25 if scene.shape[0] == 1 else 9)
        reach = self.search_depth // 2 if self.search_depth else scene.planes(search / 2, 2)
        chosen = self.model_copy(
            update={
                "patch_size": width,
                "patch_depth": depth,
                "search_size": search,
                "search_depth": 2 * min(reach, scene.shape[0] - depth) + 1,
                "stride": min(self.stride or max(1, width // 2), width),
                "temperature": self.temperature or round(4 * scene.noise.area, 2),
            }
        )
        _ = chosen._matching  # refuses a window of the wrong size
        return chosen

    def fit(self, sample: Sample, team: Team) -> State:
        return {"seed": np.array(sample.seed)}

    def check(self, state: State, samples: int) -> None:
        int(state["seed"])

    def halo(self, state: State) -> Shape:
        return tuple(np.add(self._matching.halo, _MEAN_HALO).tolist())

    def apply(self, tile: Tile, box: Box, state: State, team: Team) -> Estimate:
        matching, samples = self._matching, len(tile.values)
        grid, wide = matching.grid, box.grown(_MEAN_HALO).within(tile.image)

        def estimate(block: Box) -> tuple[Box, Floats]:
            values, _, starts, means = self._sample(
                tile, block, int(state["seed"]), team.part(0).advance
            )
            sums = np.zeros((samples * (1 + self.error_map) + 1, *values.shape[1:]), np.float32)
            pieces = pieces_of((samples, *grid.patch), values.shape)
            spread_estimates(
                values, starts, pieces, means, sums, sums[samples:-1], sums[-1].ravel()
            )
            cover(sums[-1], window_of(grid.patch))
            return matching.reached(block), sums

        sums = add_blocks(estimate, matching.blocks(wide, tile.image), wide, team)
        means = tile.holding(sums[:-1] / sums[-1], wide)
        values = tile.over(box) + means.over(box)[:samples]
        if tile.noise.variance_at is not None:
            # Patches with few photons are nearest to most others, and darken their groups.
            values -= local_mean(means, box)[:samples]
        if not np.isfinite(values).all():
            raise FloatingPointError("The Monte Carlo chains diverged. Check the noise level.")
        if not self.error_map:
            return Estimate(values)
        # The chains give one draw of the error at each pixel; its neighbours give its spread.
        draws = means.cut(box.grown((0, _ERROR_REACH, _ERROR_REACH)))[samples:]
        side = 2 * _ERROR_REACH + 1
        windows = sliding_window_view(np.mean(draws**2, axis=0), (side, side), axis=(1, 2))
        return Estimate(values, {"error": np.sqrt(windows.mean(axis=(-2, -1)))})

    def local_kernel(self, tile: Tile, pixel: Shape, state: State) -> tuple[Box, Floats]:
        matching = self._matching
        nearest = matching.grid.around(Box.of((1, 1, 1), pixel), tile.image)
        block = Box.of((1, 1, 1), [int(numbers[0]) for numbers in nearest])
        _, members, _, means = self._sample(tile, block, int(state["seed"]), lambda: None)
        window = Box.of((1, 1, 1), pixel).grown(matching.search_radius)
        weights = np.zeros(window.shape, np.float32)
        weights[*(matching.candidates[members[0]] + matching.search_radius).T] = means[
            0, :, :: self.candidates
        ].mean(1)
        shown = window.within(tile.image)
        return shown, weights[shown.slices(window)]

    def _sample(
        self, tile: Tile, block: Box, seed: int, check_cancel: Callable[[], None]
    ) -> tuple[Floats, NDArray[np.int32], NDArray[np.int64], Floats]:
        """A block's values, and for each of its groups the members, their starts and weights."""
        assert self.temperature
        matching, samples = self._matching, len(tile.values)
        grid, reached = matching.grid, matching.reached(block)
        values, members = tile.cut(reached), matching.match(tile, block)
        references, offsets, _ = matching.layout(block)
        starts = references[:, None] + offsets[members]
        variances = tile.noise.variances(values, references, grid.patch)
        pieces = pieces_of((samples, *grid.patch), values.shape)
        prior, step = langevin_prior(self.prior, self.prior_width)
        # A group's random numbers follow from its place in the image, not in the tile.
        # In 2D the plane axis is a batch of independent frames, so leave it out of the seed.
        places = np.argwhere(np.ones(block.shape)) + block.start
        means = np.empty((*starts.shape, CHAINS * self.candidates), np.float32)
        keys = places @ (2**42 * (matching.halo[0] > 0), 2**21, 1)
        at_once = max(_PRODUCTS_AT_ONCE // (self.steps * self.candidates**3), 1)
        for first in range(0, len(starts), at_once):
            if first:
                check_cancel()
            some = slice(first, first + at_once)
            sample_weights(
                values,
                starts[some],
                members[some],
                pieces,
                variances[some],
                *candidate_correlations(matching, tile.noise),
                self.temperature,
                prior,
                step,
                self.steps,
                keys[some],
                normals_for(seed),
                means[some],
            )
        return values, members, starts, means

    @property
    def _matching(self) -> BlockMatching:
        depth, width, planes, search, stride = self._resolved(
            "patch_depth", "patch_size", "search_depth", "search_size", "stride"
        )
        grid = Grid((depth, width, width), (max(1, depth - 1), stride, stride))
        return BlockMatching.of(grid, (planes // 2, search // 2, search // 2), self.candidates)


def langevin_prior(prior: str, width: float) -> tuple[Floats, float]:
    """The kernel's constants for a prior, and a step that its steepest pull allows."""
    if prior == "student":
        return np.array([width**2], np.float32), width**2 / 6
    narrow, wide = _NARROW * width, _WIDE * width
    odds = math.log2((1 - _WIDE_SHARE) / narrow / (_WIDE_SHARE / wide))
    return np.array([narrow**-2, wide**-2, odds], np.float32), narrow**2 * 2 / 3


@lru_cache(maxsize=8)
def normals_for(seed: int) -> Floats:
    """A table of normal numbers. Each step reads a stretch of it, from a random place."""
    normals = np.random.default_rng(seed).standard_normal(NORMALS, np.float32)
    normals -= normals.mean()  # or every chain would drift the same way
    return np.r_[normals, normals[: _MOST_CANDIDATES**2 * CHAINS]]
