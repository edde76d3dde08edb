"""One click from a file as napari opens it to named, coloured and calibrated channels."""

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFormLayout

from napari_patchwise.gui.controls import button, keep_painting
from napari_patchwise.gui.forms.axes import AxesForm
from napari_patchwise.gui.forms.layers import LayersForm
from napari_patchwise.viewer.channels import can_split, lacks_calibration, show_channels
from napari_patchwise.viewer.lineage import LINEAGE, layers_with_role


class ChannelsForm(QObject):
    """A button that is there only while it has something to do."""

    def __init__(self, layers: LayersForm, axes: AxesForm, layout: QFormLayout) -> None:
        super().__init__(layout)
        self._layers, self._axes, self._layout = layers, axes, layout
        self.button = button(
            "",
            "Give the layer its file's voxel size, names, colours and display ranges. "
            "A stack of channels becomes a layer for each, and so do its results.",
            self._show,
        )
        layout.addRow(self.button)
        for form in (layers, axes):
            form.changed.connect(self._offer)
        self._offer()

    def _offer(self) -> None:
        try:
            layer = self._layers.chosen()
            stack = self._axes.stack_of(layer)
        except ValueError:
            text = ""
        else:
            text = "Show in real units" * lacks_calibration(layer, stack)
            text = f"Show as {stack.length('C')} channels" if can_split(stack) else text
            text *= layer not in LINEAGE
        self.button.setText(text)
        self._layout.setRowVisible(self.button, bool(text))

    def _show(self) -> None:
        viewer = self._layers.viewer
        stacks = {layer: self._axes.stack_of(layer) for layer in self._layers.layers()}
        for preview in layers_with_role(viewer, "preview")[:1]:
            viewer.layers.remove(preview)  # which switches it off
        layer = self._layers.chosen()
        steps = dict(zip(stacks[layer].axes, viewer.dims.current_step[-layer.ndim :], strict=False))
        shown = [show_channels(viewer, *pair, keep_painting) for pair in stacks.items()]
        viewer.layers.selection = [layer for channels in shown for layer in channels]
        for axis, label in enumerate(viewer.dims.axis_labels):  # the same plane, in the new units
            viewer.dims.set_current_step(axis, steps.get(label, viewer.dims.current_step[axis]))
        viewer.reset_view()
