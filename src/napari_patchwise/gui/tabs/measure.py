"""The mean intensity of drawn regions, in the raw data and in the result."""

from functools import partial

import numpy as np
from napari.layers import Labels, Shapes
from napari.utils.events import Event
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QCheckBox, QLabel, QSpinBox, QWidget

from napari_patchwise.core.progress import Progress
from napari_patchwise.diagnostics.traces import Traces
from napari_patchwise.figures.traces import MOST_PLOTTED, traces_figure
from napari_patchwise.gui.controls import (
    Note,
    NumberEdit,
    button,
    choice,
    fill,
    form_layout,
    row,
    set_tip,
)
from napari_patchwise.gui.dialogs import ask_to_save
from napari_patchwise.gui.forms.fields import LARGEST_INTEGER
from napari_patchwise.gui.forms.layer_choice import LayerChoice
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.panel import Panel
from napari_patchwise.gui.runner import Runner
from napari_patchwise.gui.table import Table
from napari_patchwise.gui.tabs.picture import Picture
from napari_patchwise.viewer.geometry import current_plane
from napari_patchwise.viewer.lineage import LINEAGE, whole_results
from napari_patchwise.viewer.measuring import measure_layers, measured_stack, regions_of
from napari_patchwise.viewer.origin import full_resolution
from napari_patchwise.viewer.output import file_stem

_ALONG = {"T": "Time", "Q": "The unnamed axis", "Z": "Depth", "C": "Channel", "S": "Colour"}
_INVITATION = "Draw regions in a Shapes layer, or paint or open a Labels layer."
_EDITS = ("data", "paint", "features", "inserted", "removed", "visible")


class MeasurePanel(Panel):
    follows_view = True

    def __init__(self, setup: Setup, runner: Runner) -> None:
        super().__init__(setup)
        self._runner, self._edits = runner, 0
        self._measured: Traces | None = None
        self._plotted: object = None
        self.traces: Traces | None = None
        tip = "A shape, or a label painted in one frame, holds for all frames."
        self.regions = LayerChoice(self.viewer, tip, kinds=(Labels, Shapes))
        self.along = choice("The axis to plot along. The sliders choose the rest.")
        self.channel = choice("The channel to plot. The table has them all.")
        self.is_relative, self.baseline = QCheckBox("ΔF/F"), QSpinBox()
        set_tip(self.is_relative, "(F − F₀) / (F₀ − dark level), for each region.")
        self.baseline.setRange(0, LARGEST_INTEGER)
        self.baseline.setSpecialValueText("median")
        self.baseline.setPrefix("first ")
        self.baseline.setSizePolicy(self.along.sizePolicy())
        set_tip(self.baseline, "F₀: each trace's median, or the mean of its first frames.")
        self.dark = NumberEdit("Dark level", "0")
        set_tip(self.dark, "The intensity with no light: the camera's offset, or the background.")
        form = QWidget()
        self._form = form_layout(form)
        self._form.addRow("Regions", self.regions)
        self._form.addRow("Along", row(self.along, self.channel))
        self._relative = row(
            QLabel("F₀"), self.baseline, QLabel("Dark"), self.dark, stretched=self.baseline
        )
        self.dark.setMaximumWidth(8 * self.fontMetrics().averageCharWidth())
        self._form.addRow(self.is_relative, self._relative)
        self.rows.addWidget(form)
        self.words, self.picture, self.table = Note(), Picture(self.viewer), Table()
        self.table.setFixedHeight(6 * self.fontMetrics().height())
        tip = "A row for each region, frame, plane and channel."
        self.save_button = button("Save as CSV…", tip, partial(runner.attempt, self._save))
        self.stack_up(self.picture, self.words, self.save_button, self.table)
        self.channel.hide()
        self._relative.setEnabled(False)
        self.is_relative.toggled.connect(self._relative.setEnabled)
        for changed in (
            self.regions.changed,
            self.along.currentIndexChanged,
            self.channel.currentIndexChanged,
            self.is_relative.toggled,
            self.baseline.valueChanged,
            self.dark.textChanged,
        ):
            changed.connect(self._settings_changed)
        self.viewer.layers.events.connect(self._layer_changed)
        self.viewer.layers.selection.events.changed.connect(self._settings_changed)

    def compute(self) -> None:
        jobs, drawn = self.setup.jobs(), self.regions.layer
        stack = measured_stack(jobs)
        along = self._offer([letter for letter in _ALONG if stack.length(letter) > 1])
        if drawn is None or (isinstance(drawn, Shapes) and not drawn.nshapes):
            self.stop()
            self.fail(_INVITATION)
            self.note.say(_INVITATION)
            return
        results = whole_results(self.viewer, [job.layer for job in jobs])
        made = [(own.unique_id, LINEAGE[own].fitted) for own in results]
        key = [job.key for job in jobs], made, drawn.unique_id, self._edits, along
        if key == self._started:
            self._show(self._measured)
            return
        regions, pixels = regions_of(self.viewer, drawn, jobs[0]), [*map(full_resolution, results)]
        self._measured, layers = None, self.viewer.layers
        if any(layers.index(own) > layers.index(drawn) for own in results):  # they would hide it
            layers.move(layers.index(drawn), len(layers))
        self.start(key, partial(measure_layers, jobs, stack, pixels, regions, along), self._show)

    def _offer(self, letters: list[str]) -> str:
        if letters != [self.along.itemData(index) for index in range(self.along.count())]:
            with QSignalBlocker(self.along):
                self.along.clear()
                for letter in letters:
                    self.along.addItem(_ALONG[letter], letter)
        self.along.setEnabled(len(letters) > 1)
        return self.along.currentData() or ""

    def _show(self, traces: Traces | None) -> None:
        self._measured = traces
        if traces is None:
            return
        count, dark = self.baseline.value(), self.dark.value() or 0
        relative = self.is_relative.isChecked() and (slice(count) if count else None, dark)
        at = self._sliders(traces)
        if (traces, relative, at) == self._plotted:
            return
        self._plotted = traces, relative, at
        traces = self.traces = traces.relative(*relative) if relative else traces
        self.picture.show_figure(partial(traces_figure, traces, at) if traces.along else None)
        self.table.show_rows(
            traces.header,
            len(traces.rows),
            lambda row: [column[0] for column in traces.columns(slice(row, row + 1))],
        )
        words = "Raw means ± 1 standard error"
        words += (
            ". Run to add the result." if traces.denoised is None else "; lines are the result."
        )
        if len(traces.regions) > MOST_PLOTTED:
            words += f" The plot has {MOST_PLOTTED} of {len(traces.regions)} regions."
        if relative and np.isnan(traces.raw[traces.pixels > 0]).any():
            words += " Some F₀ are not above the dark level."
        self.words.say(words)

    def _sliders(self, traces: Traces) -> dict[str, int]:
        """The plane in view. Channels that are layers have a list in place of a slider."""
        jobs = self.setup.jobs()
        plane = current_plane(self.viewer, jobs[0].layer)
        at = {axis: span.start for axis, span in zip(jobs[0].stack.axes, plane, strict=True)}
        is_listed = len(jobs) > 1 and traces.along != "C"
        fill(self.channel, list(traces.scales["C"][1]) if is_listed else [])
        return at | ({"C": self.channel.currentIndex()} if is_listed else {})

    def _save(self) -> None:
        traces, stem = self.traces, file_stem(self.setup.input.chosen().name)
        if traces and (path := ask_to_save(self, self.viewer, "Save the means", stem, ".csv")):

            def save(_: Progress) -> None:
                traces.save(path, overwrite=True)

            self._runner.start(save, lambda _: f"Saved {path}.")

    def _layer_changed(self, event: Event) -> None:
        if event.type in _EDITS:
            self._edits += event.sources[0] is self.regions.layer and event.type != "visible"
            self._settings_changed()
