"""Apply the channels' fits to a region, tile by tile."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Excerpt, Floats, chunk_shape
from napari_patchwise.core.box import Box
from napari_patchwise.core.team import Team
from napari_patchwise.pipeline.axes import Frame, Layout
from napari_patchwise.pipeline.preprocess import Place
from napari_patchwise.pipeline.source import Image, is_lazy, read
from napari_patchwise.pipeline.tiling import Tiling

_BATCH_PIXELS = 2**17

Denoised = tuple[Floats, dict[str, NDArray[Any]], int]
Tails = dict[Box, Floats]
"""The planes in which local blocks fade out, by their place in the image."""


def read_tile(
    image: Image, layout: Layout, frames: list[Frame], held: Box
) -> tuple[NDArray[Any], Place]:
    """The raw values of a tile, and their place. Several 2D frames become its planes."""
    boxes = [layout.box_of(frame, held) for frame in frames]
    raws = [layout.as_tile(read(image, box, exact=True)) for box in boxes]
    planes = np.concatenate([layout.as_tile(layout.plane_numbers(box))[0] for box in boxes])
    raw = raws[0] if len(raws) == 1 else np.concatenate(raws, axis=1)
    box, extent = (_stacked(own, len(frames)) for own in (held, layout.extent))
    return raw, Place(box, extent, layout.tile_axes, planes[..., 0, 0])


def _stacked(box: Box, frames: int) -> Box:
    return Box(box.start, (box.stop[0] + frames - 1, *box.stop[1:]))


def denoise_region(
    image: Image, tiling: Tiling, region: Box, team: Team, tails: Tails | None = None
) -> Denoised:
    """Return the denoised region, its maps, and its count of values that are not finite.

    Regions that follow each other in time can share `tails`, so that no block is computed twice.
    """
    tails = {} if tails is None else tails
    if (before := tiling.before(region)) and not all(
        _tail_box(tiling, frame, block) in tails
        for frame in tiling.layout.frames(before)
        for block in tiling.tiles(before)
    ):
        share = len(tiling.tiles(before)) / len(tiling.tiles(before.hull(region)))
        denoise_unfaded(image, tiling, before, team.part(share), tails)
        team = team.part(1 - share)
    out, maps, count = denoise_unfaded(image, tiling, region, team, tails)
    fade_in(out, region, tiling, tails)
    return out, maps, count


def fade_in(out: Floats, region: Box, tiling: Tiling, tails: Tails) -> None:
    """Blend the tails that lie in `region` into its values, and take them out of `tails`."""
    for box in [box for box in tails if all(box.within(region).shape)]:
        assert tiling.local
        shared, axis = box.within(region), tiling.fade_axis
        late, early = out[shared.slices(region)], tails.pop(box)[shared.slices(box)]
        passed = np.ogrid[shared.slices(box)][axis] + 1
        left = (1 - passed / (tiling.local.fade + 1)).astype(np.float32)
        with np.errstate(invalid="ignore"):  # infinity minus itself
            np.add(late, left * (early - late), out=late, where=early != late)


def _tail_box(tiling: Tiling, frame: Frame, block: Box) -> Box:
    assert tiling.local
    tail = block.along(0, block.stop[0], tiling.local.with_tail(block).stop[0])
    return tiling.layout.box_of(frame, tail)


def denoise_unfaded(
    image: Image, tiling: Tiling, region: Box, team: Team, tails: Tails
) -> Denoised:
    """Each pixel from its own block alone. What the blocks give past their ends goes to `tails`."""
    layout, declared = tiling.layout, tiling.fits[0].method.maps
    fits = {fit.channels: fit for fit in tiling.fits}
    # All samples are computed together, so a region's share of them is cut out at the end.
    samples = layout.per_axis((0,) * len(layout.span_axes), 0, layout.samples)
    whole = region.grown(samples).within(Box.of(layout.shape))
    out = np.empty(whole.shape, tiling.dtype)
    maps = {own.name: np.empty(own.shape(whole.shape, layout.axes), own.dtype) for own in declared}
    lacked = {
        own.name: [at for at, axis in enumerate(layout.axes) if axis not in own.axes(layout.axes)]
        for own in declared
    }
    if is_lazy(image) or chunk_shape(image):  # one read, or each tile would decode its chunks again
        held = tiling.needed_unfaded(region)
        image = Excerpt(np.asarray(image[held.slices()]), held, layout.shape)

    def denoise_tile(task: tuple[list[Frame], Box], team: Team) -> int:
        frames, box = task
        fit = fits[layout.channels_of(frames[0])]
        held = fit.needed(box, layout.extent, layout.tile_axes)
        given = tiling.local.with_tail(box) if tiling.local and fit.has_noise else box
        estimate = fit.denoise(
            *read_tile(image, layout, frames, held), _stacked(given, len(frames)), team
        )
        if given != box:
            tail = _tail_box(tiling, frames[0], box)
            tails[tail] = np.empty(tail.shape, tiling.dtype)
            layout.as_tile(tails[tail])[...] = estimate.values[:, box.shape[0] :]
        box, count = box.within(layout.spanned(region)), 0
        for index, frame in enumerate(frames):
            target = layout.box_of(frame, box).slices(whole)
            planes: Any = (
                ...,
                *box.along(0, box.start[0] + index, box.stop[0] + index).slices(given),
            )
            count += int(np.count_nonzero(~np.isfinite(estimate.values[planes])))
            layout.as_tile(out[target])[...] = estimate.values[planes]
            for name, values in estimate.maps.items():
                with_all_axes = np.expand_dims(maps[name], lacked[name])
                layout.as_tile(with_all_axes[target])[...] = values[planes]
        return count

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
    is_flat = layout.tile_axes == "QYX" and not tiling.local
    most = max(1, _BATCH_PIXELS // math.prod(layout.extent.shape)) if is_flat else 1
    by_channel = defaultdict(list)
    for frame in layout.frames(region):
        by_channel[layout.channels_of(frame)].append(frame)
    return [
        frames[first : first + most]
        for frames in by_channel.values()
        for first in range(0, len(frames), most)
    ]
