"""Small pictures of an input, its result and its residual."""

from io import BytesIO

import numpy as np
from PIL import Image

from napari_patchwise.core.box import Box
from napari_patchwise.diagnostics.residual import residual_in_noise_units
from napari_patchwise.diagnostics.sure import planes_of
from napari_patchwise.pipeline.fitted import Result
from napari_patchwise.pipeline.source import read

SIDE = 128
SIGMAS = 3
_MOST_CHANNELS = 6
_LARGEST_FIELD = 16 * SIDE
_GAP = 4


def thumbnails(result: Result, axes: str) -> tuple[bytes, ...]:
    """A JPEG of the middle plane of each of the first channels."""
    layout = result.fitted.layout(result.image.shape, axes)
    pictures = []
    for channel in range(min(layout.channel_count, _MOST_CHANNELS)):
        shape = [
            min(n, _LARGEST_FIELD) if axis in layout.plane_axes else 1
            for axis, n in enumerate(layout.shape)
        ]
        start = np.subtract(layout.shape, shape) // 2
        channel_axes = list(layout.channel_axes)
        start[channel_axes] = np.unravel_index(channel, [layout.shape[a] for a in channel_axes])
        box = Box.of(shape, start.tolist())
        # Pixels are picked and not averaged, which would hide the noise.
        step = -(-max(shape) // SIDE)
        arrays = (read(own, box) for own in (result.source, result.image))
        ((*_, planes),) = planes_of(layout, box, *arrays)
        raw, denoised = (plane[::step, ::step] for plane in planes)
        finite = denoised[np.isfinite(denoised)]
        model = result.noise[channel]
        low, high = np.quantile(finite, (0.002, 0.998)) if finite.size else (0, 1)
        # Else the noise of an empty field would fill the range.
        low, high = low - model.sigma, max(high, low + SIGMAS * model.sigma)
        with np.errstate(over="ignore"):
            removed = residual_in_noise_units(raw, denoised, model)
        shown = [(own - low) / (high - low or 1) for own in (raw, denoised)]
        pictures.append(_side_by_side([*shown, 0.5 + removed / (2 * SIGMAS)]))
    return tuple(pictures)


def _side_by_side(planes: list[np.ndarray]) -> bytes:
    """Of values from 0 to 1."""
    spaced = np.pad(planes, ((0, 0), (0, 0), (0, _GAP)), constant_values=1)
    grey = np.nan_to_num(np.hstack(list(spaced))[:, :-_GAP]).clip(0, 1) * 255
    file = BytesIO()
    Image.fromarray(grey.astype(np.uint8)).save(file, "JPEG", quality=70)
    return file.getvalue()
