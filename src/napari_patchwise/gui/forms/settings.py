"""A method's settings as a form, generated from its declaration."""

from magicgui.widgets import CheckBox, SpinBox
from pydantic import ValidationError
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFormLayout

from napari_patchwise.core.errors import explain
from napari_patchwise.gui.controls import set_tip
from napari_patchwise.gui.forms.fields import LARGEST_INTEGER, fields_of
from napari_patchwise.methods import Method


class SettingsForm(QObject):
    """One row a setting, with the expert ones folded away."""

    changed = Signal()

    def __init__(self, method_type: type[Method], layout: QFormLayout) -> None:
        super().__init__(layout)
        self._method_type, self._layout = method_type, layout
        self.fields = fields_of(method_type)
        self.expert = CheckBox(text="Show expert settings")
        self.seed = SpinBox(label="Seed", max=LARGEST_INTEGER)
        set_tip(self.seed.native, "Seeds the sample that is fitted, and the method's random draws.")
        plain = [own.widget for own in self.fields.values() if not own.is_expert]
        self._folded = [*(own.widget for own in self.fields.values() if own.is_expert), self.seed]
        for widget in (*plain, self.expert, *self._folded):
            if widget is self.expert:
                layout.addRow(widget.native)
            else:
                layout.addRow(widget.label, widget.native)
                widget.changed.connect(self._announce)
        self.expert.changed.connect(self._unfold)
        self._unfold(False)
        self.set_method(method_type())

    def method(self) -> Method:
        """The method as it is set now. Raises ValueError for a bad setting."""
        try:
            return self._method_type(**{name: field.read() for name, field in self.fields.items()})
        except ValidationError as error:
            cause = explain(error)
            for name, field in self.fields.items():
                cause = cause.replace(f"{name}:", f"{field.widget.label}:")
            raise ValueError(cause) from None

    def set_method(self, method: Method) -> None:
        for name, field in self.fields.items():
            field.write(getattr(method, name))

    def _announce(self) -> None:
        self.changed.emit()

    def _unfold(self, shown: bool) -> None:
        for widget in self._folded:
            self._layout.setRowVisible(widget.native, shown)
