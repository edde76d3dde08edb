"""Layers that come and go, such as the preview."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_patchwise.viewer.geometry import Region, placement
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.layers import derived_layer
from napari_patchwise.viewer.lineage import LINEAGE, layers_with_role


class Patch(NamedTuple):
    """Pixels to lay on a region of a job's layer, with the options of their layer."""

    job: Job
    region: Region
    data: Any
    look: dict[str, Any]


def show_overlay(
    viewer: ViewerModel,
    role: str,
    patches: Sequence[Patch],
    between: Callable[[], None] = lambda: None,
) -> None:
    """Make `patches` the viewer's only layers of this role. The selection stays as it is.

    `between` is called after each layer that comes or goes, which takes napari a tenth of a second.
    """
    shown = layers_with_role(viewer, role)
    if [(LINEAGE[layer].source(), layer.data.ndim) for layer in shown] == [
        (patch.job.layer, patch.data.ndim) for patch in patches
    ]:
        for layer, patch in zip(shown, patches, strict=True):
            _update(layer, patch)
        return
    selected = [layer for layer in viewer.layers.selection if layer not in shown]
    for layer in shown:
        del LINEAGE[layer]  # tells listeners that the user did not remove it
        viewer.layers.remove(layer)
        between()
    for job, region, data, own in patches:
        look: dict[str, Any] = {"name": f"{job.name} {role}"} | own
        viewer.add_layer(derived_layer(job, data, region, role, **look))
        between()
    viewer.layers.selection = selected


def _update(layer: Layer, patch: Patch) -> None:
    layer.data = patch.data
    for name, value in (placement(patch.job.layer, patch.region) | patch.look).items():
        held = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if name != "rgb" and not np.array_equal(held, value):  # each change redraws the layer
            setattr(layer, name, value)
    LINEAGE[layer] = replace(LINEAGE[layer], region=patch.region)
