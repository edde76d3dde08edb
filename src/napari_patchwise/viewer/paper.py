"""The figure for a paper, from the part of some results that is in view."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_patchwise.core.progress import Progress
from napari_patchwise.figures import paper_figure
from napari_patchwise.io import Display
from napari_patchwise.viewer.channels import display_of
from napari_patchwise.viewer.geometry import visible_region
from napari_patchwise.viewer.lineage import LINEAGE
from napari_patchwise.viewer.origin import full_resolution

_MAX_SIDE = 2048


def paper_of(viewer: ViewerModel, results: Sequence[Image]) -> Callable[[Progress], Any]:
    """A task for any thread, which reads the pixels and returns what draws the figure."""
    crops, displays = [], []
    for result in results:
        made = LINEAGE[result]
        if (source := made.source()) is None:
            raise ValueError(f"The source of {result.name} was removed.")
        region = visible_region(viewer, result, _MAX_SIDE)
        if any(region[axis].stop - region[axis].start < 2 for axis in made.layout.plane_axes):
            raise ValueError("The figure needs a view of the YX plane.")
        corner = made.layout.region(made.region).start
        in_source = tuple(
            slice(own.start + at, own.stop + at) for own, at in zip(region, corner, strict=True)
        )
        crops.append(((full_resolution(source), in_source), (full_resolution(result), region)))
        primaries = [
            Display.of_colour(own, result.contrast_limits) for own in ("ff0000", "00ff00", "0000ff")
        ]
        displays += primaries if result.rgb else [display_of(result)]
    stack, plane_axes = made.stack, made.layout.plane_axes
    size = stack.spacing.get("X") if stack.unit else None

    def planes(data: Any, region: tuple[slice, ...]) -> np.ndarray:
        values = np.moveaxis(np.asarray(data[region]), plane_axes, (-2, -1))
        return values.reshape(-1, *values.shape[-2:])[:3]  # without alpha

    def read(progress: Progress) -> Callable[[], Any]:
        raw, denoised = (np.concatenate([planes(*own[side]) for own in crops]) for side in (0, 1))
        return partial(paper_figure, raw, denoised, size, stack.unit or "", displays)

    return read
