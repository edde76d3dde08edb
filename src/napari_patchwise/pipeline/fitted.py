"""`Recipe`, `Fitted` and `Result`. Each makes or holds the others, so they share a module."""

import hashlib
import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import psutil
from pydantic import ValidationError

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box
from napari_patchwise.core.digest import digest
from napari_patchwise.core.errors import explain
from napari_patchwise.core.progress import Progress
from napari_patchwise.core.team import Team
from napari_patchwise.methods import METHODS, Method
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.apply import denoise_region, read_tile
from napari_patchwise.pipeline.axes import Layout, channel_order, span_within
from napari_patchwise.pipeline.channel_fit import ChannelFit
from napari_patchwise.pipeline.correction import Correction
from napari_patchwise.pipeline.fit_file import load_fit, save_fit
from napari_patchwise.pipeline.fitting import fit_channels, prepare_kernels
from napari_patchwise.pipeline.measure import (
    checked_camera,
    checked_noise,
    checked_seed,
    noise_of_channels,
)
from napari_patchwise.pipeline.mixture_view import MixtureView
from napari_patchwise.pipeline.recipe_file import load_recipe, save_recipe
from napari_patchwise.pipeline.settings import CameraReference, Resolved, Settings
from napari_patchwise.pipeline.source import (
    Image,
    axes_of,
    checked_image,
    is_lazy,
    spacing_of,
)
from napari_patchwise.pipeline.tiling import Tiling, check_tile

OPTIONS = ("axes", "span", "spacing", "noise", "camera", "hot_pixels", "strength", "seed")


class Recipe(Settings):
    """The settings of a run, complete enough to repeat it.

    Parameters
    ----------
    method, axes, span, spacing, noise, hot_pixels, strength, seed
        As for `denoise`.
    camera
        A `Camera` or its file. The recipe keeps a reference to the file.
    channel_names
        The channels that `noise` is listed for. Files are matched to them by name.
    resolved
        A record of what the automatic settings and the noise became, for each channel.
    format, version
        Of the stored form, and of the release that made it.

    Raises
    ------
    ValueError
        If a field is unknown or out of bounds.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> pw.denoise(noisy, pw.Gaussian()).recipe.save("recipe.yaml")
    >>> pw.Recipe.load("recipe.yaml").fit(noisy)
    <Fitted Gaussian, 1 channel(s)>
    """

    @classmethod
    def for_image(
        cls, image: Image, method: Method | None, **options: Any
    ) -> tuple["Recipe", Layout]:
        """The recipe for `fit`'s options, with the axes, span and spacing that an image implies."""
        method = next(iter(METHODS.values()))() if method is None else method
        if not isinstance(method, Method):
            examples = ", ".join(f"{known.__name__}()" for known in METHODS.values())
            raise TypeError(f"method must be one of {examples}; got {method!r}.")
        shape = checked_image(image).shape
        axes = Layout.of(shape, axes_of(image, options["axes"])).axes
        spacing = spacing_of(image, axes, options["spacing"])
        layout = Layout.of(shape, axes, options["span"], spacing, method=method)
        options |= {"axes": axes, "span": layout.span, "spacing": layout.spacing or None}
        options |= {"noise": checked_noise(options["noise"]), "seed": checked_seed(options["seed"])}
        if not isinstance(options.get("camera"), CameraReference):
            checked_camera(options.get("camera"))
        try:
            recipe = cls(method=method, **options)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        noise_of_channels(recipe.noise, layout)
        return recipe, layout

    def fit(
        self,
        image: Image,
        *,
        tile: int | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> "Fitted":
        """Fit an image with these settings.

        Parameters
        ----------
        image, tile, workers, progress
            As for `denoise`.
        **options
            Other options of `denoise`, which replace the recipe's.

        Returns
        -------
        Fitted

        Raises
        ------
        ValueError, TypeError
            If the image or an option cannot be used. The message gives the cause and the remedy.
        """
        own = {name: getattr(self, name) for name in OPTIONS}
        if unknown := set(options) - set(own):
            raise TypeError(f"fit has no option {unknown.pop()!r}.")
        check_tile(tile)
        recipe, layout = self.for_image(image, self.method, **own | options)
        with Team.start(workers, progress) as team:
            return Fitted.of(recipe, checked_image(image), layout, team).named(self.channel_names)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the recipe as YAML.

        Parameters
        ----------
        path
            The file to write.
        overwrite
            Whether to replace a file of that name.

        Raises
        ------
        FileExistsError
            If the file exists and `overwrite` is false.
        """
        save_recipe(self, path, overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recipe":
        """Read a YAML recipe.

        Parameters
        ----------
        path
            The file to read.

        Returns
        -------
        Recipe

        Raises
        ------
        ValueError
            If it is no recipe. The message names the field or the line.
        """
        return cls.model_construct(**dict(load_recipe(path)))


class LocalKernel(NamedTuple):
    """The weights with which the patches of a search window estimate the one at its centre."""

    weights: Floats
    """In the shape of `image[region]`, with one value for all colour samples. They sum to 1."""
    region: tuple[slice, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """Noise models, resolved settings and what the method learned. `fit` makes one.

    Attributes
    ----------
    recipe
        Every setting, as asked and as resolved.
    noise
        The noise model of each channel.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> pw.fit(noisy, pw.NLMeans()).save("fit.npz")
    >>> pw.Fitted.load("fit.npz").apply(noisy)
    <Result of NL-Means, shape (64, 64)>
    """

    recipe: Recipe
    fits: tuple[ChannelFit, ...]
    q_holds_channels: bool

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        image: Image,
        layout: Layout,
        team: Team,
        measured: Sequence[NoiseModel] = (),
    ) -> "Fitted":
        """Fit an image with the recipe and the layout of `Recipe.for_image`."""
        fits = fit_channels(image, layout, recipe, team, measured)
        resolved = tuple(
            Resolved(channels=f.channels, method=f.method, noise=f.noise) for f in fits
        )
        q_holds_channels = any(
            layout.axes[axis] == "Q" and layout.shape[axis] > 1 for axis in layout.channel_axes
        )
        return cls(recipe.model_copy(update={"resolved": resolved}), fits, q_holds_channels)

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
    ) -> "Result":
        """Denoise an image with the same channels as the one that was fitted.

        Parameters
        ----------
        image, tile, workers, progress
            As for `denoise`.
        axes
            Needed only if they differ from the fitted ones, other than by leaving out the axes of
            frames.
        region
            A slice for each axis. Only that box and its halo are read, and the box gets the
            pixels of a full run.

        Returns
        -------
        Result

        Raises
        ------
        ValueError
            If the image has other channels, or the region holds no pixels.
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
    ) -> "Result":
        """`apply`, as one step of a longer run."""
        fitted = self.adapted(image, axes, team.part(0))
        tiling = fitted.tiling(image.shape, axes or self._axes_for(len(image.shape)), tile)
        if region is None and (is_lazy(image) or not _fits_in_memory(tiling.layout)):
            # dask is slow to import.
            from napari_patchwise.pipeline.dask_graph import as_dask, denoise_lazily

            team.advance()
            image = as_dask(image, tiling.layout.axes)
            lazy, lazy_maps = denoise_lazily(image, tiling, digest_of_fit(fitted))
            return Result(lazy, image, lazy_maps, fitted, None)
        box = tiling.layout.region(region)
        out, maps, non_finite = denoise_region(image, tiling, box, team.part(1, "Denoising"))
        if non_finite and region is None:
            message = f"{non_finite} values are NaN or infinite. They were left as they are."
            warnings.warn(message, stacklevel=3)
        return Result(
            out, image if region is None else image[box.slices()], maps, fitted, non_finite
        )

    def adapted(self, image: Image, axes: str | None, team: Team) -> "Fitted":
        """This fit, unless its patches extend along an axis that the image lacks.

        Then the method is fitted to the image afresh, with this fit's noise. What was measured by
        plane or by pixel is measured again for an image of another size.
        """
        layout, recipe = self.layout(image.shape, axes), self.recipe
        prepare_kernels(recipe.method, layout, team)
        if camera := recipe.open_camera():
            camera.check(layout.plane_shape)
        if not all(_suits(fit, layout, recipe) for fit in self.fits):
            return self._refitted(image, layout, team, ())
        noisy = [fit for fit in self.fits if fit.has_noise]
        has_blocks = any(fit.local_blocks(layout.extent, layout.tile_axes) for fit in noisy)
        is_deep = any(fit.halo[0] for fit in noisy)
        has_lost_depth = is_deep and layout.extent.shape[-3] == 1
        if not (has_lost_depth or (layout.span != recipe.span and (is_deep or has_blocks))):
            return self
        return self._refitted(image, layout, team, self.noise)

    def _refitted(
        self, image: Image, layout: Layout, team: Team, noise: Sequence[NoiseModel]
    ) -> "Fitted":
        recipe = self.recipe.model_copy(update={"axes": layout.axes, "span": layout.span})
        return self.of(recipe, image, layout, team, noise)

    def correction(self, channel: int) -> Correction:
        """What is done to a channel's raw values before they are stabilised."""
        fit = self._by_channel[channel]
        return fit.preprocessor.corrections[fit.channels.index(channel)]

    def with_strength(self, strength: float) -> "Fitted":
        """This fit at another strength, on which nothing that was learned depends."""
        if strength == self.recipe.strength:
            return self
        fits = tuple(replace(fit, strength=strength) for fit in self.fits)
        recipe = self.recipe.model_copy(update={"strength": strength})
        return replace(self, recipe=recipe, fits=fits)

    def is_from(self, other: "Fitted | None") -> bool:
        """Whether the two are one fit, at whatever strengths."""
        return other is not None and self.fits[0].preprocessor is other.fits[0].preprocessor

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
        span = span_within(recipe.span or "YX", axes)
        layout = Layout.of(shape, axes, span, recipe.spacing, self.q_holds_channels, recipe.method)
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

    def tiling(
        self, shape: Sequence[int], axes: str | None = None, tile: int | None = None
    ) -> Tiling:
        """How an image is cut into tiles and blocks for this fit."""
        return Tiling(self.layout(shape, axes), self.fits, tile)

    def local_kernel(
        self, image: Image, index: Sequence[int], axes: str | None = None
    ) -> LocalKernel:
        """The weights that NL-Means or PAC-Bayes gives to the patches around a pixel.

        Parameters
        ----------
        image, axes
            As for `apply`.
        index
            The pixel, along each axis.

        Returns
        -------
        LocalKernel
            The `weights`, and the `region` of the image that they cover.

        Raises
        ------
        TypeError
            If the method has no such weights.
        ValueError
            If the pixel lies outside the image.
        """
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
        if fit.has_noise:
            held = fit.needed(pixel, layout.extent, layout.tile_axes)
            tile, _ = fit.preprocessor.forward(*read_tile(image, layout, [frame], held))
            window, weights = fit.method.local_kernel(tile, pixel.start, fit.state)
        out = np.empty(layout.per_axis(window.shape, outer=1, samples=1), np.float32)
        layout.as_tile(out)[...] = weights
        return LocalKernel(out, layout.box_of(frame, window).slices())

    def mixture(self, channel: int = 0) -> MixtureView:
        """What HDMI learned about a channel.

        Parameters
        ----------
        channel
            Its index.

        Returns
        -------
        MixtureView
            The groups' means, bases, eigenvalues and dimensions, in image units.

        Raises
        ------
        TypeError
            If the method is not HDMI.
        ValueError
            If there is no such channel.
        """
        if channel not in self._by_channel:
            raise ValueError(f"There is no channel {channel}: the fit has {len(self.noise)}.")
        return MixtureView.of(self._by_channel[channel])

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the fit to one file, of arrays and JSON.

        Parameters
        ----------
        path
            The file to write.
        overwrite
            Whether to replace a file of that name.

        Raises
        ------
        FileExistsError
            If the file exists and `overwrite` is false.
        """
        save_fit(path, self.recipe, self.fits, self.q_holds_channels, overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Fitted":
        """Read a fit that `save` wrote. Nothing in the file is executed.

        Parameters
        ----------
        path
            The file to read.

        Returns
        -------
        Fitted

        Raises
        ------
        ValueError
            If the file is damaged, or holds no fit.
        """
        settings, fits, q_holds_channels = load_fit(path)
        return cls(Recipe.model_construct(**dict(settings)), fits, q_holds_channels)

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


def _suits(fit: ChannelFit, layout: Layout, recipe: Recipe) -> bool:
    """Whether an image has the planes and the pixels for which a fit measured its noise."""
    given = noise_of_channels(recipe.noise, layout)
    for channel, own in zip(fit.channels, fit.preprocessor.corrections, strict=True):
        field = None if given[channel] or not own.model else own.model.field
        if field and not field.covers(layout.plane_count, layout.plane_shape):
            return False
        if own.camera and not recipe.camera and own.camera.shape != layout.plane_shape:
            return False
    return True


def _fits_in_memory(layout: Layout) -> bool:
    return 4 * math.prod(layout.shape) <= psutil.virtual_memory().total / 2


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A denoised image, with all that is needed to judge it and to make it again.

    Attributes
    ----------
    image, residual, maps, noise, recipe, source, fitted, non_finite
        Each has its own description.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> result = pw.denoise(noisy, pw.Gaussian())
    >>> np.allclose(result.image + result.residual, noisy)
    True
    """

    image: Any
    """float32, in the shape and units of the input. A dask array if the input was one."""
    source: Image
    """The input, not copied."""
    maps: dict[str, Any]
    """The method's maps, in the shape of the input without its S axis."""
    fitted: Fitted
    non_finite: int | None
    """How many input values were NaN or infinite, and stayed so. None while the result is lazy."""

    @property
    def residual(self) -> Any:
        """The input minus the image: what was removed."""
        source = self.source if is_lazy(self.source) else np.asarray(self.source[...])
        with np.errstate(invalid="ignore"):  # infinity minus itself
            return (source.astype(self.image.dtype) - self.image).astype(np.float32, copy=False)

    @property
    def noise(self) -> tuple[NoiseModel, ...]:
        """The noise model of each channel."""
        return self.fitted.noise

    @property
    def recipe(self) -> Recipe:
        """Every setting, as asked and as resolved, with the seed and the version."""
        return self.fitted.recipe

    def __repr__(self) -> str:
        maps = f", maps {', '.join(self.maps)}" if self.maps else ""
        return f"<Result of {self.recipe.method.title}, shape {self.image.shape}{maps}>"


def digest_of_fit(fitted: Fitted) -> str:
    learned = [
        (
            fit.preprocessor.levels,
            fit.preprocessor.flat_side,
            fit.preprocessor.copies,
            {
                name: hashlib.sha256(array.tobytes()).hexdigest()
                for name, array in fit.state.items()
            },
            *(own.digest for own in fit.preprocessor.cameras if own),
        )
        for fit in fitted.fits
    ]
    unused = set() if fitted.recipe.channel_names else {"channel_names"}
    return digest(fitted.recipe.model_dump(mode="json", exclude=unused), learned)
