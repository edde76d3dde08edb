"""The local blocks in which movies and spectra are denoised."""

import math

from napari_patchwise.core.box import Box
from napari_patchwise.methods.common.local_blocks import LocalBlocks

# A block takes about 25 bytes for each of these values.
_MOST_VALUES = 640 * 256**2
_LEAST_SIDE, _MOST_SIDE = 64, 512
_MOST_PLANES, _MOST_VOLUMES = 32, 128
_MARGIN, _PLANE_MARGIN = 16, 4
_FRAME_MARGIN, _FADE = 4, 24


def stack_blocks(image: Box, samples: int, axes: str, frames: int) -> LocalBlocks:
    """Many frames count for more than a wide view: each adds to what is known of every pixel."""
    most = {"T": frames, "Z": _MOST_PLANES, "Q": 1}
    if axes == "TZYX" and image.shape[1] > 1:
        most["T"] = min(frames, _MOST_VOLUMES)
    leading = [min(most[axis], n) for axis, n in zip(axes[:-2], image.shape, strict=False)]
    side = math.isqrt(_MOST_VALUES // (samples * math.prod(leading)))
    side = min(max(side, _LEAST_SIDE), _MOST_SIDE)
    margins = [{"T": _FRAME_MARGIN, "Z": _PLANE_MARGIN, "Q": 0}[axis] for axis in axes[:-2]]
    fade = _FADE * (axes[0] == "T" and leading[0] < image.shape[0])
    return LocalBlocks.of(image, (*leading, side, side), (*margins, _MARGIN, _MARGIN), fade)
