"""Measure how a movie's scene moves."""

from functools import partial

import numpy as np

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.core.box import Box
from napari_patchwise.core.progress import Progress
from napari_patchwise.core.team import Team
from napari_patchwise.methods import Auto
from napari_patchwise.methods.auto.stacks.drift import find_shots
from napari_patchwise.noise.vst import Stabiliser
from napari_patchwise.pipeline.apply import read_tile
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.measure import estimate_noise
from napari_patchwise.pipeline.source import Image, axes_of, checked_image

_SIDE, _PLANES = 512, 4
_WINDOW, _OVERLAP = 512, 32


def measure_drift(
    movie: Image,
    axes: str | None = None,
    *,
    channel: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Doubles:
    """Measure the rigid drift and shake of a movie, to a fraction of a pixel, as Auto does.

    The central 512×512 pixels are used. Frames after a cut go on from the frame before it.

    Parameters
    ----------
    movie, axes, workers, progress
        As for `denoise`. Time is the axis T, or else an unnamed one longer than 8.
    channel
        The channel to follow.

    Returns
    -------
    ndarray
        (frames, 2): how far the scene lies from its usual place along Y and X, in pixels. All
        zero if it does not measurably move.

    Raises
    ------
    ValueError
        If the image has no time axis, or no such channel.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> from napari_patchwise.viewer.sample import cells
    >>> movie = np.array([np.roll(plane, 2 * t, 1) for t, plane in enumerate(cells()[0][[8] * 3])])
    >>> pw.measure_drift(movie, "TYX")[:, 1].round()
    array([-2.,  0.,  2.])
    """
    movie, axes = checked_image(movie), axes_of(movie, axes)
    layout = Layout.of(movie.shape, axes, method=Auto)
    if not layout.tile_axes.startswith("T"):
        raise ValueError(f"Axes {layout.axes!r} of shape {layout.shape} hold no time. Name it T.")
    frames = [own for own in layout.channel_frames() if channel in layout.channels_of(own)]
    if not frames:
        raise ValueError(f"There is no channel {channel}: the movie has {layout.channel_count}.")
    sample = layout.channels_of(frames[0]).index(channel)
    stabiliser = Stabiliser(estimate_noise(movie, layout.axes, workers=workers)[channel])
    count, *lengths = layout.extent.shape
    shape = np.minimum(lengths, (_PLANES, _SIDE, _SIDE)[-len(lengths) :])
    centre = Box.of((count, *shape.tolist()), (0, *((lengths - shape) // 2).tolist()))

    def read(first: int, part: slice) -> Floats:
        box = centre.along(0, first + part.start, first + part.stop)
        values = stabiliser.forward(read_tile(movie, layout, frames, box)[0][sample])
        is_finite = np.isfinite(values)
        values[~is_finite] = values[is_finite].mean() if is_finite.any() else 0
        return values.reshape(len(values), -1, *values.shape[-2:])

    drift, known = np.zeros((count, 2)), 0
    firsts = range(0, max(count - _OVERLAP, 1), _WINDOW - _OVERLAP)
    with Team.start(workers, progress) as team:
        for first in firsts:
            size = (min(_WINDOW, count - first), *(1, *shape.tolist())[-3:])
            step = team.part(1 / len(firsts), "Following the drift")
            for part, shifts in find_shots(partial(read, first), size, step):
                start, stop = first + part.start, first + part.stop
                shared = min(known, stop) - start
                if shared > 0:
                    drift[start:stop] = shifts + (drift[start:][:shared] - shifts[:shared]).mean(0)
                else:
                    drift[start:stop] = shifts + drift[start - 1] - shifts[0]
                known = max(known, stop)
    return drift - np.median(drift, axis=0)
