"""The weights that a pixel gives to the patches of its search window."""

from functools import partial

import numpy as np
from napari.utils.colormaps import Colormap
from qtpy.QtGui import QHideEvent

from napari_patchwise.figures.methods import kernel_colours, kernel_figure
from napari_patchwise.gui.controls import Note
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.tabs.clicks import ClickPanel
from napari_patchwise.gui.tabs.picture import Picture
from napari_patchwise.pipeline.fitted import LocalKernel
from napari_patchwise.viewer.geometry import pixel_at
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.lineage import layers_with_role
from napari_patchwise.viewer.overlay import Patch, show_overlay

_INVITATION = "Click a pixel of the image to see which patches around it make its estimate."


class KernelPanel(ClickPanel):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._position: tuple[float, ...] | None = None
        self.words, self.picture = Note(), Picture(self.viewer)
        self.rows.addWidget(Note(_INVITATION))
        self.stack_up(self.words, self.picture)

    def pick(self, position: tuple[float, ...]) -> None:
        self._position = position
        self.refresh()

    def compute(self) -> None:
        job = self.setup.job()
        if self._position is None or self.await_fits([job]):
            return
        pixel = pixel_at(self.viewer, job.layer, self._position)
        if pixel is not None:
            self.start(
                (job.key, pixel),
                lambda progress: job.fit(progress).local_kernel(job.stack.data, pixel),
                partial(self._show_kernel, job, pixel),
            )

    def hideEvent(self, event: QHideEvent | None) -> None:
        super().hideEvent(event)
        show_overlay(self.viewer, "kernel", [])

    def _show_kernel(self, job: Job, pixel: tuple[int, ...], kernel: LocalKernel) -> None:
        from matplotlib import colormaps  # slow to import

        weights = kernel.weights[..., 0] if job.layer.rgb else kernel.weights
        own = weights[tuple(i - span.start for i, span in zip(pixel, kernel.region, strict=False))]
        equals = 1 / np.square(weights).sum()
        words = f"This pixel's estimate is as quiet as a mean of {equals:.3g} patches."
        if weights.min() < 0:
            words += (
                " Red patches are added and blue ones subtracted, to follow a slope or an edge."
            )
        role = f"gives {own:.0%} of it" if own >= 0 else "is among those subtracted"
        self.words.say(f"{words} Its own patch, at {pixel}, {role}.")
        self.picture.show_figure(partial(kernel_figure, job.stack.data, kernel, job.stack.axes))
        colours, limits = kernel_colours(kernel)
        colormap = Colormap(colormaps[colours](np.linspace(0, 1, 256)), name=f"{colours} weights")
        look = {"rgb": False, "colormap": colormap, "contrast_limits": limits, "opacity": 0.8}
        if self.viewer.layers[-1] not in layers_with_role(self.viewer, "kernel"):
            show_overlay(self.viewer, "kernel", [])  # a result or the preview would cover it
        show_overlay(self.viewer, "kernel", [Patch(job, kernel.region, weights, look)])
