"""Choose the bounded, seeded crops that a fit learns from."""

import math
from collections.abc import Sequence

import numpy as np

from napari_patchwise.core.box import Box, Shape
from napari_patchwise.pipeline.axes import Frame, Layout

_CROP_SIDE = 128


def choose_crops(
    layout: Layout,
    channels: Frame,
    stack_axes: Sequence[int | None],
    planes: int,
    pixels: int,
    seed: int,
) -> list[Box]:
    """Return boxes over all axes with about `pixels` pixels of the channels of one frame.

    A box has up to `planes` planes along each of `stack_axes`. If the channels have no more
    than `pixels` pixels, the boxes are whole planes or stacks, and cover them.
    """
    corner = layout.box_of(channels, layout.extent).start
    is_fixed = [axis in layout.channel_axes for axis in range(len(corner))]
    lengths = [1 if fixed else n for fixed, n in zip(is_fixed, layout.shape, strict=True)]
    everything = math.prod(lengths) <= pixels
    crop = [1] * len(lengths)
    for axis in layout.plane_axes:
        crop[axis] = lengths[axis] if everything else min(lengths[axis], _CROP_SIDE)
    for axis in (axis for axis in stack_axes if axis is not None):
        crop[axis] = lengths[axis] if everything else min(lengths[axis], planes)

    grid = [length // side for length, side in zip(lengths, crop, strict=True)]
    cells = math.prod(grid)
    stretched = math.prod(lengths) / cells
    count = cells if everything else min(cells, max(1, round(pixels / stretched)))
    # One cell from each of `count` equal stretches, so that no part of a long stack is missed.
    bounds = [cells * index // count for index in range(count + 1)]
    chosen = np.random.default_rng(seed).integers(bounds[:-1], bounds[1:])

    def box_at(cell: Shape) -> Box:
        spans = [
            (start + n * i // parts, start + n * (i + 1) // parts) if not is_sample else (0, full)
            for start, n, parts, i, is_sample, full in zip(
                np.multiply(corner, is_fixed).tolist(),
                lengths,
                grid,
                cell,
                [axis == layout.sample_axis for axis in range(len(cell))],
                layout.shape,
                strict=True,
            )
        ]
        return Box(*zip(*spans, strict=True))

    return [box_at(cell) for cell in np.transpose(np.unravel_index(chosen, grid)).tolist()]
