"""Measure the noise of each channel, or take the user's word for it."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from napari_patchwise.core.progress import Progress
from napari_patchwise.core.team import Team
from napari_patchwise.noise.camera import Camera
from napari_patchwise.noise.estimate.measure import NoiseMeasurement
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.axes import Frame, Layout
from napari_patchwise.pipeline.crops import Cropper
from napari_patchwise.pipeline.source import Image, axes_of, checked_image
from napari_patchwise.pipeline.survey import survey

Noise = float | NoiseModel | Sequence[float | NoiseModel | None] | None
"""None estimates the noise, and a number is the σ of white noise. Or one for each channel."""


def estimate_noise(
    image: Image,
    axes: str | None = None,
    *,
    camera: Camera | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> tuple[NoiseModel, ...]:
    """Estimate the noise of each channel from the image alone.

    The noise level function and the spatial correlation are fitted to the DCT coefficients of flat
    blocks, and to differences between frames. About a million pixels of each channel are read.

    Parameters
    ----------
    image, axes, camera, seed, workers, progress
        As for `denoise`.

    Returns
    -------
    tuple of NoiseModel
        One for each channel, in index order.

    Raises
    ------
    ValueError, TypeError
        If the image or an option cannot be used. The message gives the cause and the remedy.

    References
    ----------
    .. [1] M. Colom and A. Buades, Analysis and Extension of the Ponomarenko et al. Method,
       Estimating a Noise Curve from a Single Image, Image Processing On Line 3, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> (model,) = pw.estimate_noise(noisy)
    >>> round(model.sigma)
    10
    """
    measured = measure_channels(
        image, axes, camera=camera, seed=seed, workers=workers, progress=progress
    )
    return tuple(measurement.model for measurement in measured)


def measure_channels(
    image: Image,
    axes: str | None = None,
    *,
    camera: Camera | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> tuple[NoiseMeasurement, ...]:
    """Like `estimate_noise`, with the measured points behind each model.

    Parameters
    ----------
    image, axes, camera, seed, workers, progress
        As for `denoise`.

    Returns
    -------
    tuple of NoiseMeasurement
        One for each channel. `figures.noise_figure` draws it.

    Raises
    ------
    ValueError, TypeError
        If the image or an option cannot be used. The message gives the cause and the remedy.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> from napari_patchwise.pipeline.measure import measure_channels
    >>> round(measure_channels(noisy)[0].model.sigma)
    10
    """
    image, axes = checked_image(image), axes_of(image, axes)
    layout, seed = Layout.of(image.shape, axes), checked_seed(seed)
    return measure_layout(image, layout, checked_camera(camera), seed, workers, progress)


def measure_layout(
    image: Image,
    layout: Layout,
    camera: Camera | None,
    seed: int,
    workers: int | None = None,
    progress: Progress | None = None,
) -> tuple[NoiseMeasurement, ...]:
    def measure(frame: Frame, team: Team) -> dict[int, NoiseMeasurement]:
        cropper = Cropper(image, layout, frame, seed)
        found = survey(cropper, camera, [None] * layout.samples, team)
        return dict(zip(layout.channels_of(frame), (own.measurement for own in found), strict=True))

    with Team.start(workers, progress) as team:
        measured = team.part(1, "Estimating the noise").divide(measure, layout.channel_frames())
    by_channel = {channel: found for part in measured for channel, found in part.items()}
    return tuple(by_channel[channel] for channel in range(layout.channel_count))


def checked_noise(noise: Noise) -> NoiseModel | tuple[NoiseModel | None, ...] | None:
    """Turn each σ into a model."""
    if isinstance(noise, list | tuple) or (isinstance(noise, np.ndarray) and noise.ndim == 1):
        return tuple(_checked_model(one) for one in noise)
    return _checked_model(noise)


def noise_of_channels(
    noise: NoiseModel | tuple[NoiseModel | None, ...] | None, layout: Layout
) -> list[NoiseModel | None]:
    """One entry for each channel. None is still to be estimated."""
    if not isinstance(noise, tuple):
        return [noise] * layout.channel_count
    if layout.has_alpha and (len(noise), layout.channel_count) == (3, 4):
        return [*noise, None]
    if len(noise) != layout.channel_count:
        raise ValueError(
            f"noise has {len(noise)} entries, but axes {layout.axes!r} of shape {layout.shape} "
            f"have {layout.channel_count} channel(s). Give one for each, or one for all."
        )
    return list(noise)


def checked_camera(camera: Any) -> Camera | None:
    if camera is not None and not isinstance(camera, Camera):
        raise TypeError(f"camera must be a Camera or None; got {camera!r}.")
    return camera


def checked_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or not 0 <= seed < 2**63:
        raise ValueError(f"seed must be a whole number from 0 up; got {seed!r}.")
    return int(seed)


def _checked_model(noise: Any) -> NoiseModel | None:
    if noise is None or isinstance(noise, NoiseModel):
        return noise
    if isinstance(noise, Real) and not isinstance(noise, bool):
        return NoiseModel.gaussian(float(noise))
    raise TypeError(
        f"noise must be None, a σ, a NoiseModel, or one for each channel; got {noise!r}."
    )
