"""What the chosen layer's axes mean."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from napari.layers import Image
from qtpy.QtCore import QObject, QSignalBlocker, Signal
from qtpy.QtWidgets import QFormLayout, QLabel, QLineEdit

from napari_patchwise.gui.controls import Note, NumberEdit, choice, row, set_tip
from napari_patchwise.gui.forms.layer_choice import LayerChoice
from napari_patchwise.io import Stack
from napari_patchwise.io.batch.recipes import axes_for
from napari_patchwise.methods import Method
from napari_patchwise.pipeline.axes import MOST_Q_CHANNELS, Layout, method_takes, span_within
from napari_patchwise.pipeline.fitted import Recipe
from napari_patchwise.viewer.calibration import find_axes, has_scale, read_layer
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.paragraph import spanned_in_words

_SPANS = {
    "YX": "Plane by plane",
    "QYX": "Along the unnamed axis",
    "ZYX": "In 3D",
    "TYX": "Across time",
    "TZYX": "Across time and in 3D",
    "TQYX": "Across time and the unnamed axis",
    "QZYX": "In 3D and along the unnamed axis",
    "CYX": "Joining the channels",
    "CZYX": "Joining the channels, in 3D",
}
_EVIDENCE = {
    "labels": "from the layer",
    "header": "from the file",
    "guess": "a guess",
    "chosen": "as set here",
}


class AxesForm(QObject):
    """Rows for the axes, the span of patches and the voxel size."""

    changed = Signal()

    def __init__(
        self, layer_choice: LayerChoice, method: type[Method], layout: QFormLayout
    ) -> None:
        super().__init__(layout)
        self._choice, self._method, self._layout = layer_choice, method, layout
        self._watched: Image | None = None
        self._found = ("", "guess")
        # It shapes the patches, and is no calibration of this layer.
        self._recipe_spacing: dict[str, float] | None = None
        self.letters = QLineEdit()
        set_tip(
            self.letters,
            "One letter an axis, in order: T time, C channel, Z depth, Y, X, S colour samples, "
            "Q anything else.",
        )
        self.hint = Note()
        self.span = choice(
            "What a pixel may draw on. Depth, time and joined channels remove more noise; "
            "plane by plane never mixes planes or frames."
        )
        self.voxel = {axis: NumberEdit(f"Voxel size along {axis}") for axis in "ZYX"}
        self._sides = {axis: row(QLabel(axis), edit) for axis, edit in self.voxel.items()}
        self._voxel_label, self._voxel_row = QLabel(), row(*self._sides.values())
        self._voxel_row.setStyleSheet("QLabel { padding: 0 }")
        set_tip(self._voxel_row, "Along Z, Y and X. 3D patches follow it, and saved files keep it.")
        layout.addRow("Axes", self.letters)
        layout.addRow(self.hint)
        layout.addRow("Denoise", self.span)
        layout.addRow(self._voxel_label, self._voxel_row)

        self._choice.changed.connect(self._read_layer)
        self.letters.textChanged.connect(self._read_axes)
        self.span.currentIndexChanged.connect(self._name_spanned_axis)
        for edit in self.voxel.values():
            edit.textChanged.connect(self._voxel_changed)
        self._read_layer()

    def stack_of(self, layer: Image) -> Stack:
        """A layer as the form describes it. One of another shape than the chosen keeps its axes."""
        chosen = self._choice.layer
        if chosen is None or layer.data.shape != chosen.data.shape:
            return read_layer(layer)
        stack = read_layer(layer, Layout.of(layer.data.shape, self.letters.text()).axes)
        if has_scale(layer):
            return stack
        sizes = {axis: self.voxel[axis].value() for axis in stack.axes if axis in "ZYX"}
        typed = {axis: size for axis, size in sizes.items() if size is not None}
        return replace(stack, spacing=typed, unit=stack.unit or ("µm" if typed else None))

    def job(self, layer: Image, method: Method, **options: Any) -> Job:
        stack = self.stack_of(layer)
        span = span_within(self.span.currentData() or "YX", stack.axes)
        return Job.of(layer, stack, method, self._recipe_spacing, span=span, **options)

    def set_recipe(self, recipe: Recipe) -> None:
        """Take a recipe's axes, span and spacing as the command would for this layer's file."""
        if (layer := self._choice.layer) is None:
            return
        axes, _ = axes_for(recipe, read_layer(layer))
        self.letters.setText(axes)
        if recipe.span:
            self.span.setCurrentIndex(max(self.span.findData(span_within(recipe.span, axes)), 0))
        self._recipe_spacing = recipe.as_asked().spacing
        self.changed.emit()

    def _voxel_changed(self) -> None:
        self._recipe_spacing = None
        self.changed.emit()

    def _read_layer(self) -> None:
        layer = self._choice.layer
        self._watch(layer)
        self._found = ("", "guess") if layer is None else find_axes(layer)
        with QSignalBlocker(self.letters):
            self.letters.setText(self._found[0])
        for edit in self.voxel.values():
            edit.set_value(None)
        self._recipe_spacing = None
        self.span.clear()
        self._read_axes()

    def _watch(self, layer: Image | None) -> None:
        slots: dict[str, Callable[[], None]] = dict.fromkeys(
            ("scale", "units", "axis_labels"), self._read_layer
        )
        for name, slot in (slots | {"data": self._read_data}).items():
            if self._watched is not None:
                getattr(self._watched.events, name).disconnect(slot)
            if layer is not None:
                getattr(layer.events, name).connect(slot)
        self._watched = layer

    def _read_data(self) -> None:
        """New pixels keep the user's choices, unless the number of axes changed."""
        if self._watched and len(self._watched.data.shape) == len(self._found[0]):
            self._read_axes()
        else:
            self._read_layer()

    def _read_axes(self) -> None:
        layer, spans, axes, default = self._choice.layer, [], "", "YX"
        self.hint.say("")
        if layer is not None:
            try:
                layout = Layout.of(layer.data.shape, self.letters.text(), method=self._method)
            except ValueError as error:
                self.hint.complain(str(error))
            else:
                axes, default = layout.axes, layout.span
                spans = [span for span in _SPANS if span == default or self._can_take(span, axes)]
                self._describe(layer, axes, default)
        self._offer(spans, default)
        self._layout.setRowVisible(self.hint, bool(self.hint.text()))
        self._layout.setRowVisible(self.span, len(spans) > 1)
        self._layout.setRowVisible(self._voxel_row, bool(axes))
        self.changed.emit()

    def _describe(self, layer: Image, axes: str, default: str) -> None:
        evidence = self._found[1] if axes == self._found[0] else "chosen"
        lengths = list(zip(axes, layer.data.shape, strict=True))
        text = " × ".join(f"{axis} {n}" for axis, n in lengths) + f", {_EVIDENCE[evidence]}."
        unknown = [n for axis, n in lengths if axis == "Q" and n > 1 and "Q" not in default]
        if self._method.uses_time and default != "YX":
            text += (
                f" {self._method.title} can use {spanned_in_words(default)}, as far as that helps."
            )
        if unknown:
            taken_as = "channels" if unknown[-1] <= MOST_Q_CHANNELS else "separate planes"
            text += f" Q is unnamed, so taken as {taken_as}. If it is depth or time, choose below."
        self.hint.say(text, "warning" if unknown else None)
        stack = read_layer(layer, axes)
        unit = stack.unit or ("relative" if has_scale(layer) else "µm")
        self._voxel_label.setText(f"Voxel ({unit})")
        for axis, edit in self.voxel.items():
            self._sides[axis].setVisible(axis in axes)
            edit.setReadOnly(has_scale(layer))
            if not edit.text() or has_scale(layer):
                edit.set_value(stack.spacing.get(axis), digits=4)

    def _can_take(self, span: str, axes: str) -> bool:
        if "Q" in span or not method_takes(self._method, span) or ("C" in span and "S" in axes):
            return False
        return set(span) <= set(axes) or (
            span in ("ZYX", "TYX") and bool(self._spare_axis(span[0]))
        )

    def _offer(self, spans: list[str], default: str) -> None:
        """List the spans, and keep the choice of time where it still holds."""
        kept = self.span.currentData()
        holds = kept == "TYX" and "T" in self.letters.text().upper() and "T" not in default
        with QSignalBlocker(self.span):
            self.span.clear()
            for span in spans:
                self.span.addItem(_SPANS[span], span)
            self.span.setCurrentIndex(self.span.findData(kept if holds else default))

    def _spare_axis(self, letter: str) -> str:
        """The axes with `letter` given to one that was unnamed at first; empty if none was."""
        axes, found = self.letters.text().strip().upper(), self._found[0]
        unnamed = [i for i, now in enumerate(axes) if now == "Q"] or [
            i for i, now in enumerate(axes) if found[i] == "Q" and now in "TZ"
        ]
        if not unnamed:
            return ""
        index = unnamed[-1 if letter == "Z" else 0]
        return axes[:index] + letter + axes[index + 1 :]

    def _name_spanned_axis(self) -> None:
        span = self.span.currentData()
        if span in ("ZYX", "TYX") and span[0] not in self.letters.text().upper():
            self.letters.setText(self._spare_axis(span[0]))
        self.changed.emit()
