"""Which layers this plugin made, and from what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import ReferenceType, WeakKeyDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_patchwise.io import Stack
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.viewer.geometry import Region

PASSING = ("preview", "kernel", "comparison", "line")
"""The roles of layers that come and go."""


class AsRun(NamedTuple):
    """A run at its own strength, from which other strengths are made."""

    run: object
    """The same for all the layers of a run."""
    fitted: Fitted
    levels: dict[str, list[Any]]
    """The pyramids of the image, the residual and the maps of σ."""


@dataclass(frozen=True)
class Lineage:
    """How a layer came about. It keeps neither its source nor the source's pixels alive."""

    source: ReferenceType[Layer]
    role: str
    """"image", "residual", the name of a map, "aggregate", or one of `PASSING`."""
    stack: Stack
    """The layer's own pixels, with the axes and calibration of the run."""
    layout: Layout
    """Of the whole source."""
    region: Region | None
    fitted: Fitted | None
    source_type: np.dtype[Any]
    value_line: tuple[float, float] | None = None
    """See `calibration.value_line`."""
    as_run: AsRun | None = None
    channel: int = 0
    """Of `fitted`, if the channels were split after the run."""

    def channel_at(self, pixel: Sequence[int]) -> int:
        """The source's channel at a pixel of a map; for RGB, the first."""
        corner = self.layout.region(self.region).start
        offsets = iter(pixel)
        steps = [0 if axis == "S" else next(offsets) for axis in self.layout.axes]
        return self.channel + self.layout.channel_of(np.add(corner, steps).tolist())


LINEAGE: WeakKeyDictionary[Layer, Lineage] = WeakKeyDictionary()


def layers_with_role(viewer: ViewerModel, *roles: str) -> list[Layer]:
    """From the bottom of the list to its top."""
    return [layer for layer in viewer.layers if layer in LINEAGE and LINEAGE[layer].role in roles]


def made_from(viewer: ViewerModel, source: Layer) -> list[Layer]:
    """The lasting layers that came of a source."""
    made = ((layer, LINEAGE[layer]) for layer in viewer.layers if layer in LINEAGE)
    return [layer for layer, own in made if own.source() is source and own.role not in PASSING]


def result_of(viewer: ViewerModel, source: Layer) -> Layer | None:
    """The denoised layer that is selected, or else shown, or else the latest."""
    results = [own for own in made_from(viewer, source) if LINEAGE[own].role == "image"]
    selected = viewer.layers.selection
    return max(reversed(results), key=lambda own: (own in selected, own.visible), default=None)


def whole_results(viewer: ViewerModel, sources: Sequence[Layer]) -> list[Layer]:
    """The result of each source, or none unless each has one that covers it."""
    found = (result_of(viewer, source) for source in sources)
    whole = [own for own in found if own is not None and LINEAGE[own].region is None]
    return whole if len(whole) == len(sources) else []


def flip(viewer: ViewerModel) -> None:
    """Switch between before and after: for the preview, or else for the results in use."""
    results = layers_with_role(viewer, "image", "aggregate")
    after = (
        layers_with_role(viewer, "preview")
        or [layer for layer in results if layer in viewer.layers.selection]
        or results[-1:]
    )
    show_after = not any(layer.visible for layer in after)
    for layer in after:
        show_instead_of_source(viewer, layer, show_after)


def show_instead_of_source(viewer: ViewerModel, layer: Layer, shown: bool = True) -> None:
    """Show a denoised layer or its source, with no other result of that source in the way."""
    made = LINEAGE[layer]
    source = made.source()
    for other in layers_with_role(viewer, "image", "aggregate"):
        if LINEAGE[other].source() is source:
            other.visible = False
    layer.visible = shown
    if source is not None:
        # Additive channels would show twice as bright, and with their noise.
        source.visible = not (shown and made.region is None and layer.blending == "additive")
