"""Measure the mean intensity of regions, with standard errors from the noise model."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from napari_patchwise.core.arrays import Doubles, grow
from napari_patchwise.core.box import Box
from napari_patchwise.core.progress import Progress, portion, silent
from napari_patchwise.diagnostics.regions import Pixels, Regions
from napari_patchwise.diagnostics.sure import planes_of
from napari_patchwise.diagnostics.traces import Traces
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.measure import (
    Noise,
    checked_noise,
    measure_layout,
    noise_of_channels,
)
from napari_patchwise.pipeline.source import Image, axes_of, checked_image, read

MOST_MEANS = 2**25
LARGEST_FIELD = 2**27
_BLOCK_VALUES = 2**23


def measure_regions(
    image: Image,
    regions: Any,
    *,
    axes: str | None = None,
    along: str | None = None,
    denoised: Image | None = None,
    noise: Noise = None,
    progress: Progress | None = None,
) -> Traces:
    """Measure the mean intensity of regions through time, depth and channel.

    The standard error of a raw mean follows from the noise model, with its correlation between
    pixels, rows and planes. It is that of the noise alone, and not of the specimen's own
    fluctuation. The image is read once, a block at a time, so it may be larger than memory.

    Parameters
    ----------
    image, axes, noise, progress
        As for `denoise`.
    regions
        Labels, where 0 is the background: a (Y, X) plane, which holds for every plane, or an array
        of the image's last axes without its channels. Or a dict of names and (Y, X) masks, which
        may overlap. A mask may also be a pair of rows and columns, as from `skimage.draw`.
    along
        The letter of the axis that a trace runs along. By default the first of T, Q, Z, C and S
        that the image has. Labels with a Z axis are measured as volumes, unless this is "Z".
    denoised
        A result of the same shape, to measure too.

    Returns
    -------
    Traces

    Raises
    ------
    ValueError, TypeError
        If the regions or the result do not fit the image, or are past the limits of size.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> movie = np.random.default_rng(0).normal(100, 10, (20, 64, 64))
    >>> labels = np.zeros((64, 64), int)
    >>> labels[10:20, 10:20] = 1
    >>> traces = pw.measure_regions(movie, labels, axes="TYX")
    >>> traces.raw.shape, round(traces.error.mean())
    ((1, 20), 1)
    """
    image, axes = checked_image(image), axes_of(image, axes)
    layout, progress = Layout.of(image.shape, axes, "YX"), progress or silent
    images = [image] if denoised is None else [image, checked_image(denoised)]
    if tuple(images[-1].shape) != layout.shape:
        raise ValueError(f"The result has shape {images[-1].shape}, and the image {layout.shape}.")
    choices = [letter for letter in "TQZCS" if letter in layout.axes] or [""]
    if (along := (along or choices[0]).upper()) not in choices:
        raise ValueError(
            f"along must be an axis of {layout.axes!r} besides Y and X; got {along!r}."
        )
    found = Regions.of(regions, layout)
    if not found.names:
        raise ValueError("There are no regions. Draw or paint at least one.")
    depth = [axis for axis in found.axes if layout.axes[axis] == "Z" and along != "Z"]
    shape = [1 if a in (*layout.plane_axes, *depth) else n for a, n in enumerate(layout.shape)]
    if (means := len(found.names) * math.prod(shape)) > MOST_MEANS:
        raise ValueError(f"That is {means:,} means, and the limit is {MOST_MEANS:,}. Take a part.")
    models = _models(image, layout, noise, portion(progress, 0, 0.1))

    totals = np.zeros((len(images) + 2, *shape, len(found.names)))
    deviations: dict[Box, Doubles] = {}
    for index, pixels in found.planes():
        field = _field(layout, dict(zip(found.axes, index, strict=True)), pixels)
        blocks = list(_blocks(layout, field))
        spread = {channel: _Spread(models[channel], pixels) for channel, _ in blocks}
        for number, (channel, box) in enumerate(blocks):
            passed = np.ravel_multi_index(index, np.take(layout.shape, found.axes)) if index else 0
            share = (passed + number / len(blocks)) / math.prod(layout.shape[a] for a in found.axes)
            progress(0.1 + 0.9 * float(share), "Measuring")
            sums = np.zeros((len(totals), *_collapsed(layout, box).shape, len(found.names)))
            sums[..., pixels.present] = _sums(images, layout, box, spread[channel])
            target = _collapsed(layout, box)
            for axis in depth:
                _add_shared_noise(sums[1], target, axis, models[channel], deviations)
                target = target.along(axis, 0, 1)
            totals[:, *target.slices()] += sums

    kept = [a for a in range(len(shape)) if a not in (*layout.plane_axes, *depth)]
    totals = np.moveaxis(totals.reshape(len(totals), *(shape[a] for a in kept), -1), -1, 1)
    counts, variance, *sums_of_images = totals
    divisor = np.where(counts > 0, counts, np.nan)
    raw, *result = (own / divisor for own in sums_of_images)
    return Traces(
        found.names,
        "".join(layout.axes[axis] for axis in kept),
        along,
        counts.astype(int),
        raw,
        np.sqrt(variance) / divisor,
        next(iter(result), None),
    )


def _models(image: Image, layout: Layout, noise: Noise, progress: Progress) -> list[NoiseModel]:
    given = noise_of_channels(checked_noise(noise), layout)
    measured = () if all(given) else measure_layout(image, layout, None, 0, None, progress)
    return [own or measured[channel].model for channel, own in enumerate(given)]


def _field(layout: Layout, fixed: dict[int, int], pixels: Pixels) -> Box:
    """The box around the pixels, through the axes that the regions lack."""
    box = Box.of(layout.shape)
    for axis, index in fixed.items():
        box = box.along(axis, index, index + 1)
    for axis, own in zip(layout.plane_axes, (pixels.rows, pixels.columns), strict=True):
        box = box.along(axis, int(own.min()), int(own.max()) + 1)
    if (area := math.prod(box.shape[axis] for axis in layout.plane_axes)) > LARGEST_FIELD:
        raise ValueError(
            f"The regions spread over {area:,} pixels of a plane, and the limit is "
            f"{LARGEST_FIELD:,}. Measure a few at a time."
        )
    return box


def _blocks(layout: Layout, field: Box) -> Iterator[tuple[int, Box]]:
    """Runs of planes of one channel."""
    plane = [n if axis in layout.plane_axes else 1 for axis, n in enumerate(field.shape)]
    most = [1 if axis in layout.channel_axes else n for axis, n in enumerate(field.shape)]
    for box in field.split_evenly(grow(plane, most, _BLOCK_VALUES)):
        yield layout.channel_of(box.start), box


def _collapsed(layout: Layout, box: Box) -> Box:
    for axis in layout.plane_axes:
        box = box.along(axis, 0, 1)
    return box


class _Spread:
    """How the variance of a region's sum follows from that of its pixels."""

    def __init__(self, model: NoiseModel, pixels: Pixels) -> None:
        self.model, self.pixels = model, pixels
        self._pairs = pixels.pairs(model.correlation)
        lines = ((model.row_share, pixels.rows), (model.column_share, pixels.columns))
        # Offsets of rows and columns do not grow with the intensity.
        self._of_a_pixel = (model.row_share + model.column_share) * model.sigma**2
        self._of_lines = sum(
            share * model.sigma**2 * pixels.pairs_in_a_line(own) for share, own in lines if share
        )

    def of_sum(self, variance: Doubles) -> Doubles:
        return np.maximum(variance - self._of_a_pixel, 0) * self._pairs + self._of_lines


def _sums(images: Sequence[Image], layout: Layout, box: Box, spread: _Spread) -> Doubles:
    """The count, the variance and the sum in each image, as (kind, *collapsed box, region)."""
    model, pixels = spread.model, spread.pixels
    top, left = (box.start[axis] for axis in layout.plane_axes)
    within = (pixels.rows - top) * box.shape[layout.plane_axes[1]] + pixels.columns - left

    def gathered(block: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(block, layout.plane_axes, (-2, -1))
        return planes.reshape(-1, math.prod(planes.shape[-2:])).take(within, axis=1)

    blocks = [read(own, box, exact=True) for own in images]
    values = [gathered(own) for own in blocks]
    is_finite = np.isfinite(values[0])
    counts: Any = np.broadcast_to(pixels.sizes, (len(is_finite), len(pixels.sizes)))
    if not is_finite.all():
        counts, values = pixels.sums(is_finite), [np.where(is_finite, own, 0) for own in values]
    sums, divisor = [pixels.sums(own) for own in values], np.maximum(counts, 1)
    if model.curve or model.field:
        variances = np.empty(box.shape)
        for _, at, (plane, target) in planes_of(layout, box, blocks[0], variances):
            target[...] = model.variance(plane, at)
        variance = pixels.sums(np.where(is_finite, gathered(variances), 0)) / divisor
    else:
        # On a line, the mean variance is that at the mean. No photon at all counts as one.
        least = model.offset + model.gain / divisor
        variance = model.variance(np.maximum(sums[0] / divisor, least))
    found = [counts, spread.of_sum(variance) * counts / pixels.sizes, *sums]
    return np.reshape(found, (len(found), *_collapsed(layout, box).shape, -1))


def _add_shared_noise(
    variance: Doubles, box: Box, axis: int, model: NoiseModel, earlier: dict[Box, Doubles]
) -> None:
    """Add the covariance of a plane's sums with those of the planes just before it."""
    plane, reach = box.start[axis], len(model.plane_correlation)
    own = earlier[box] = np.sqrt(variance)
    for lag, correlation in enumerate(model.plane_correlation, 1):
        before = box.along(axis, plane - lag, plane - lag + 1)
        variance += 2 * correlation * own * earlier.get(before, 0)
    for stale in [key for key in earlier if not plane - reach <= key.start[axis] <= plane]:
        del earlier[stale]
