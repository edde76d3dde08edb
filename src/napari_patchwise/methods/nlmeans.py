"""NL-Means as exponential-weights aggregation of patches."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels import usual_calls
from napari_patchwise.kernels.nlmeans import SPARE_COLUMNS, weigh_pairs
from napari_patchwise.methods.base import Estimate, Method, Scene, State, expert, odd
from napari_patchwise.methods.common.tile import FAR, Tile, TileNoise, add_blocks

LE_PENNEC_SALMON = (
    "J. Salmon and E. Le Pennec, An Aggregator Point of View on NL-Means, SPIE Wavelets XIII, "
    "2009, doi:10.1117/12.826881"
)
_BUADES_COLL_MOREL = (
    "A. Buades, B. Coll and J.-M. Morel, A Non-Local Algorithm for Image Denoising, CVPR, 2005, "
    "doi:10.1109/CVPR.2005.38"
)

_BLOCK = (1, 32, 512)
# Differences of pixels in one call of the kernel, which cannot be cancelled: about 50 ms of work.
_DIFFERENCES_AT_ONCE = 2**28
_HIGHEST_POWER = 60.0
# In a window of 21, this cap gains Set12 and FMD 0.1 dB, and a stride of 3 costs them 0.05.
_WIDEST_FALLOFF, _WIDEST_DENSE_SEARCH = 4.5, 17
# A patch that resembles no other keeps its own values, also with a central weight of zero.
_LEAST_CENTRAL_WEIGHT = 2.0**-40


class NLMeans(Method):
    """Average each patch with the similar patches around it.

    A neighbour at squared distance d weighs exp(−d / γσ²). The cost grows with the area of the
    search window, and only slowly with the patch size.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> bool(pw.denoise(noisy, pw.NLMeans(patch_size=7, search_size=21)).image.std() < 5)
    True
    """

    title: ClassVar[str] = "NL-Means"
    command: ClassVar[str] = "nlmeans"
    citation: ClassVar[str] = f"{_BUADES_COLL_MOREL}; {LE_PENNEC_SALMON}"

    patch_size: int | None = Field(None, ge=1, le=31)
    """Width of the patches that are compared, in pixels. Larger suits stronger noise."""
    search_size: int | None = Field(None, ge=3, le=101, json_schema_extra={"step": 2})
    """Width of the window searched for similar patches, in pixels. Odd."""
    temperature: float | None = Field(None, gt=0, le=1e7, title="Temperature γ")
    """γ in the weight exp(−d / γσ²). Higher is smoother."""
    central_weight: Literal["risk", "one", "largest", "zero"] = expert("risk")
    """The weight of a patch in its own average: from its estimated risk, 1, that of its nearest
    neighbour, or 0."""
    cap_weights: bool = expert(True)
    """Let no neighbour outweigh the patch itself, since its true risk cannot be lower."""
    falloff: float | None = expert(None, ge=0, le=100)
    """Standard deviation, in pixels, of a Gaussian prior that favours near patches. 0 for none."""
    reprojection: Literal["patch", "centre"] = expert("patch")
    """Whether a pair of patches informs all their pixels, or only the central ones."""
    stride: int | None = expert(None, ge=1, le=16)
    """Step along Y between the patches whose neighbours are weighed. Larger is quicker."""
    patch_depth: int | None = expert(None, ge=1, le=15)
    """Planes in a 3D patch. Automatic follows the voxel spacing."""
    search_depth: int | None = expert(None, {"step": 2}, ge=1, le=31)
    """Planes in a 3D search window. Odd. Automatic follows the voxel spacing."""
    falloff_depth: float | None = expert(None, ge=0, le=100)
    """The same prior across planes. Automatic follows the voxel spacing."""

    _odd = field_validator("search_size", "search_depth")(odd)

    def kernels(self, axes: str) -> set[Any]:
        return usual_calls.TILES

    def resolve(self, scene: Scene) -> Self:
        volume = scene.shape[0] > 1
        # Stronger noise takes more pixels to tell patches apart, and more patches to average.
        is_given = self.patch_size and self.search_size
        strength = 0 if is_given else int(np.searchsorted([1.3, 1.9], scene.best_blur()))
        patch = self.patch_size or (5, 7, 9)[strength] - 2 * (volume and strength > 0)
        search = (9 if volume else 11) + 2 * (strength > 1) + 4 * (scene.noise.area > 1.5)
        search = self.search_size or search
        depth = min(self.patch_depth or scene.planes(patch, 3), scene.shape[0])
        reach = min(round(search // 2 / scene.plane_step), 2) or 1
        reach = min(self.search_depth // 2 if self.search_depth else reach, scene.shape[0] - 1)
        values = scene.samples * depth * patch**2
        # Noise alone spreads a distance by the root of the number of values in it.
        temperature = round(2.7 * math.sqrt(values * scene.noise.area), 2)
        falloff = round(min(0.27 * search, _WIDEST_FALLOFF), 2)
        falloff = falloff if self.falloff is None else self.falloff
        stride = self.stride or (patch // 2 if search > _WIDEST_DENSE_SEARCH else 1)
        # Only then does a patch's weight reach the rows around it.
        is_shared = self.reprojection == "patch" and self.central_weight != "largest" and patch > 1
        return self._with_defaults(
            temperature=temperature,
            falloff=falloff,
            falloff_depth=round(min(falloff / scene.plane_step, 100), 2),
        ).model_copy(
            update={
                "patch_size": patch,
                "search_size": search,
                "stride": min(stride, (patch + 1) // 2) if is_shared else 1,
                "patch_depth": depth,
                "search_depth": 2 * reach + 1,
            }
        )

    def halo(self, state: State) -> Shape:
        return tuple(
            reach + width - 1 for reach, width in zip(self._reach, self._patch, strict=True)
        )

    def apply(self, tile: Tile, box: Box, state: State, team: Team) -> Estimate:
        spread = self._spread
        centres = box.grown([r + w // 2 for r, w in zip(self._reach, spread, strict=True)])
        centres = centres.within(tile.image)
        by_largest = self.central_weight == "largest"
        largest, lock = np.zeros(centres.shape if by_largest else 0, np.float32), threading.Lock()

        def weigh(block: Box) -> tuple[Box, Floats]:
            reached, sums, nearest = self._weigh(tile, block, True, lambda: team.advance(0))
            if by_largest:
                shared = reached.within(centres)
                with lock:
                    part = largest[shared.slices(centres)]
                    np.maximum(part, nearest[shared.slices(reached)], out=part)
            return reached, sums

        sums = add_blocks(weigh, centres.split_evenly(_BLOCK), box, team)
        if by_largest:
            sums[-1] += _box_sums(largest, spread)[box.slices(centres)]
        pulls, weights = sums[:-1], sums[-1]
        weights += _LEAST_CENTRAL_WEIGHT
        pulls /= weights
        return Estimate(np.add(tile.over(box), pulls, out=pulls))

    def local_kernel(self, tile: Tile, pixel: Shape, state: State) -> tuple[Box, Floats]:
        point = Box.of((1, 1, 1), pixel)
        reached, _, weights = self._weigh(tile, point, False, lambda: None)
        central = weights[point.slices(reached)]
        if self.central_weight != "largest":
            central[...] = self.central_weight != "zero"
        central += _LEAST_CENTRAL_WEIGHT
        window = point.grown(self._reach).within(tile.image)
        return window, weights[window.slices(reached)] / weights.sum()

    def _weigh(
        self, tile: Tile, centres: Box, one_sided: bool, check_cancel: Callable[[], None]
    ) -> tuple[Box, Floats, Floats]:
        """Pair the patches around one plane of `centres` with their neighbours.

        Returns the box that they reach and, over it, the kernel's sums and largest weights.
        """
        (depth, width, _), (spread_depth, spread_width, _) = self._patch, self._spread
        before, after = [(w - 1) // 2 for w in self._patch], [w // 2 for w in self._patch]
        searched = (0 if one_sided else self._reach[0], *self._reach[1:])
        reached = centres.grown(before, after).grown(searched, self._reach)
        reached = reached.grown((0, 0, 0), (0, 0, SPARE_COLUMNS + -reached.shape[2] % 8))
        values = tile.cut(reached, tile.image.grown(before, after), FAR)
        volume, plane, row, _ = (stride // values.itemsize for stride in values.strides)
        sums = np.zeros((len(values) + 1, *reached.shape), np.float32)
        wanted = self.central_weight == "largest" or not one_sided
        largest = np.zeros(reached.shape if wanted else (0, 0, 0), np.float32)
        offsets, lines = _pairs(self, len(values), tile.noise, one_sided)
        planes = np.arange(depth) * plane
        middle = before[0] - (spread_depth - 1) // 2
        stride = (one_sided and self.stride) or 1
        at_once = max(
            _DIFFERENCES_AT_ONCE // (len(values) * (depth + width) * math.prod(_BLOCK)), 1
        )
        for first in range(0, len(offsets), at_once):
            if first:
                check_cancel()
            weigh_pairs(
                values,
                searched[0] * plane + searched[1] * row + searched[2],
                centres.shape[1:],
                (-centres.start[1] % stride, stride),
                tuple(
                    sample + z for sample in range(0, values.size, volume) for z in planes.tolist()
                ),
                (0,) * width,
                planes[middle : middle + spread_depth],
                (0,) * spread_width,
                offsets[first : first + at_once] @ (plane, row, 1),
                lines[first : first + at_once],
                sums,
                largest,
            )
        # The kernel files a patch under its first pixel.
        return reached, sums, np.roll(largest, before, (0, 1, 2)) if wanted else largest

    @property
    def _spread(self) -> Shape:
        return self._patch if self.reprojection == "patch" else (1, 1, 1)

    @property
    def _patch(self) -> Shape:
        return tuple(self._resolved("patch_depth", "patch_size", "patch_size"))

    @property
    def _reach(self) -> Shape:
        return tuple(n // 2 for n in self._resolved("search_depth", "search_size", "search_size"))


@lru_cache(maxsize=16)
def _pairs(
    method: NLMeans, samples: int, noise: TileNoise, one_sided: bool
) -> tuple[NDArray[np.int64], Floats]:
    """The offsets of the window, and for each how a distance becomes the log₂ of a weight."""
    assert method.temperature
    reach = np.array(method._reach)
    offsets = np.argwhere(np.ones(2 * reach + 1)) - reach
    middle = len(offsets) // 2
    offsets = offsets[middle + 1 :] if one_sided else np.delete(offsets, middle, axis=0)
    slope = -math.log2(math.e) / method.temperature
    # Taking a neighbour for the patch risks d − 2p(1 − ρ)σ² more than keeping the patch does.
    from_noise = 2 * samples * math.prod(method._patch) * (1 - noise.correlation(offsets))
    intercepts = -slope * from_noise * (method.central_weight != "one")
    ceilings = np.full(len(offsets), 0.0 if method.cap_weights else _HIGHEST_POWER)
    widths = [width or np.inf for width in (method.falloff_depth, method.falloff, method.falloff)]
    prior = -math.log2(math.e) / 2 * ((offsets / widths) ** 2).sum(axis=1)
    lines = np.c_[np.full(len(offsets), slope), intercepts + prior, ceilings + prior]
    if one_sided and method.central_weight in ("risk", "one"):
        # A patch paired with itself counts twice, so it enters with a weight of a half.
        offsets, lines = np.r_[offsets, [(0, 0, 0)]], np.r_[lines, [(0, -1, 0)]]
    return offsets, lines.astype(np.float32, order="C")


def _box_sums(values: Floats, widths: Shape) -> Floats:
    """For each pixel, the sum of `values` at the centres of the patches that cover it."""
    for axis, width in enumerate(widths):
        margins = [(width // 2, (width - 1) // 2) if i == axis else (0, 0) for i in range(3)]
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, margins), width, axis)
        values = windows.sum(axis=-1)
    return values
