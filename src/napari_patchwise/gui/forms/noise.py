"""The noise: estimated, typed, or taken from a recipe."""

from magicgui.widgets import ComboBox
from pydantic import BaseModel, ConfigDict, Field
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFormLayout, QSizePolicy

from napari_patchwise.gui.controls import set_tip, typed_numbers
from napari_patchwise.gui.forms.fields import fields_of
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.measure import Noise

_EACH = " One value, or one for each channel with spaces between."
_MODES = {"Automatic": (), "Typed σ": ("sigma",), "Camera values": ("gain", "offset", "read_noise")}
_LOADED = "From the recipe"


def _as_in_the_model(name: str) -> str:
    return Field("", description=f"{NoiseModel.model_fields[name].description}{_EACH}")


class _Typed(BaseModel):
    model_config = ConfigDict(defer_build=True)

    sigma: str = Field("", title="σ", description=f"The noise's standard deviation.{_EACH}")
    gain: str = _as_in_the_model("gain")
    offset: str = _as_in_the_model("offset")
    read_noise: str = _as_in_the_model("read_noise")


class NoiseForm(QObject):
    """A choice of where the noise model comes from, and the rows that this choice needs."""

    changed = Signal()

    def __init__(self, layout: QFormLayout) -> None:
        super().__init__(layout)
        self._layout = layout
        self._loaded: Noise = None
        self.mode = ComboBox(choices=list(_MODES))
        self.mode.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        tip = "Automatic measures each channel; the Noise tab shows what it finds."
        set_tip(self.mode.native, tip)
        layout.addRow("Noise", self.mode.native)
        self.fields = {name: field.widget for name, field in fields_of(_Typed).items()}
        for widget in self.fields.values():
            widget.changed.connect(self._show_rows)
            layout.addRow(widget.label, widget.native)
        self.mode.changed.connect(self._show_rows)
        self._show_rows()

    def noise(self) -> Noise:
        if self.mode.value == _LOADED:
            return self._loaded
        widgets = [self.fields[name] for name in _MODES[self.mode.value]]
        columns = [typed_numbers(widget.value, widget.label) for widget in widgets]
        if not columns:
            return None
        if not all(columns):
            labels = ", ".join(widget.label for widget in widgets)
            raise ValueError(f"Type a value for {labels}, or choose Automatic.")
        count = max(map(len, columns))
        if any(len(values) not in (1, count) for values in columns):
            raise ValueError(f"Type one value, or {count}, in each of the camera's fields.")
        make = NoiseModel.gaussian if len(columns) == 1 else NoiseModel.poisson_gaussian
        models = [make(*(values[i % len(values)] for values in columns)) for i in range(count)]
        return models if count > 1 else models[0]

    def set_noise(self, noise: Noise) -> None:
        """Use a recipe's noise as it stands: it may hold more than the fields can show."""
        self._loaded = noise
        if noise is not None:
            self.mode.set_choice(_LOADED, _LOADED)
        self.mode.value = "Automatic" if noise is None else _LOADED
        self.changed.emit()

    def _show_rows(self) -> None:
        for name, widget in self.fields.items():
            self._layout.setRowVisible(widget.native, name in _MODES.get(self.mode.value, ()))
        self.changed.emit()
