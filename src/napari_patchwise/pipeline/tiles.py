"""Apply a fit tile by tile."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral
from operator import sub
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import chunk_shape
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.jit import Floats
from napari_patchwise.pipeline.axes import Frame, Layout
from napari_patchwise.pipeline.channels import ChannelFit
from napari_patchwise.pipeline.source import Image, is_lazy, read

_HALOS_IN_A_TILE = 24
_LEAST_TILE = (16, 512, 512)
_BATCH_PIXELS = 2**17
_TILE_BYTES = 2**29
_BYTES_FOR_EACH_WORKER = 2**28


def largest_tile(layout: Layout, halo: Shape, tile: int | None) -> Shape:
    """The (Z, Y, X) size of a tile: wide beside its halo, yet of bounded memory."""
    if tile is not None:
        if not isinstance(tile, Integral) or tile < 1:
            raise ValueError(f"tile must be a whole number of pixels, or None; got {tile!r}.")
        return (int(tile),) * 3
    extent = np.array(layout.extent.shape)
    wanted = np.maximum(np.multiply(halo, _HALOS_IN_A_TILE), _LEAST_TILE)
    counts = -(-extent // wanted)
    budget = _TILE_BYTES if extent[0] > 1 else _BYTES_FOR_EACH_WORKER
    while _working_bytes(layout, (size := -(-extent // counts)).tolist(), halo) > budget:
        if (size <= halo).all():
            break
        counts[np.argmax(size / np.maximum(halo, 0.5))] += 1  # where the halo adds least
    return tuple(size.tolist())


def _working_bytes(layout: Layout, size: Sequence[int], halo: Shape) -> int:
    """About what Auto, the hungriest method, holds for one tile."""
    held = np.minimum(np.add(size, np.multiply(halo, 2)), layout.extent.shape)
    return layout.samples * (16 * math.prod(held.tolist()) + 28 * math.prod(size))


def denoise_region(
    image: Image,
    layout: Layout,
    fits: Mapping[int, ChannelFit],
    region: Box,
    tile: int | None,
    team: Team,
) -> tuple[Floats, dict[str, NDArray[Any]], int]:
    """Return the denoised region, its maps, and its count of values that are not finite.

    `fits` has the fit for each channel.
    """
    halo = widest_halo(fits)
    boxes = layout.spanned(region).split_evenly(largest_tile(layout, halo, tile))
    # All samples are computed together, so a region's share of them is cut out at the end.
    is_sample = [letter == "S" for letter in layout.axes]
    whole = region.grown(np.multiply(is_sample, layout.samples).tolist()).within(
        Box.of(layout.shape)
    )
    out = np.empty(whole.shape, np.float32)
    map_shape = [1 if sample else n for sample, n in zip(is_sample, whole.shape, strict=True)]
    maps = {name: np.empty(map_shape, kind) for name, kind in fits[0].method.map_types().items()}

    source = Box.of(layout.shape)
    if is_lazy(image) or chunk_shape(image):  # one read, or each tile would decode its chunks again
        source = whole.grown(layout.per_axis(halo, outer=0, samples=0)).within(source)
        image = read(image, source, compact=True)

    def denoise_tile(job: tuple[list[Frame], Box], team: Team) -> int:
        frames, box = job
        fit = fits[layout.channels_of(frames[0])[0]]
        held = box.grown(fit.halo).within(layout.extent)
        parts = (_within(layout.box_of(frame, held), source) for frame in frames)
        raws = [layout.as_tile(read(image, part, compact=True)) for part in parts]
        raw = raws[0] if len(raws) == 1 else np.concatenate(raws, axis=1)
        stacked = (b.grown((0, 0, 0), (len(raws) - 1, 0, 0)) for b in (held, layout.extent, box))
        held, extent, inner = stacked
        estimate = fit.denoise(raw, held, extent, inner, team)
        for index, frame in enumerate(frames):
            target, planes = (
                layout.box_of(frame, box).slices(whole),
                slice(index, index + box.shape[0]),
            )
            layout.as_tile(out[target])[...] = estimate.values[:, planes]
            for name, values in estimate.maps.items():
                layout.as_tile(maps[name][target])[...] = values[planes]
        return estimate.values.size - int(np.count_nonzero(np.isfinite(estimate.values)))

    jobs = [(frames, box) for frames in _batches(layout, region, halo) for box in boxes]
    is_large = _working_bytes(layout, boxes[0].shape, halo) > _BYTES_FOR_EACH_WORKER
    counts = team.divide(denoise_tile, jobs, one_by_one=is_large)
    without_samples = tuple(0 if sample else slice(None) for sample in is_sample)
    maps = {name: values[without_samples] for name, values in maps.items()}
    return out[region.slices(whole)], maps, sum(counts)


def _batches(layout: Layout, region: Box, halo: Shape) -> list[list[Frame]]:
    """Small 2D frames go together, as the planes of one tile, to share Python's cost for a tile."""
    is_flat = layout.extent.shape[0] == 1 and halo[0] == 0
    most = max(1, _BATCH_PIXELS // math.prod(layout.extent.shape)) if is_flat else 1
    by_channel = defaultdict(list)
    for frame in layout.frames(region):
        by_channel[layout.channels_of(frame)].append(frame)
    return [
        frames[first : first + most]
        for frames in by_channel.values()
        for first in range(0, len(frames), most)
    ]


def _within(box: Box, outer: Box) -> Box:
    """`box`, counted from the corner of `outer`."""
    return Box.of(box.shape, tuple(map(sub, box.start, outer.start)))


def widest_halo(fits: Mapping[int, ChannelFit]) -> Shape:
    return tuple(map(max, zip(*(fit.halo for fit in fits.values()), strict=True)))
