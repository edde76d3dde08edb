"""`denoise` and `fit`."""

from collections.abc import Mapping

import numpy as np

from napari_patchwise.core.progress import Progress
from napari_patchwise.core.team import Team
from napari_patchwise.methods import Method
from napari_patchwise.noise.camera import Camera
from napari_patchwise.pipeline.fitted import Fitted, Recipe, Result
from napari_patchwise.pipeline.fitting import fit_share
from napari_patchwise.pipeline.measure import (
    Noise,
)
from napari_patchwise.pipeline.settings import HotPixels
from napari_patchwise.pipeline.source import Image, checked_image
from napari_patchwise.pipeline.tiling import check_tile


def denoise(
    image: Image,
    method: Method | None = None,
    *,
    axes: str | None = None,
    spacing: Mapping[str, float] | None = None,
    span: str | None = None,
    noise: Noise = None,
    camera: Camera | None = None,
    hot_pixels: HotPixels = "keep",
    strength: float = 1,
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
        never changed. Masked values count as NaN. A dask array gives a lazy result.
    method
        `Auto()` if not given.
    axes
        One letter for each axis: T, C, Z, Y, X, S for RGB(A) samples, Q for anything else.
        Without it the last two axes are YX and the others Q.
    spacing
        The step along each axis, in any one unit. 3D patches follow it.
    span
        The axes that a pixel may draw on. By default Y, X and Z, and for `Auto` also T and an
        unnamed axis longer than 8. "YX" keeps planes apart, and "CYX" joins channels.
    noise
        None to estimate it, the σ of white noise in image units, a `NoiseModel`, or one of these
        for each channel.
    camera
        A `Camera`, with the offset, read variance and gain of each pixel.
    hot_pixels
        "remove" replaces hot and dead pixels and cosmic rays by their neighbours' mean.
    strength
        From 0 to 1: the result is the input plus this share of the change.
    tile
        The side of a tile in pixels. It bounds the working memory and does not change the result.
    workers
        The number of threads; all cores if not given. It does not change the result.
    seed
        Seeds the sample that is fitted, and any random draws of the method.
    progress
        Called often with the fraction done and the name of the stage, from any thread. Raise
        from it, `Cancelled` for instance, to stop the run.

    Returns
    -------
    Result
        The denoised image as float32, with its residual, maps, noise models and recipe. It is
        float64 if its offset is so large that float32 would lose the noise.

    Raises
    ------
    ValueError, TypeError
        If the image or an option cannot be used. The message gives the cause and the remedy.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> result = pw.denoise(noisy)
    >>> bool(result.image.std() < 2)
    True
    """
    check_tile(tile)
    recipe, layout = Recipe.for_image(
        image,
        method,
        axes=axes,
        spacing=spacing,
        span=span,
        noise=noise,
        camera=camera,
        hot_pixels=hot_pixels,
        strength=strength,
        seed=seed,
    )
    image, share = checked_image(image), fit_share(recipe.method, layout.shape)
    with Team.start(workers, progress) as team:
        fitted = Fitted.of(recipe, image, layout, team.part(share))
        return fitted.apply_with(team.part(1 - share), image, layout.axes, None, tile)


def fit(
    image: Image,
    method: Method | None = None,
    *,
    axes: str | None = None,
    spacing: Mapping[str, float] | None = None,
    span: str | None = None,
    noise: Noise = None,
    camera: Camera | None = None,
    hot_pixels: HotPixels = "keep",
    strength: float = 1,
    tile: int | None = None,
    workers: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Fitted:
    """Estimate the noise and learn the method's model, without denoising yet.

    Only a bounded, seeded sample of the image is read, so the cost does not grow with its size.

    Parameters
    ----------
    image, method, axes, spacing, span, noise, camera, hot_pixels, strength, tile, workers, seed
        As for `denoise`.
    progress
        Likewise.

    Returns
    -------
    Fitted
        It denoises this image, or any other with the same channels.

    Raises
    ------
    ValueError, TypeError
        If the image or an option cannot be used. The message gives the cause and the remedy.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> fitted = pw.fit(noisy, pw.NLMeans())
    >>> fitted.apply(noisy[:32]).image.shape
    (32, 64)
    """
    check_tile(tile)
    recipe, layout = Recipe.for_image(
        image,
        method,
        axes=axes,
        spacing=spacing,
        span=span,
        noise=noise,
        camera=camera,
        hot_pixels=hot_pixels,
        strength=strength,
        seed=seed,
    )
    with Team.start(workers, progress) as team:
        return Fitted.of(recipe, checked_image(image), layout, team)


def warm_up(method: Method, progress: Progress) -> None:
    """Compile the kernels that a run of `method` needs, by running it on a tiny image."""
    photons = np.random.default_rng(0).poisson(np.linspace(5, 200, 64), (64, 64))
    denoise(photons, method, progress=progress)
