"""HDMI's settings, and its work on a tile."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels import usual_calls
from napari_patchwise.kernels.mixture import scatter_noise
from napari_patchwise.kernels.patches import cover, pieces_of, window_of
from napari_patchwise.methods.base import Estimate, Method, Sample, Scene, State, expert
from napari_patchwise.methods.common.grid import Grid
from napari_patchwise.methods.common.tile import Tile, TileNoise, add_blocks
from napari_patchwise.methods.hdmi.em import learn
from napari_patchwise.methods.hdmi.labels import label_pixels
from napari_patchwise.methods.hdmi.mixture import Mixture
from napari_patchwise.methods.hdmi.patches import Patches
from napari_patchwise.methods.hdmi.scoring import LIKELY_GROUPS, Scorer
from napari_patchwise.methods.maps import Map

HOUDARD_BOUVEYRON_DELON = (
    "A. Houdard, C. Bouveyron and J. Delon, High-Dimensional Mixture Models for Unsupervised "
    "Image Denoising (HDMI), SIAM Journal on Imaging Sciences 11, 2018, doi:10.1137/17M1135694"
)
MOST_PATCH_VALUES = 1024
# Whitening must not trust a direction in which the estimated noise all but vanishes.
_LEAST_NOISE_VARIANCE = 0.02


class HDMI(Method):
    """Learn groups of patches from the image itself, and denoise each patch within its group.

    Each group is Gaussian in a subspace whose dimension follows from the noise level. The cost
    grows with the number of groups, their dimensions and the size of a patch.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> bool(pw.denoise(noisy, pw.HDMI(patch_size=6, groups=4)).image.std() < 5)
    True
    """

    title: ClassVar[str] = "HDMI"
    command: ClassVar[str] = "hdmi"
    citation: ClassVar[str] = HOUDARD_BOUVEYRON_DELON
    possible_maps: ClassVar[tuple[Map, ...]] = (
        Map("cluster", "labels", "uint8", "clusters"),
        Map("dimension", "counts", "uint16", "dimensions"),
    )
    fit_share: ClassVar[float] = 0.75

    patch_size: int | None = Field(None, ge=2, le=24)
    """Width of a patch, in pixels. Larger suits stronger noise."""
    groups: int = Field(40, ge=1, le=255)
    """The most groups in the mixture, K. More fit varied images better, and take longer."""
    select_sigma: bool = Field(False, title="Choose σ by BIC")
    """Rescale the noise level to the one whose model has the best BIC."""
    training_patches: int | None = expert(80_000, {"none": "all"}, ge=100, le=10**8)
    """The most patches in an EM iteration. None learns from all, in every iteration."""
    iterations: int | None = expert(None, ge=1, le=500)
    """EM iterations. On a sample, all but the last two use a quarter of it."""
    patch_depth: int | None = expert(None, ge=1, le=15)
    """Planes in a 3D patch. Automatic follows the voxel spacing."""
    stride: int | None = expert(None, ge=1, le=12)
    """Step along Y and X between the patches that are denoised. Larger is quicker, and from 3 on
    also skips planes."""

    def kernels(self, axes: str) -> set[Any]:
        return usual_calls.MIXTURE

    def resolve(self, scene: Scene) -> Self:
        depth = min(self.patch_depth or scene.planes(self.patch_size or 6, 4), scene.shape[0])
        width = self.patch_size or (10, 8, 7, 6)[min(depth, 4) - 1] - 2 * (scene.samples > 1)
        if (values := scene.samples * depth * width**2) > MOST_PATCH_VALUES:
            raise ValueError(
                f"A patch of {values} values is over HDMI's limit of {MOST_PATCH_VALUES}. "
                "Lower patch_size or patch_depth."
            )
        # Every other patch costs 0.04 dB, and a quarter of the time.
        is_thorough = width < 6 or (self.training_patches is None and depth <= 2)
        stride = min(self.stride or (1 if is_thorough else 2), width)
        iterations = 8 if self.select_sigma else 24 if self.training_patches is None else 3
        chosen = self._with_defaults(iterations=iterations)
        return chosen.model_copy(
            update={"patch_size": width, "patch_depth": depth, "stride": stride}
        )

    def sample_pixels(self, samples: int) -> int | None:
        return self.training_patches and min(max(2**20, 4 * self.training_patches), 2**27)

    def fit(self, sample: Sample, team: Team) -> State:
        # Counted from a typical level, most patches keep all of float32's digits.
        levels = [np.median(crop.values[..., ::4, ::4], axis=(1, 2, 3)) for crop in sample.crops]
        offsets = np.median(levels, axis=0)
        patches = Patches.of(sample, self.grid.patch, offsets)
        most = min(len(patches), self.training_patches or len(patches))
        # A covariance needs more patches than it has directions.
        groups = max(1, min(self.groups, most // (2 * patches.pieces.values)))
        assert self.iterations
        sizes = [most] * self.iterations
        if self.training_patches is not None:
            early = min(most, max(most // 4, 4 * groups * patches.pieces.values))
            sizes = [*[early] * self.iterations, max(most // 2, early), most][-self.iterations :]
        whitening = _whitening(sample.crops[0].noise, len(offsets), self.grid.patch)
        learned = learn(patches, groups, whitening, sizes, self.select_sigma, self._likely, team)
        history = {"likelihoods": learned.likelihoods, "bic": learned.bic}
        # Overlapping patches share each parameter, and their shifts about double its effect.
        pixels = max(sum(int(usable.sum()) for usable in sample.usable), 1)
        overfit = min(2 * learned.mixture.parameters / patches.pieces.values / pixels, 0.5)
        return (
            learned.mixture.state() | history | {"offsets": offsets, "overfit": np.array(overfit)}
        )

    def overfit(self, state: State) -> float:
        return float(state["overfit"])

    def noise_scale(self, state: State) -> float:
        return float(state["sigma"])

    def label_features(self, name: str, state: State) -> dict[str, dict[int, Any]]:
        mixture = Mixture.of(state)
        labels = mixture.dimensions if name == "dimension" else np.arange(len(mixture.shares)) + 1
        shares = enumerate(np.bincount(labels, mixture.shares))
        features: dict[str, dict[int, Any]] = {
            "size": {label: f"{share:.1%} of patches" for label, share in shares}
        }
        if name == "cluster":
            features["dimension"] = dict(enumerate(mixture.dimensions.tolist(), 1))
        return features

    def check(self, state: State, samples: int) -> None:
        Mixture.of(state).check(samples * math.prod(self.grid.patch))
        if state["offsets"].shape != (samples,):
            raise ValueError("its offsets do not match its channels")

    def halo(self, state: State) -> Shape:
        grid = self.grid
        return tuple(width + step - 2 for width, step in zip(grid.patch, grid.stride, strict=True))

    def apply(self, tile: Tile, box: Box, state: State, team: Team) -> Estimate:
        grid, scorer = self.grid, Scorer(Mixture.of(state), self._likely)
        wide = box.grown([step - 1 for step in grid.stride]).within(tile.image)
        values, best = self._denoise(tile, wide, state, scorer, team.part(0.7))
        groups = label_pixels(tile, box, grid, best, scorer, state["offsets"], team.part(0.3))
        dimensions = scorer.mixture.dimensions.astype(np.uint16)[groups]
        maps: dict[str, NDArray[Any]] = {"cluster": groups + 1, "dimension": dimensions}
        return Estimate(values[:, *box.slices(wide)], maps)

    def denoised(self, tile: Tile, box: Box, state: State, team: Team) -> Floats:
        """`apply` without the maps."""
        return self._denoise(tile, box, state, Scorer(Mixture.of(state), self._likely), team)[0]

    def _denoise(
        self, tile: Tile, box: Box, state: State, scorer: Scorer, team: Team
    ) -> tuple[Floats, tuple[Box, NDArray[np.uint8]]]:
        """Also returns the patches that overlap `box`, and the likeliest group of each."""
        grid, mixture = self.grid, scorer.mixture
        blocks = grid.blocks(box, tile.image, side=64 * grid.stride[1])
        numbers = blocks[0].hull(blocks[-1])
        spread = np.float32(tile.noise.area * mixture.sigma**2)
        best, errors = np.empty(numbers.shape, np.uint8), np.resize(mixture.errors, 256)

        def denoise(block: Box) -> tuple[Box, Floats]:
            reached, patches = Patches.on(tile, grid, block, state["offsets"])
            # A pixel is estimated best by the patches that surround it.
            shape = patches.block.shape
            pieces = pieces_of((shape[0], *grid.patch), shape, tapered=True)
            shapes, levels = patches.gather()
            scored = scorer.score(shapes, levels)
            responsibilities = scored.responsibilities
            noise = scorer.expected_noise(shapes, levels, scored.groups, responsibilities)
            # The distance rounds badly on very bright patches, but is never under the noise's.
            distances = scorer.norms(shapes, levels) + scored.best_costs
            shares = _explained(
                np.maximum(distances, np.vecdot(noise, noise) / spread), pieces.values
            )
            if patches.sigmas is not None:
                shares *= patches.sigmas
            weights = np.reciprocal(1 + sum(errors[scored.groups] * responsibilities))
            sums = np.zeros((shape[0] + 1, *reached.shape), np.float32)
            scatter_noise(noise, shares, weights, patches.starts, pieces, sums, sums[-1].ravel())
            cover(sums[-1], window_of(grid.patch, tapered=True))
            best[block.slices(numbers)] = scored.best.reshape(block.shape)
            return reached, sums

        sums = add_blocks(denoise, blocks, box, team)
        noise = sums[:-1] / sums[-1]
        return np.subtract(tile.over(box), noise, out=noise), (numbers, best)

    @property
    def _likely(self) -> int:
        """How many groups a patch is scored under."""
        return LIKELY_GROUPS * (2 if self.training_patches is None else 1)

    @property
    def grid(self) -> Grid:
        depth, width, stride = self._resolved("patch_depth", "patch_size", "stride")
        return Grid((depth, width, width), (max(min(stride - 1, depth // 2), 1), stride, stride))


def _explained(distances: Floats, values: int) -> Floats:
    """How much of a patch's expected noise to remove.

    A patch much further from its group than noise would put it holds something that the mixture
    has not seen, and that the subspace would project away.
    """
    plausible = np.float32(values + 4 * math.sqrt(2 * values))
    return np.square(plausible / np.maximum(distances, plausible))


def _whitening(noise: TileNoise, samples: int, patch: Shape) -> Doubles:
    if noise.is_white:
        return np.eye(samples * math.prod(patch))
    pixels = np.argwhere(np.ones(patch))
    variances, vectors = np.linalg.eigh(noise.correlation(pixels[:, None] - pixels))
    one_sample = vectors / np.sqrt(np.maximum(variances, _LEAST_NOISE_VARIANCE)) @ vectors.T
    return np.kron(np.eye(samples), one_sample).astype(np.float64)
