"""The live preview of what is in view."""

from typing import ClassVar
from weakref import WeakSet

import numpy as np
from napari.utils.events import Event
from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QCheckBox

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.progress import Progress
from napari_patchwise.gui.controls import button, keep_painting, row, set_tip
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.panel import Panel
from napari_patchwise.pipeline.channel_fit import blended
from napari_patchwise.viewer.geometry import Region, visible_region
from napari_patchwise.viewer.job import Job, each_with_progress
from napari_patchwise.viewer.layers import COVERING, look_of
from napari_patchwise.viewer.lineage import LINEAGE, flip, layers_with_role
from napari_patchwise.viewer.overlay import Patch, show_overlay

FLIP_KEY = "B"
MAX_SIDE = 2048
# Before and after must look alike.
_MIRRORED = ("contrast_limits", "colormap", "gamma")

_View = tuple[Job, Region, Floats, Floats]
"""The raw pixels of a region, and those at full strength."""


class Preview(Panel):
    """A switch for the preview, and the flip between before and after."""

    follows_view = True
    _all: ClassVar[WeakSet["Preview"]] = WeakSet()

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._views: list[_View] = []
        self._blended = 1.0
        setup.strength_moved.connect(self._strength_moved)
        self.switch = QCheckBox("Live preview")
        set_tip(
            self.switch,
            f"Denoise the part of the plane that is in view, up to {MAX_SIDE} pixels across, "
            "with the very pixels that Run will give.",
        )
        self.switch.toggled.connect(self._switched)
        tip = "Hide or show the preview, or else the selected result."
        flipper = button(f"Before / after ({FLIP_KEY})", tip, self.flip)
        self.rows.addWidget(row(self.switch, flipper))
        self.rows.addWidget(self.note)
        self.viewer.bind_key(FLIP_KEY, flip, overwrite=True)
        self.viewer.layers.events.connect(self._layer_changed)

    def switch_off(self) -> None:
        self.switch.setChecked(False)

    def is_wanted(self) -> bool:
        return self.switch.isChecked()

    def compute(self) -> None:
        try:
            jobs = self.setup.jobs()
        except (ValueError, TypeError):
            self.stop()
            self.fail("")  # the forecast, just below, tells the cause
            return
        if self.viewer.dims.ndisplay == 3:  # a plane would hide the volume
            raise ValueError("The preview needs napari's 2D view.")
        if self.await_fits(jobs):
            return
        regions = {
            job: job.affordable(visible_region(self.viewer, job.layer, MAX_SIDE)) for job in jobs
        }

        def denoise(progress: Progress) -> list[_View]:
            return [
                (
                    job,
                    regions[job],
                    np.asarray(job.stack.data[regions[job]]),
                    job.view(regions[job], step),
                )
                for job, step in each_with_progress(jobs, progress)
            ]

        def show(views: list[_View]) -> None:
            self._views = views
            self._blend()

        if not self.worker.is_busy and self._views and self._blended != self.setup.share:
            self._blend()
        self.start([(job.key, region) for job, region in regions.items()], denoise, show)

    def _blend(self) -> None:
        share = self._blended = self.setup.share
        patches = [
            Patch(job, region, blended(raw.astype(full.dtype), full, share), look_of(job.layer))
            for job, region, raw, full in self._views
        ]
        patches[0].look["blending"] = COVERING
        show_overlay(self.viewer, "preview", patches, keep_painting)

    def _strength_moved(self) -> None:
        if self._views:
            self._blend()

    def fail(self, cause: str) -> None:
        self._views = []
        show_overlay(self.viewer, "preview", [])
        super().fail(cause)

    def hideEvent(self, event: QHideEvent | None) -> None:
        if event and not event.spontaneous():  # not just minimised
            self.switch_off()

    def flip(self) -> None:
        flip(self.viewer)

    def _switched(self, on: bool) -> None:
        if on:
            for other in [each for each in self._all if each.viewer is self.viewer]:
                other.switch_off()
            self._all.add(self)
            self.refresh()
        else:
            self._all.discard(self)
            self._views = []
            self.stop()
            self.note.say("")
            between = keep_painting if self.isVisible() else lambda: None  # not while closing
            show_overlay(self.viewer, "preview", [], between)

    def _layer_changed(self, event: Event) -> None:
        if event.type == "removed":
            if event.value in LINEAGE and LINEAGE[event.value].role == "preview":
                self.switch_off()
        elif event.type in _MIRRORED and self.switch.isChecked():
            source = event.sources[0]
            for layer in layers_with_role(self.viewer, "preview"):
                if LINEAGE[layer].source() is source:
                    setattr(layer, event.type, getattr(source, event.type))
