"""Which layers to denoise: one, or all that are selected."""

from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QCheckBox, QFormLayout

from napari_patchwise.gui.controls import set_tip
from napari_patchwise.gui.forms.layer_choice import LayerChoice
from napari_patchwise.viewer.lineage import LINEAGE

NO_IMAGE = "Open an image, or try File > Open Sample > Noisy cells."


class LayersForm(QObject):
    """Follows the selection, but not to results: a second Run must start from the source."""

    changed = Signal()
    """Other layers go with the chosen one. A new choice is signalled by `choice`."""

    def __init__(self, viewer: ViewerModel, layout: QFormLayout) -> None:
        super().__init__(layout)
        self.viewer, self._layout = viewer, layout
        self._group: list[Image] = []
        self.choice = LayerChoice(viewer, "The image to denoise. It is never changed.")
        self.together = QCheckBox()
        self.together.setChecked(True)
        set_tip(self.together, "Denoise each selected layer with these settings.")
        layout.addRow("Layer", self.choice)
        layout.addRow("", self.together)

        active = viewer.layers.selection.active
        if active in LINEAGE and (source := LINEAGE[active].source()) in viewer.layers:
            self.choice.layer = source
        self._set_group([])
        self._follow_selection()
        self.choice.changed.connect(self._leave_group)
        self.together.toggled.connect(self.changed)
        viewer.layers.selection.events.changed.connect(self._follow_selection)
        viewer.layers.events.removed.connect(self._drop_removed)

    def chosen(self) -> Image:
        if self.choice.layer is None:
            raise ValueError(NO_IMAGE)
        return self.choice.layer

    def layers(self) -> list[Image]:
        return self._group if self.together.isChecked() and self._group else [self.chosen()]

    def _follow_selection(self) -> None:
        layers = self.viewer.layers
        selected = [each for each in layers if each in layers.selection]
        selected = [each for each in selected if isinstance(each, Image) and each not in LINEAGE]
        if selected:
            self._set_group(selected)
            if self.choice.layer not in selected:
                self.choice.layer = selected[-1]

    def _drop_removed(self) -> None:
        self._set_group([layer for layer in self._group if layer in self.viewer.layers])

    def _leave_group(self) -> None:
        if self.choice.layer not in self._group:
            self._set_group([])

    def _set_group(self, layers: list[Image]) -> None:
        before, self._group = self._group, layers if len(layers) > 1 else []
        self.together.setText(f"All {len(layers)} selected layers")
        self._layout.setRowVisible(self.together, bool(self._group))
        if self._group != before:
            self.changed.emit()
