"""Show several versions of the part in view: on two sides of a line, or in napari's grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer, Vectors

from napari_patchwise.viewer.geometry import Region, horizontal_axis, placement
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.layers import COVERING, look_of
from napari_patchwise.viewer.lineage import LINEAGE, layers_with_role
from napari_patchwise.viewer.overlay import Patch, show_overlay

Views = Mapping[str, Sequence[Any]]
"""For each version: the pixels of each job's region."""

_LINE_PIXELS = 1.5


class Comparison:
    """Its layers lie above the others. `clear` leaves the viewer as it was."""

    def __init__(self, viewer: ViewerModel, between: Callable[[], None] = lambda: None) -> None:
        self._viewer, self._between = viewer, between
        self._grid_before: dict[str, Any] | None = None
        self._hidden: list[Layer] = []

    def split(self, regions: Mapping[Job, Region], views: Views, share: float) -> None:
        """The first version left of a line at `share` of the width, and the last right of it."""
        self._leave_grid()
        left, right = (list(views.values())[end] for end in (0, -1))
        joined = []
        for job, before, after in zip(regions, left, right, strict=True):
            axis = horizontal_axis(self._viewer, job.layer)
            cut = round(share * before.shape[axis])
            sides = np.split(before, [cut], axis)[0], np.split(after, [cut], axis)[1]
            joined.append(np.concatenate(sides, axis, dtype=np.result_type(after, np.float32)))
        self._show(regions, {" | ".join(views): joined})
        self._draw_line(job, regions[job], axis, cut)

    def grid(self, regions: Mapping[Job, Region], views: Views) -> None:
        """A cell for each version, all with one pan and zoom."""
        viewer, grid = self._viewer, self._viewer.canvas.grid
        show_overlay(viewer, "line", [])
        # A negative stride counts cells from the top of the list, where ours are.
        self._show(regions, dict(reversed(list(views.items()))))
        if self._grid_before is None:
            self._grid_before = {
                name: getattr(grid, name) for name in ("enabled", "stride", "shape")
            }
            ours = layers_with_role(viewer, "comparison")
            self._hidden = [own for own in viewer.layers if own.visible and own not in ours]
            for layer in self._hidden:
                layer.visible = False
        grid.update({"stride": -len(regions), "shape": (-1, -1), "enabled": True})

    def clear(self) -> None:
        self._leave_grid()
        for role in ("line", "comparison"):
            show_overlay(self._viewer, role, [])

    def _leave_grid(self) -> None:
        before, self._grid_before = self._grid_before, None
        if before:
            self._viewer.canvas.grid.update(before)
            while self._hidden:
                self._hidden.pop().visible = True

    def _show(self, regions: Mapping[Job, Region], views: Views) -> None:
        patches = []
        for title, planes in views.items():
            for index, (job, plane) in enumerate(zip(regions, planes, strict=True)):
                own = (
                    {"name": f"{title}: {job.name}"}
                    if index
                    else {"name": title, "blending": COVERING}
                )
                patches.append(Patch(job, regions[job], plane, look_of(job.layer) | own))
        show_overlay(self._viewer, "comparison", patches, self._between)
        for index, layer in enumerate(layers_with_role(self._viewer, "comparison")):
            layer.name_overlay.visible = index % len(regions) == 0

    def _draw_line(self, job: Job, region: Region, axis: int, cut: int) -> None:
        viewer, spans = self._viewer, region[: job.layer.ndim]
        start = np.array([span.start for span in spans], float)
        length = np.array([span.stop - span.start for span in spans], float)
        length[length == 1] = 0
        start -= (length > 0) / 2
        start[axis], length[axis] = start[axis] + cut * (spans[axis].step or 1), 0
        data = np.array([[start, length]])
        width = _LINE_PIXELS / viewer.scene.camera.zoom / abs(job.layer.scale[axis])
        if lines := layers_with_role(viewer, "line"):
            lines[0].data, lines[0].edge_width = data, width
            return
        selected, top = set(viewer.layers.selection), layers_with_role(viewer, "comparison")[-1]
        look = {"edge_color": "yellow", "vector_style": "line", "edge_width": width, "opacity": 1}
        line = Vectors(data, name="split line", blending=COVERING, **look, **placement(job.layer))
        LINEAGE[line] = replace(LINEAGE[top], role="line")
        viewer.add_layer(line)
        viewer.layers.selection = selected
