"""`denoise` and `fit`."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.box import Box
from napari_patchwise.core.progress import Progress
from napari_patchwise.core.team import Team
from napari_patchwise.methods import METHODS, Method
from napari_patchwise.methods.base import Sample, Scene
from napari_patchwise.methods.tile import Tile
from napari_patchwise.noise.estimate import measure_noise
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.axes import Frame, Layout
from napari_patchwise.pipeline.blur import best_blur
from napari_patchwise.pipeline.channels import ChannelFit
from napari_patchwise.pipeline.conditioner import Conditioner
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.pipeline.measure import (
    Noise,
    checked_noise,
    checked_seed,
    noise_of_channels,
    read_noise_sample,
)
from napari_patchwise.pipeline.recipe import Recipe, Resolved
from napari_patchwise.pipeline.result import Result
from napari_patchwise.pipeline.sample import choose_crops
from napari_patchwise.pipeline.source import Image, axes_of, checked_image, read, spacing_of
from napari_patchwise.pipeline.tiles import largest_tile

MOST_PIXELS_TO_LEARN_FROM = 2**27
_SAMPLE_PLANES = 8


def denoise(
    image: Image,
    method: Method | None = None,
    *,
    axes: str | None = None,
    spacing: Mapping[str, float] | None = None,
    span: str | None = None,
    noise: Noise = None,
    tile: int | None = None,
    workers: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result:
    """Denoise an image or a stack: `fit`, then `Fitted.apply`.

    Parameters
    ----------
    image
        Real values in a numpy, memory-mapped, zarr or dask array, or a pyramid of them. It is
        never changed. A dask array gives a lazy result.
    method
        `Auto()` if not given.
    axes
        One letter for each axis: T, C, Z, Y, X, S for RGB(A) samples, Q for anything else.
        Without it the last two axes are YX and the others Q.
    spacing
        The step along each axis, in any one unit. 3D patches follow it.
    span
        The axes that patches extend along: "ZYX" where Z is named, else "YX". "TYX" mixes frames.
    noise
        None to estimate it, the σ of white noise in image units, a `NoiseModel`, or one of these
        for each channel.
    tile
        The side of a tile in pixels. It bounds the working memory and does not change the result.
    workers
        The number of threads; all cores if not given. It does not change the result.
    seed
        Seeds the sample that is fitted, and any random draws of the method.
    progress
        Called often with the fraction done and the name of the stage, from any thread. Raise
        from it, `Cancelled` for instance, to stop the run.
    """
    image, layout, recipe = _checked(image, method, axes, spacing, span, noise, tile, seed)
    frames = math.prod(layout.shape) / layout.channel_count / 512**2
    share = recipe.method.fit_share
    share /= share + (1 - share) * max(frames, 1)
    with Team.start(workers, progress) as team:
        fitted = _fit(image, layout, recipe, team.part(share))
        return fitted.apply_with(team.part(1 - share), image, layout.axes, None, tile)


def fit(
    image: Image,
    method: Method | None = None,
    *,
    axes: str | None = None,
    spacing: Mapping[str, float] | None = None,
    span: str | None = None,
    noise: Noise = None,
    tile: int | None = None,
    workers: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Fitted:
    """Learn the noise and the method's model from a bounded sample. Takes `denoise`'s options."""
    image, layout, recipe = _checked(image, method, axes, spacing, span, noise, tile, seed)
    with Team.start(workers, progress) as team:
        return _fit(image, layout, recipe, team)


def warm_up(method: Method) -> None:
    """Compile the kernels that a run of `method` needs, by running it on a tiny image."""
    photons = np.random.default_rng(0).poisson(np.linspace(5, 200, 64), (64, 64))
    denoise(photons, method, workers=1)


def _checked(
    image: Image,
    method: Method | None,
    axes: str | None,
    spacing: Mapping[str, float] | None,
    span: str | None,
    noise: Noise,
    tile: int | None,
    seed: int,
) -> tuple[Image, Layout, Recipe]:
    """Refuse bad input before any work is done."""
    given, image = image, checked_image(image)
    axes = Layout.of(image.shape, axes_of(given, axes)).axes
    layout = Layout.of(image.shape, axes, span, spacing_of(given, axes, spacing))
    largest_tile(layout, (0, 0, 0), tile)
    if method is None:
        method = next(iter(METHODS.values()))()
    if not isinstance(method, Method):
        examples = ", ".join(f"{known.__name__}()" for known in METHODS.values())
        raise TypeError(f"method must be one of {examples}; got {method!r}.")
    pixels = math.prod(layout.shape) // layout.channel_count
    if method.sample_pixels(layout.samples) is None and pixels > MOST_PIXELS_TO_LEARN_FROM:
        raise ValueError(
            f"Learning from all patches is limited to {MOST_PIXELS_TO_LEARN_FROM:,} pixels a "
            f"channel, and this image has {pixels:,}. Set training_patches to a number."
        )
    recipe = Recipe(
        method=method,
        axes=layout.axes,
        span=layout.span,
        spacing=layout.spacing or None,
        noise=checked_noise(noise),
        seed=checked_seed(seed),
    )
    return image, layout, recipe


def _fit(image: Image, layout: Layout, recipe: Recipe, team: Team) -> Fitted:
    given = noise_of_channels(recipe.noise, layout)

    def fit_channels(frame: Frame, team: Team) -> ChannelFit:
        channels, method = layout.channels_of(frame), recipe.method
        reading = team.part(0.1, "Estimating the noise")
        crops = read_noise_sample(image, layout, frame, recipe.seed, reading.part(0.5))
        models = [
            given[channel] or measure_noise(sample).model
            for channel, sample in zip(channels, crops, strict=True)
        ]
        if layout.has_alpha:
            models[-1] = NoiseModel.gaussian(0)
        conditioner = Conditioner.of(models, crops)
        reading.advance()
        if not conditioner.noisy_samples:
            return ChannelFit(channels, conditioner, method, {})
        scene = Scene(
            layout.extent.shape,
            len(conditioner.noisy_samples),
            layout.plane_step,
            lambda: best_blur(conditioner, crops),
            conditioner.tile_noise,
        )
        method = method.resolve(scene)
        team = team.part(0.9, f"Fitting {method.title}")
        sample = _read_sample(image, layout, frame, conditioner, method, recipe.seed, team.part(0))
        return ChannelFit(channels, conditioner, method, method.fit(sample, team))

    fits = tuple(team.divide(fit_channels, layout.channel_frames()))
    resolved = tuple(Resolved(channels=f.channels, method=f.method, noise=f.noise) for f in fits)
    q_holds_channels = any(
        layout.axes[axis] == "Q" and layout.shape[axis] > 1 for axis in layout.channel_axes
    )
    return Fitted(recipe.model_copy(update={"resolved": resolved}), fits, q_holds_channels)


def _read_sample(
    image: Image,
    layout: Layout,
    channels: Frame,
    conditioner: Conditioner,
    method: Method,
    seed: int,
    team: Team,
) -> Sample:
    pixels = method.sample_pixels(len(conditioner.noisy_samples))
    if pixels == 0:
        return Sample([], [], seed)
    pixels = pixels or MOST_PIXELS_TO_LEARN_FROM
    boxes = choose_crops(layout, channels, layout.span_axes[0], _SAMPLE_PLANES, pixels, seed)

    def condition(box: Box) -> tuple[Tile, NDArray[np.bool_]]:
        raw = layout.as_tile(read(image, box))
        return conditioner.forward(raw, Box.of(raw.shape[1:]), Box.of(raw.shape[1:]))

    tiles, kept = zip(*team.map(condition, boxes), strict=True)
    return Sample(list(tiles), [~marks.all(axis=0) for marks in kept], seed)
