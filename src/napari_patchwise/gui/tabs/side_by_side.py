"""Versions of the part in view, compared in the viewer itself."""

from functools import partial
from typing import Any

import numpy as np
from napari.utils.events import Event
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QSlider, QWidget

from napari_patchwise.core.progress import Progress, portion
from napari_patchwise.gui.controls import choice, form_layout, keep_painting, row, set_tip
from napari_patchwise.gui.forms.layer_choice import LayerChoice
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.panel import Panel
from napari_patchwise.methods import METHODS
from napari_patchwise.pipeline.channel_fit import blended
from napari_patchwise.viewer.comparison import Comparison, Views
from napari_patchwise.viewer.geometry import Region, thinned, visible_region
from napari_patchwise.viewer.inspection import MAX_SIDE
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.lineage import LINEAGE, whole_results
from napari_patchwise.viewer.origin import full_resolution

RAW, RESULT, REFERENCE = "Raw", "Result", "Reference"
OFF, SPLIT, PAIR, GRID = "Off", "Split line", "Side by side", "Grid of all methods"
# Layers that exist are only read. Past a screen's width, every second or fourth pixel does.
_WIDEST_READ, _WIDEST_SHOWN = 8192, 2048
_LINE_STEPS = 1000


class SideBySide(Panel):
    """This widget's method runs as it is set, and the others at their defaults."""

    follows_view = True
    began = Signal()

    def __init__(self, setup: Setup, reference: LayerChoice) -> None:
        super().__init__(setup)
        self._reference, self._comparison = reference, Comparison(self.viewer, keep_painting)
        self._shown: tuple[dict[Job, Region], Views] | None = None
        self.mode = choice("Shown in the viewer, where it follows pan, zoom and the sliders.")
        self.mode.addItems([OFF, SPLIT, PAIR, GRID])
        self.left, self.right = sides = choice("On the left."), choice("On the right.")
        for side, first in zip(sides, (RAW, setup.method_type.title), strict=True):
            side.addItems([RAW, RESULT, *(own.title for own in METHODS.values()), REFERENCE])
            side.setCurrentText(first)
        self.line = QSlider(Qt.Orientation.Horizontal)
        self.line.setRange(0, _LINE_STEPS)
        self.line.setValue(_LINE_STEPS // 2)
        set_tip(self.line, "Moves the line across the view.")
        form, self._sides = QWidget(), row(*sides)
        self._form = form_layout(form)
        self._form.addRow("In the viewer", self.mode)
        self._form.addRow("Left, right", self._sides)
        self._form.addRow("Line", self.line)
        self.rows.addWidget(form)
        self.rows.addWidget(self.note)
        self.mode.currentIndexChanged.connect(self._switched)
        self.line.valueChanged.connect(self._draw)
        for changed in (
            *(own.currentIndexChanged for own in sides),
            reference.changed,
            setup.strength_moved,
        ):
            changed.connect(self._settings_changed)
        self.viewer.layers.events.removed.connect(self._layer_removed)
        self._switched()

    def switch_off(self) -> None:
        self.mode.setCurrentText(OFF)

    def is_wanted(self) -> bool:
        return self.mode.currentText() != OFF

    def compute(self) -> None:
        if self.viewer.dims.ndisplay == 3:
            raise ValueError("Comparing needs napari's 2D view.")
        jobs, titles = self.setup.jobs(), [self.left.currentText(), self.right.currentText()]
        if self.mode.currentText() == GRID:
            titles = [RAW, *(own.title for own in METHODS.values())]
            titles += [REFERENCE] * (self._reference.layer is not None)
        versions = {title: self._version(title, jobs) for title in titles}
        runs = [own for version in versions.values() for own in version if isinstance(own, Job)]
        if self.await_fits(runs):
            return
        regions = {}
        for job in jobs:
            region = visible_region(self.viewer, job.layer, MAX_SIDE if runs else _WIDEST_READ)
            for run in runs:
                region = run.affordable(region)
            regions[job] = thinned(region, _WIDEST_SHOWN)

        def read(progress: Progress) -> Views:
            views = {}
            for index, (title, version) in enumerate(versions.items()):
                step = portion(progress, index / len(versions), (index + 1) / len(versions))
                views[title] = list(map(partial(_pixels, step), version, regions.values()))
            return views

        def show(views: Views) -> None:
            self._shown = regions, views
            self._draw()

        sources = [
            [own.key if isinstance(own, Job) else id(own) for own in each]
            for each in versions.values()
        ]
        key = sources, titles, list(regions.values()), self.setup.share
        if key == self._started:
            self._draw()  # the line keeps its width on screen
        self.start(key, read, show)

    def fail(self, cause: str) -> None:
        self._clear()
        super().fail(cause)

    def hideEvent(self, event: QHideEvent | None) -> None:
        if event and not event.spontaneous():  # not just minimised
            self.switch_off()

    def _version(self, title: str, jobs: list[Job]) -> list[Any]:
        """For each job: the pixels of a layer, or a job that computes them."""
        if title == RAW:
            return [job.stack.data for job in jobs]
        if title == RESULT:
            if not (results := whole_results(self.viewer, [job.layer for job in jobs])):
                raise ValueError("There is no result of the whole layer yet. Press Run first.")
            return list(map(full_resolution, results))
        if title == REFERENCE:
            truth = self._reference.layer
            if truth is None or [truth.data.shape] != [job.layer.data.shape for job in jobs]:
                raise ValueError("Choose one layer, and a Reference of the same shape.")
            return [full_resolution(truth)]
        (kind,) = (own for own in METHODS.values() if own.title == title)
        return jobs if kind is self.setup.method_type else [job.with_method(kind()) for job in jobs]

    def _draw(self) -> None:
        shown, self._shown = self._shown, None  # timers fire between new layers, and must not draw
        if shown and self.mode.currentText() == SPLIT:
            self._comparison.split(*shown, self.line.value() / _LINE_STEPS)
        elif shown:
            self._comparison.grid(*shown)
        self._shown = shown

    def _clear(self) -> None:
        self._shown = None
        self._comparison.clear()

    def _switched(self) -> None:
        mode = self.mode.currentText()
        self._form.setRowVisible(self._sides, mode in (SPLIT, PAIR))
        self._form.setRowVisible(self.line, mode == SPLIT)
        self.stop()
        self.note.say("")
        self._shown = None
        if mode == OFF:
            self._clear()
        else:
            self.began.emit()
            self.refresh()

    def _layer_removed(self, event: Event) -> None:
        if event.value in LINEAGE and LINEAGE[event.value].role in ("comparison", "line"):
            self.switch_off()


def _pixels(progress: Progress, source: Any, region: Region) -> Any:
    if not isinstance(source, Job):
        return np.asarray(source[region])
    return blended(
        np.asarray(source.stack.data[region]), source.view(region, progress), source.recipe.strength
    )
