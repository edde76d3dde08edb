"""The two classic kernels that NL-Means is measured against."""

import math
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.methods.base import Estimate, Method, Scene, State, expert
from napari_patchwise.methods.common.tile import Tile, join_blocks
from napari_patchwise.methods.nlmeans import NLMeans


class _LocalFilter(Method):
    width: float | None = Field(None, gt=0, le=16)
    """Standard deviation of the kernel along Y and X, in pixels."""
    depth: float | None = expert(None, ge=0, le=5)
    """Standard deviation of a 3D kernel, in planes. Automatic follows the voxel spacing."""

    def _with_width(self, scene: Scene, on_a_plane: float) -> Self:
        volume = scene.shape[0] > 1
        # A volume has more pixels within the same distance.
        width = self.width or round(on_a_plane * (0.6 if volume else 1), 2)
        depth = round(min(width / scene.plane_step, 5), 3) if self.depth is None else self.depth
        return self.model_copy(update={"width": width, "depth": depth * volume})

    @property
    def _widths(self) -> list[float]:
        return self._resolved("depth", "width", "width")


class Gaussian(_LocalFilter):
    """Blur with a Gaussian kernel: the baseline that every denoiser must beat.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> bool(pw.denoise(noisy, pw.Gaussian(width=1.5)).image.std() < 5)
    True
    """

    title: ClassVar[str] = "Gaussian"
    command: ClassVar[str] = "gaussian"
    citation: ClassVar[str] = (
        "T. Lindeberg, Scale-Space for Discrete Signals, IEEE Transactions on Pattern Analysis and "
        "Machine Intelligence 12, 1990, doi:10.1109/34.49051"
    )

    @property
    def needs_vst(self) -> bool:
        return False  # a fixed average keeps means as they are

    def resolve(self, scene: Scene) -> Self:
        return self._with_width(scene, scene.best_blur())

    def halo(self, state: State) -> Shape:
        return tuple(math.ceil(3 * width) for width in self._widths)

    def apply(self, tile: Tile, box: Box, state: State, team: Team) -> Estimate:
        from scipy.ndimage import gaussian_filter  # slow to import, and only this method needs it

        halo = self.halo(state)

        def blur(band: Box) -> Floats:
            held = band.grown(halo).within(tile.image)
            blurred = gaussian_filter(tile.over(held), self._widths, radius=halo, axes=(1, 2, 3))
            return blurred[:, *band.slices(held)]

        strips = box.split_evenly((box.shape[0], max(128, 8 * halo[1]), box.shape[2]))
        return Estimate(join_blocks(blur, strips, box, team))


class Bilateral(_LocalFilter):
    """Average the pixels that are near in both place and value.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> bool(pw.denoise(noisy, pw.Bilateral(width=1.5)).image.std() < 5)
    True
    """

    title: ClassVar[str] = "Bilateral"
    command: ClassVar[str] = "bilateral"
    citation: ClassVar[str] = (
        "C. Tomasi and R. Manduchi, Bilateral Filtering for Gray and Color Images, ICCV, 1998, "
        "doi:10.1109/ICCV.1998.710815"
    )

    tolerance: float | None = Field(None, gt=0, le=1000)
    """Standard deviation of the kernel on differences of value, in units of the noise's σ."""

    def resolve(self, scene: Scene) -> Self:
        # The smoother the image, the nearer the best filter is to a plain blur.
        blur = scene.best_blur()
        chosen = self._with_width(scene, blur + 0.5)
        return chosen._with_defaults(
            tolerance=round((1.5 + blur + blur**2) * scene.samples**0.5, 2)
        )

    @property
    def noise_left(self) -> float:
        share = 1.0
        for width, radius in zip(self._widths, self.halo({}), strict=True):
            taps = np.exp(-((np.arange(-radius, radius + 1) / (width or 1)) ** 2) / 2)
            share *= float(taps @ taps / taps.sum() ** 2)
        return share

    def halo(self, state: State) -> Shape:
        return tuple(math.ceil(2.5 * width) for width in self._widths)

    def apply(self, tile: Tile, box: Box, state: State, team: Team) -> Estimate:
        assert self.tolerance
        planes, rows, _ = self.halo(state)
        with_one_pixel_patches = NLMeans(
            patch_size=1,
            patch_depth=1,
            search_size=2 * rows + 1,
            search_depth=2 * planes + 1,
            temperature=2 * self.tolerance**2,
            central_weight="one",
            falloff=self.width,
            falloff_depth=self.depth,
        )
        return with_one_pixel_patches.apply(tile, box, state, team)
