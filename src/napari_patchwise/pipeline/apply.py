"""Apply the channels' fits to a region, tile by tile."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats, chunk_shape
from napari_patchwise.core.box import Box
from napari_patchwise.core.team import Team
from napari_patchwise.pipeline.axes import Frame, Layout
from napari_patchwise.pipeline.preprocess import Place
from napari_patchwise.pipeline.source import Image, is_lazy, read
from napari_patchwise.pipeline.tiling import Tiling

_BATCH_PIXELS = 2**17


def read_tile(
    image: Image, layout: Layout, frames: list[Frame], held: Box
) -> tuple[NDArray[Any], Place]:
    """The raw values of a tile, and their place. Several 2D frames become its planes."""
    boxes = [layout.box_of(frame, held) for frame in frames]
    raws = [layout.as_tile(read(image, box, compact=True)) for box in boxes]
    planes = np.concatenate([layout.as_tile(layout.plane_numbers(box))[0] for box in boxes])
    raw = raws[0] if len(raws) == 1 else np.concatenate(raws, axis=1)
    box, extent = (_stacked(own, len(frames)) for own in (held, layout.extent))
    return raw, Place(box, extent, layout.tile_axes, planes[..., 0, 0])


def _stacked(box: Box, frames: int) -> Box:
    return Box(box.start, (box.stop[0] + frames - 1, *box.stop[1:]))


def denoise_region(
    image: Image, tiling: Tiling, region: Box, team: Team
) -> tuple[Floats, dict[str, NDArray[Any]], int]:
    """Return the denoised region, its maps, and its count of values that are not finite."""
    layout, declared = tiling.layout, tiling.fits[0].method.maps
    fits = {fit.channels: fit for fit in tiling.fits}
    # All samples are computed together, so a region's share of them is cut out at the end.
    samples = layout.per_axis((0,) * len(layout.span_axes), 0, layout.samples)
    whole = region.grown(samples).within(Box.of(layout.shape))
    out = np.empty(whole.shape, np.float32)
    maps = {own.name: np.empty(own.shape(whole.shape, layout.axes), own.dtype) for own in declared}
    lacked = {
        own.name: [at for at, axis in enumerate(layout.axes) if axis not in own.axes(layout.axes)]
        for own in declared
    }
    if is_lazy(image) or chunk_shape(image):  # one read, or each tile would decode its chunks again
        image = tiling.read(image, region)

    def denoise_tile(task: tuple[list[Frame], Box], team: Team) -> int:
        frames, box = task
        fit = fits[layout.channels_of(frames[0])]
        raw, place = read_tile(image, layout, frames, fit.needed(box, layout.extent))
        estimate = fit.denoise(raw, place, _stacked(box, len(frames)), team)
        for index, frame in enumerate(frames):
            target = layout.box_of(frame, box).slices(whole)
            planes: Any = (..., *Box.of(box.shape, (index, *[0] * len(box.shape[1:]))).slices())
            layout.as_tile(out[target])[...] = estimate.values[planes]
            for name, values in estimate.maps.items():
                with_all_axes = np.expand_dims(maps[name], lacked[name])
                layout.as_tile(with_all_axes[target])[...] = values[planes]
        return estimate.values.size - int(np.count_nonzero(np.isfinite(estimate.values)))

    boxes = tiling.tiles(region)
    tasks = [(frames, box) for frames in _batches(tiling, region) for box in boxes]
    counts = team.divide(denoise_tile, tasks, one_by_one=tiling.is_tile_large)
    wanted = region.slices(whole)
    for name, axes in lacked.items():
        maps[name] = maps[name][tuple(own for at, own in enumerate(wanted) if at not in axes)]
    return out[wanted], maps, sum(counts)


def _batches(tiling: Tiling, region: Box) -> list[list[Frame]]:
    """Small 2D frames go together, as the planes of one tile, to share Python's cost for a tile."""
    layout = tiling.layout
    is_flat = layout.tile_axes == "QYX" and not tiling.is_anchored
    most = max(1, _BATCH_PIXELS // math.prod(layout.extent.shape)) if is_flat else 1
    by_channel = defaultdict(list)
    for frame in layout.frames(region):
        by_channel[layout.channels_of(frame)].append(frame)
    return [
        frames[first : first + most]
        for frames in by_channel.values()
        for first in range(0, len(frames), most)
    ]
