"""A widget's Run, for scripts."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_patchwise.core.progress import Progress
from napari_patchwise.methods import METHODS, Method
from napari_patchwise.noise.camera import Camera
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.measure import Noise
from napari_patchwise.pipeline.settings import HotPixels
from napari_patchwise.viewer.calibration import read_layer
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.layers import add_outputs
from napari_patchwise.viewer.output import free_destination, must_stream, run


def denoise_layer(
    viewer: ViewerModel,
    layer: Image,
    method: Method | None = None,
    *,
    axes: str | None = None,
    spacing: Mapping[str, float] | None = None,
    span: str | None = None,
    noise: Noise = None,
    camera: Camera | None = None,
    hot_pixels: HotPixels = "keep",
    strength: float = 1,
    seed: int = 0,
    output: str | PathLike[str] | None = None,
    progress: Progress | None = None,
) -> list[Layer]:
    """Do what a widget's Run does, and wait for it.

    Parameters
    ----------
    viewer
        A napari viewer, or a `ViewerModel` with no screen.
    layer
        The Image layer to denoise.
    axes, spacing
        As for `denoise`. They come from the layer or its file unless given.
    output
        An OME-Zarr to stream to. A lazy, multiscale or very large layer always goes to one, by
        default beside its file or else in `~/napari-patchwise`.
    method, span, noise, camera, hot_pixels, strength, seed, progress
        As for `denoise`.

    Returns
    -------
    list of Layer
        The new layers, the denoised one first.

    Raises
    ------
    ValueError, TypeError
        If the image or an option cannot be used. The message gives the cause and the remedy.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> from napari.components import ViewerModel
    >>> from napari_patchwise.viewer import denoise_layer
    >>> viewer = ViewerModel()
    >>> [own.name for own in denoise_layer(viewer, viewer.add_image(noisy, name="cells"))]
    ['cells Auto', 'cells Auto residual']
    """
    if not isinstance(layer, Image):
        raise TypeError(f"Only Image layers can be denoised; got {type(layer).__name__}.")
    if axes is not None:
        axes = Layout.of(layer.data.shape, axes).axes
    method = method or next(iter(METHODS.values()))()
    job = Job.of(
        layer,
        read_layer(layer, axes),
        method,
        spacing,
        span=span,
        noise=noise,
        camera=camera,
        hot_pixels=hot_pixels,
        strength=strength,
        seed=seed,
    )
    destination = Path(output) if output else free_destination(job) if must_stream(job) else None
    return add_outputs(viewer, [run(job, None, destination, progress or (lambda *_: None))])
