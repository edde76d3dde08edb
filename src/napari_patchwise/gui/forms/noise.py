"""The noise: estimated, typed, or taken from a recipe."""

from collections.abc import Callable
from contextlib import suppress
from typing import cast

from magicgui.widgets import ComboBox
from pydantic import BaseModel, ConfigDict, Field
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFormLayout, QLabel, QSizePolicy

from napari_patchwise.core.progress import Progress
from napari_patchwise.gui.controls import set_tip, typed_numbers
from napari_patchwise.gui.forms.fields import fields_of
from napari_patchwise.gui.worker import Worker
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.measure import Noise

_EACH = " One value, or one for each channel with spaces between."
_CAMERA, _DATASHEET = "Camera values", "Datasheet values"
_LOADED = "From the recipe"
# For each mode, its fields with their labels.
_MODES: dict[str, dict[str, str]] = {
    "Automatic": {},
    "Typed σ": {"sigma": "σ (counts)"},
    _CAMERA: {
        "gain": "Gain (counts/e⁻)",
        "offset": "Offset (counts)",
        "read_noise": "Read σ (counts)",
    },
    _DATASHEET: {
        "gain": "Gain (e⁻/count)",
        "offset": "Offset (counts)",
        "read_noise": "Read σ (e⁻)",
    },
}
_FILLED_DIGITS = 5

Measurement = Callable[[], Callable[[Progress], list[NoiseModel]]]


class _Typed(BaseModel):
    model_config = ConfigDict(defer_build=True)

    sigma: str = Field("", title="σ", description=f"The noise's standard deviation.{_EACH}")
    gain: str = Field("", description=f"Datasheets give electrons a count.{_EACH}")
    offset: str = Field(
        "",
        description="The intensity with no light. An image cannot tell it from read noise, so the "
        f"pair that is filled in need not be the camera's own.{_EACH}",
    )
    read_noise: str = Field("", description=f"The standard deviation with no light.{_EACH}")


def _other_units(gain: float, offset: float, read_noise: float) -> tuple[float, float, float]:
    """From counts to electrons, or back."""
    if gain <= 0:
        raise ValueError("A datasheet's gain is above 0. For no photon noise choose Typed σ.")
    return 1 / gain, offset, read_noise / gain


class NoiseForm(QObject):
    """A choice of where the noise model comes from, and the rows that this choice needs."""

    changed = Signal()

    def __init__(self, layout: QFormLayout, measurement: Measurement) -> None:
        super().__init__(layout)
        self._layout, self._measurement = layout, measurement
        self._filled = dict.fromkeys(_MODES[_CAMERA], "")
        self._units = _CAMERA
        self.worker = Worker(self)
        self._loaded: Noise = None
        self.mode = ComboBox(choices=list(_MODES))
        self.mode.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        tip = "Automatic measures each channel; the Noise tab shows what it finds."
        set_tip(self.mode.native, tip)
        layout.addRow("Noise", self.mode.native)
        self.fields = {name: field.widget for name, field in fields_of(_Typed).items()}
        for widget in self.fields.values():
            widget.changed.connect(self._edited)
            layout.addRow(widget.label, widget.native)
        self.mode.changed.connect(self._mode_changed)
        self._show_rows()

    def noise(self) -> Noise:
        if self.mode.value == _LOADED:
            return self._loaded
        if self.mode.value == "Automatic" or self.worker.is_busy:
            return None
        models = self._typed(self.mode.value)
        return models if len(models) > 1 else models[0]

    def refill(self) -> None:
        """Put the estimate in the camera's fields, unless the user has typed there."""
        typed = {name: self.fields[name].value for name in self._filled}
        is_untouched = typed == self._filled or not any(typed.values())
        self.worker.cancel()
        if self.mode.value in (_CAMERA, _DATASHEET) and is_untouched:
            with suppress(ValueError, TypeError):  # the forecast tells the cause
                self.worker.start(self._measurement(), self._show_estimate)

    def _typed(self, mode: str) -> list[NoiseModel]:
        widgets = [self.fields[name] for name in _MODES[mode]]
        columns = [typed_numbers(widget.value, widget.label) for widget in widgets]
        if not all(columns):
            labels = ", ".join(widget.label for widget in widgets)
            raise ValueError(f"Type a value for {labels}, or choose Automatic.")
        count = max(map(len, columns))
        if any(len(values) not in (1, count) for values in columns):
            raise ValueError(f"Type one value, or {count}, in each of the camera's fields.")
        rows = [[values[i % len(values)] for values in columns] for i in range(count)]
        if len(columns) == 1:
            return [NoiseModel.gaussian(*own) for own in rows]
        in_counts = (_other_units(*own) if mode == _DATASHEET else own for own in rows)
        return [NoiseModel.poisson_gaussian(*own) for own in in_counts]

    def set_noise(self, noise: Noise) -> None:
        """Use a recipe's noise as it stands: it may hold more than the fields can show."""
        self._loaded = noise
        if noise is not None:
            self.mode.set_choice(_LOADED, _LOADED)
        self.mode.value = "Automatic" if noise is None else _LOADED
        self.changed.emit()

    def _mode_changed(self) -> None:
        """The camera's values follow a change of units."""
        mode = self.mode.value
        if mode in (_CAMERA, _DATASHEET) and mode != self._units:
            before, self._units = self._units, mode
            try:
                self._write(self._typed(before))
            except ValueError:
                self._write([])
        self.refill()
        self._show_rows()

    def _show_estimate(self, models: list[NoiseModel]) -> None:
        self._filled = self._write(models)
        self.changed.emit()

    def _write(self, models: list[NoiseModel]) -> dict[str, str]:
        rows = [_as_camera(model) for model in models]
        if self._units == _DATASHEET:
            rows = [_other_units(*own) for own in rows] if all(own[0] for own in rows) else []
        texts = {
            name: " ".join(f"{own[column]:.{_FILLED_DIGITS}g}" for own in rows)
            for column, name in enumerate(self._filled)
        }
        for name, text in texts.items():
            with self.fields[name].changed.blocked():
                self.fields[name].value = text
        return texts

    def _edited(self) -> None:
        self.worker.cancel()
        self.changed.emit()

    def _show_rows(self) -> None:
        labels = _MODES.get(self.mode.value, {})
        for name, widget in self.fields.items():
            self._layout.setRowVisible(widget.native, name in labels)
            cast(QLabel, self._layout.labelForField(widget.native)).setText(labels.get(name, ""))
        self.changed.emit()


def _as_camera(model: NoiseModel) -> tuple[float, float, float]:
    """Gain, offset and read noise. A curve gives the line through its ends."""
    if not model.curve:
        return model.gain, model.offset, model.read_noise
    level, variance = model.curve[0]
    return float(model.variance_line()[0]), level, variance**0.5
