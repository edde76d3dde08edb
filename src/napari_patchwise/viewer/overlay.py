"""Layers that come and go, such as the preview."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from napari.components import ViewerModel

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


def show_overlay(viewer: ViewerModel, role: str, patches: Sequence[Patch]) -> None:
    """Make `patches` the viewer's only layers of this role. The selection stays as it is."""
    shown = layers_with_role(viewer, role)
    if [(LINEAGE[layer].source(), layer.data.ndim) for layer in shown] == [
        (patch.job.layer, patch.data.ndim) for patch in patches
    ]:
        for layer, (job, region, data, look) in zip(shown, patches, strict=True):
            layer.data = data
            for name, value in (placement(job.layer, region) | look).items():
                # Each change redraws the layer.
                if name != "rgb" and not np.array_equal(_plain(getattr(layer, name)), value):
                    setattr(layer, name, value)
            LINEAGE[layer] = replace(LINEAGE[layer], region=region)
        return
    selected = [layer for layer in viewer.layers.selection if layer not in shown]
    for layer in shown:
        del LINEAGE[layer]  # tells listeners that the user did not remove it
        viewer.layers.remove(layer)
    for job, region, data, look in patches:
        viewer.add_layer(derived_layer(job, data, region, role, name=f"{job.name} {role}", **look))
    viewer.layers.selection = selected


def _plain(value: Any) -> Any:
    return getattr(value, "affine_matrix", value)
