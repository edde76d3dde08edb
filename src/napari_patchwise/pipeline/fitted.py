"""A fitted denoiser: the same model for every tile, frame and file."""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import psutil

from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.progress import Progress
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.jit import Floats
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.axes import Layout, channel_order
from napari_patchwise.pipeline.channels import ChannelFit
from napari_patchwise.pipeline.mixture_view import MixtureView
from napari_patchwise.pipeline.recipe import Recipe
from napari_patchwise.pipeline.result import Result
from napari_patchwise.pipeline.source import Image, axes_of, checked_image, is_lazy, read
from napari_patchwise.pipeline.storage import load_fit, save_fit
from napari_patchwise.pipeline.tiles import denoise_region, largest_tile, widest_halo


class LocalKernel(NamedTuple):
    """The weights with which the patches of a search window estimate the one at its centre."""

    weights: Floats
    """In the shape of `image[region]`, with one value for all colour samples. They sum to 1."""
    region: tuple[slice, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """Noise models, resolved settings and what the method learned. `fit` makes one."""

    recipe: Recipe
    fits: tuple[ChannelFit, ...]
    q_holds_channels: bool

    @cached_property
    def noise(self) -> tuple[NoiseModel, ...]:
        """The noise model of each channel."""
        pairs = (pair for fit in self.fits for pair in zip(fit.channels, fit.noise, strict=True))
        return tuple(model for _, model in sorted(pairs, key=lambda pair: pair[0]))

    def apply(
        self,
        image: Image,
        *,
        axes: str | None = None,
        region: Sequence[slice] | None = None,
        tile: int | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> Result:
        """Denoise an image with the same channels as the one that was fitted.

        `axes` is needed only if they differ from the fitted ones, other than by leaving out the
        axes of frames. `region`, a slice for each axis, computes just that box with the pixels
        of a full run, and reads only the box and its halo. The rest is as for `denoise`.
        """
        with Team.start(workers, progress) as team:
            return self.apply_with(team, checked_image(image), axes_of(image, axes), region, tile)

    def apply_with(
        self,
        team: Team,
        image: Image,
        axes: str | None,
        region: Sequence[slice] | None,
        tile: int | None,
    ) -> Result:
        """`apply`, as one step of a longer run."""
        layout = self.layout(image.shape, axes)
        if region is None and (is_lazy(image) or not _fits_in_memory(layout)):
            from napari_patchwise.pipeline.lazy import apply_lazily  # dask is slow to import

            team.advance()
            return apply_lazily(self, image, axes=layout.axes, tile=tile)
        box = layout.region(region)
        team = team.part(1, "Denoising")
        out, maps, non_finite = denoise_region(image, layout, self._by_channel, box, tile, team)
        if non_finite and region is None:
            message = f"{non_finite} values are NaN or infinite. They were left as they are."
            warnings.warn(message, stacklevel=3)
        return Result(out, image if region is None else image[box.slices()], maps, self, non_finite)

    def named(self, channels: Sequence[str]) -> "Fitted":
        """This fit with the names of its channels, by which it then finds them in a file."""
        is_each = len(channels) == len(self.fits) == len(self.noise)
        names = {"channel_names": tuple(channels) if is_each else ()}
        return replace(self, recipe=self.recipe.model_copy(update=names))

    def for_channels(self, names: Sequence[str]) -> "Fitted":
        """This fit for an image that may have its channels in another order."""
        order = channel_order(self.recipe.channel_names, names)
        if order is None:
            return self
        moved = [(index, {"channels": (new,)}) for new, index in enumerate(order)]
        resolved = tuple(self.recipe.resolved[index].model_copy(update=to) for index, to in moved)
        recipe = self.recipe.for_channels(names).model_copy(update={"resolved": resolved})
        fits = tuple(replace(self.fits[index], channels=to["channels"]) for index, to in moved)
        return replace(self, recipe=recipe, fits=fits).named(names)

    def layout(self, shape: Sequence[int], axes: str | None = None) -> Layout:
        """The layout of an image that this fit can denoise. Raises if its channels differ."""
        recipe = self.recipe
        axes = axes or self._axes_for(len(shape))
        span = recipe.span if set(recipe.span or "") <= set(axes.upper()) else "YX"
        layout = Layout.of(shape, axes, span, recipe.spacing, self.q_holds_channels)
        fitted = (len(self.noise), len(self.fits[0].channels))
        if (layout.channel_count, layout.samples) != fitted or any(
            self._by_channel[channels[0]].channels != channels
            for channels in map(layout.channels_of, layout.channel_frames())
        ):
            raise ValueError(
                f"This fit is for {fitted[0]} channel(s) with axes {recipe.axes!r}, but shape "
                f"{layout.shape} with axes {layout.axes!r} has {layout.channel_count}. "
                "Fit this image afresh, or pass the axes that give it the same channels."
            )
        return layout

    def halo(self, shape: Sequence[int], axes: str | None = None) -> Shape:
        """How far beyond a region `apply` reads, along each axis."""
        return self.layout(shape, axes).per_axis(widest_halo(self._by_channel), outer=0, samples=0)

    def tile_shape(
        self, shape: Sequence[int], axes: str | None = None, tile: int | None = None
    ) -> Shape:
        """An efficient size of region, along each axis."""
        layout = self.layout(shape, axes)
        largest = largest_tile(layout, widest_halo(self._by_channel), tile)
        return tuple(map(min, layout.per_axis(largest, 1, layout.samples), layout.shape))

    def local_kernel(
        self, image: Image, index: Sequence[int], axes: str | None = None
    ) -> LocalKernel:
        """The weights that NL-Means or PAC-Bayes gives to the patches around a pixel."""
        image, axes = checked_image(image), axes_of(image, axes)
        layout = self.layout(image.shape, axes)
        if len(index) == len(layout.shape) - 1 and "S" in layout.axes:
            index = np.insert(index, layout.axes.index("S"), 0).tolist()
        if len(index) != len(layout.shape) or not all(
            0 <= i < n for i, n in zip(index, layout.shape, strict=True)
        ):
            raise ValueError(f"{tuple(index)} is not a pixel of an image of shape {layout.shape}.")
        point = Box.of((1,) * len(index), [int(i) for i in index])
        (frame,), pixel = layout.frames(point), layout.spanned(point)
        fit = self._by_channel[layout.channel_of(index)]
        window, weights = pixel, np.ones((1, 1, 1), np.float32)
        if fit.conditioner.noisy_samples:
            held = pixel.grown(fit.halo).within(layout.extent)
            raw = layout.as_tile(read(image, layout.box_of(frame, held)))
            tile, _ = fit.conditioner.forward(raw, held, layout.extent)
            window, weights = fit.method.local_kernel(tile, pixel.start, fit.state)
        out = np.empty(layout.per_axis(window.shape, outer=1, samples=1), np.float32)
        layout.as_tile(out)[...] = weights
        return LocalKernel(out, layout.box_of(frame, window).slices())

    def mixture(self, channel: int = 0) -> MixtureView:
        """What HDMI learned about a channel."""
        if channel not in self._by_channel:
            raise ValueError(f"There is no channel {channel}: the fit has {len(self.noise)}.")
        return MixtureView.of(self._by_channel[channel])

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the fit to one file, of arrays and JSON."""
        save_fit(path, self.recipe, self.fits, self.q_holds_channels, overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Fitted":
        """Read a fit that `save` wrote. Nothing in the file is executed."""
        return cls(*load_fit(path))

    def __repr__(self) -> str:
        return f"<Fitted {self.recipe.method.title}, {len(self.noise)} channel(s)>"

    @cached_property
    def _by_channel(self) -> dict[int, ChannelFit]:
        return {channel: fit for fit in self.fits for channel in fit.channels}

    def _axes_for(self, dimensions: int) -> str:
        """The fitted axes, without the first axes of frames if the image has fewer."""
        axes = self.recipe.axes or ""
        for letter in "QTZCS":
            while len(axes) > dimensions and letter in axes:
                axes = axes.replace(letter, "", 1)
        if len(axes) < dimensions and not self.q_holds_channels and set(axes) <= set("QYX"):
            return axes.rjust(dimensions, "Q")
        return axes


def _fits_in_memory(layout: Layout) -> bool:
    return 4 * math.prod(layout.shape) <= psutil.virtual_memory().total / 2
