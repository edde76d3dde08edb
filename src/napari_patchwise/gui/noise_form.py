"""The noise: estimated, typed, or taken from a recipe."""

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFormLayout

from napari_patchwise.gui.controls import NumberEdit, choice, set_tip
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.measure import Noise

_EACH = " One value, or one for each channel with spaces between."
_FIELDS = {
    "σ": "The standard deviation of the noise, in the image's units.",
    "Gain": "The counts that one photon gives.",
    "Offset": "The counts with no light.",
    "Read noise": "The standard deviation with no light, in counts.",
}
_MODES = {"Automatic": (), "Typed σ": ("σ",), "Camera values": ("Gain", "Offset", "Read noise")}
_LOADED = "From the recipe"


class NoiseForm(QObject):
    """A choice of where the noise model comes from, and the rows that this choice needs."""

    changed = Signal()

    def __init__(self, layout: QFormLayout) -> None:
        super().__init__(layout)
        self._layout = layout
        self._loaded: Noise = None
        self.mode = choice("Automatic measures each channel; the Noise tab shows what it finds.")
        self.mode.addItems(list(_MODES))
        layout.addRow("Noise", self.mode)
        self.fields = {name: NumberEdit(name) for name in _FIELDS}
        for name, edit in self.fields.items():
            set_tip(edit, _FIELDS[name] + _EACH)
            edit.textChanged.connect(self.changed)
            layout.addRow(name, edit)
        self.mode.currentIndexChanged.connect(self._show_rows)
        self._show_rows()

    def noise(self) -> Noise:
        mode = self.mode.currentText()
        if mode == _LOADED:
            return self._loaded
        columns = [self.fields[name].values() for name in _MODES[mode]]
        if not columns:
            return None
        if not all(columns):
            raise ValueError(f"Type a value for {', '.join(_MODES[mode])}, or choose Automatic.")
        count = max(map(len, columns))
        if any(len(values) not in (1, count) for values in columns):
            raise ValueError(f"Type one value, or {count}, in each of the camera's fields.")
        make = NoiseModel.gaussian if len(columns) == 1 else NoiseModel.poisson_gaussian
        models = [make(*(values[i % len(values)] for values in columns)) for i in range(count)]
        return models if count > 1 else models[0]

    def set_noise(self, noise: Noise) -> None:
        """Use a recipe's noise as it stands: it may hold more than the fields can show."""
        self._loaded = noise
        if noise is not None and self.mode.findText(_LOADED) < 0:
            self.mode.addItem(_LOADED)
        self.mode.setCurrentText("Automatic" if noise is None else _LOADED)
        self.changed.emit()

    def _show_rows(self) -> None:
        for name, edit in self.fields.items():
            self._layout.setRowVisible(edit, name in _MODES.get(self.mode.currentText(), ()))
        self.changed.emit()
