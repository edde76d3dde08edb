"""Which layers to denoise, and what their axes mean."""

from collections.abc import Callable
from dataclasses import replace

from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QObject, QSignalBlocker, Signal
from qtpy.QtWidgets import QCheckBox, QFormLayout, QLabel, QLineEdit

from napari_patchwise.gui.controls import Note, NumberEdit, choice, row, set_tip
from napari_patchwise.gui.layer_choice import LayerChoice
from napari_patchwise.io.recipes import axes_for
from napari_patchwise.methods import Method
from napari_patchwise.pipeline.axes import MOST_Q_CHANNELS, Layout
from napari_patchwise.pipeline.measure import Noise
from napari_patchwise.pipeline.recipe import Recipe
from napari_patchwise.viewer.calibration import find_axes, has_scale, read_layer
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.lineage import LINEAGE

NO_IMAGE = "Open an image, or try File > Open Sample > Noisy cells."
_SPANS = {"Plane by plane": "YX", "In 3D": "ZYX", "Across time": "TYX"}
_EVIDENCE = {
    "labels": "from the layer",
    "header": "from the file",
    "guess": "a guess",
    "chosen": "as set here",
}


class InputForm(QObject):
    """Rows for the layer, its axes, the span of patches and the voxel size."""

    changed = Signal()

    def __init__(self, viewer: ViewerModel, layout: QFormLayout) -> None:
        super().__init__(layout)
        self._viewer, self._layout = viewer, layout
        self._watched: Image | None = None
        self._found = ("", "guess")
        # It shapes the patches, and is no calibration of this layer.
        self._recipe_spacing: dict[str, float] | None = None
        self.choice = LayerChoice(viewer, "The image to denoise. It is never changed.")
        self.together = QCheckBox()
        self.together.setChecked(True)
        set_tip(self.together, "Denoise each selected layer with these settings.")
        self.axes = QLineEdit()
        set_tip(
            self.axes,
            "One letter an axis, in order: T time, C channel, Z depth, Y, X, S colour samples, "
            "Q anything else.",
        )
        self.hint = Note()
        self.span = choice(
            "Where to look for similar patches. In 3D or across time removes more noise; "
            "plane by plane never mixes planes or frames."
        )
        self.voxel = {axis: NumberEdit(f"Voxel size along {axis}", axis) for axis in "ZYX"}
        self._voxel_label, self._voxel_row = QLabel(), row(*self.voxel.values())
        set_tip(self._voxel_row, "Along Z, Y and X. 3D patches follow it, and saved files keep it.")
        layout.addRow("Layer", self.choice)
        layout.addRow("", self.together)
        layout.addRow("Axes", self.axes)
        layout.addRow(self.hint)
        layout.addRow("Denoise", self.span)
        layout.addRow(self._voxel_label, self._voxel_row)

        self.choice.changed.connect(self._read_layer)
        self.axes.textChanged.connect(self._read_axes)
        self.span.currentIndexChanged.connect(self._name_spanned_axis)
        self.together.toggled.connect(self.changed)
        for edit in self.voxel.values():
            edit.textChanged.connect(self._voxel_changed)
        viewer.layers.selection.events.changed.connect(self._follow_selection)
        self._group: list[Image] = []
        active = viewer.layers.selection.active
        if active in LINEAGE and (source := LINEAGE[active].source()) in viewer.layers:
            self.choice.layer = source
        self._read_layer()
        self._follow_selection()

    def jobs(self, method: Method, noise: Noise, seed: int) -> list[Job]:
        """One job for each layer to denoise."""
        chosen = self.choice.layer
        if chosen is None:
            raise ValueError(NO_IMAGE)
        axes = Layout.of(chosen.data.shape, self.axes.text()).axes
        sizes = {axis: self.voxel[axis].value() for axis in axes if axis in self.voxel}
        typed = {axis: size for axis, size in sizes.items() if size is not None}
        jobs = []
        for layer in self._group if self.together.isChecked() and self._group else [chosen]:
            is_alike = layer.data.shape == chosen.data.shape
            stack = read_layer(layer, axes if is_alike else None)
            if is_alike and not has_scale(layer):
                stack = replace(stack, spacing=typed, unit=stack.unit or ("µm" if typed else None))
            span = self.span.currentData()
            span = span if span[0] in stack.axes else "YX"
            jobs.append(Job.of(layer, stack, method, span, self._recipe_spacing, noise, seed))
        return jobs

    def set_recipe(self, recipe: Recipe) -> None:
        """Take a recipe's axes, span and spacing as the command would for this layer's file."""
        if (layer := self.choice.layer) is None:
            return
        axes, _ = axes_for(recipe, read_layer(layer))
        self.axes.setText(axes)
        span = recipe.span or ("ZYX" if "Z" in axes else "YX")
        self.span.setCurrentIndex(self.span.findData(span if span[0] in axes else "YX"))
        self._recipe_spacing = recipe.as_asked().spacing
        self.changed.emit()

    def _voxel_changed(self) -> None:
        self._recipe_spacing = None
        self.changed.emit()

    def _follow_selection(self) -> None:
        """Results are selected as they arrive, but a second Run must start from the source."""
        layers = self._viewer.layers
        selected = [each for each in layers if each in layers.selection]
        selected = [each for each in selected if isinstance(each, Image) and each not in LINEAGE]
        if selected:
            self._set_group(selected)
            if self.choice.layer not in selected:
                self.choice.layer = selected[-1]
        else:
            self._set_group([layer for layer in self._group if layer in layers])

    def _set_group(self, layers: list[Image]) -> None:
        before, self._group = self._group, layers if len(layers) > 1 else []
        self.together.setText(f"All {len(layers)} selected layers")
        self._layout.setRowVisible(self.together, bool(self._group))
        if self._group != before:
            self.changed.emit()

    def _read_layer(self) -> None:
        layer = self.choice.layer
        self._watch(layer)
        if layer not in self._group:
            self._set_group([])
        self._found = ("", "guess") if layer is None else find_axes(layer)
        with QSignalBlocker(self.axes):
            self.axes.setText(self._found[0])
        for edit in self.voxel.values():
            edit.clear()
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
        layer, spans, axes = self.choice.layer, {}, ""
        self.hint.say("")
        if layer is not None:
            try:
                axes = Layout.of(layer.data.shape, self.axes.text()).axes
            except ValueError as error:
                self.hint.complain(str(error))
            else:
                spans = {k: v for k, v in _SPANS.items() if v[0] in axes or self._spare_axis(v[0])}
                self._describe(layer, axes)
        self._offer(spans, "ZYX" if "Z" in axes else "YX")
        self._layout.setRowVisible(self.hint, bool(self.hint.text()))
        self._layout.setRowVisible(self.span, len(spans) > 1)
        self._layout.setRowVisible(self._voxel_row, bool(axes))
        self.changed.emit()

    def _describe(self, layer: Image, axes: str) -> None:
        evidence = self._found[1] if axes == self._found[0] else "chosen"
        lengths = list(zip(axes, layer.data.shape, strict=True))
        text = " × ".join(f"{axis} {n}" for axis, n in lengths) + f", {_EVIDENCE[evidence]}."
        if unknown := [n for axis, n in lengths if axis == "Q" and n > 1]:
            taken_as = "channels" if unknown[-1] <= MOST_Q_CHANNELS else "separate planes"
            text += f" Q is unnamed, so taken as {taken_as}. If it is depth or time, choose below."
        self.hint.say(text, "warning" if unknown else None)
        stack = read_layer(layer, axes)
        unit = stack.unit or ("relative" if has_scale(layer) else "µm")
        self._voxel_label.setText(f"Voxel ({unit})")
        for axis, edit in self.voxel.items():
            edit.setVisible(axis in axes)
            edit.setReadOnly(has_scale(layer))
            if not edit.text() or has_scale(layer):
                edit.set_value(stack.spacing.get(axis))

    def _offer(self, spans: dict[str, str], default: str) -> None:
        """List the spans, and keep the choice of plane by plane or time where it still holds."""
        kept = self.span.currentData()
        holds = kept == "TYX" and "T" in self.axes.text().upper()
        with QSignalBlocker(self.span):
            self.span.clear()
            for label, span in spans.items():
                self.span.addItem(label, span)
            self.span.setCurrentIndex(self.span.findData(kept if holds else default))

    def _spare_axis(self, letter: str) -> str:
        """The axes with `letter` given to one that was unnamed at first; empty if none was."""
        axes, found = self.axes.text().strip().upper(), self._found[0]
        unnamed = [i for i, now in enumerate(axes) if now == "Q"] or [
            i for i, now in enumerate(axes) if found[i] == "Q" and now in "TZ"
        ]
        if not unnamed:
            return ""
        index = unnamed[-1 if letter == "Z" else 0]
        return axes[:index] + letter + axes[index + 1 :]

    def _name_spanned_axis(self) -> None:
        span = self.span.currentData()
        if span and span[0] not in self.axes.text().upper():
            self.axes.setText(self._spare_axis(span[0]))
        self.changed.emit()
