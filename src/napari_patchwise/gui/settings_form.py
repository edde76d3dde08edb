"""A method's settings as a form, generated from its declaration."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import ValidationError
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QCheckBox, QFormLayout, QSpinBox, QWidget

from napari_patchwise.core.errors import explain
from napari_patchwise.gui.controls import NumberEdit, choice, set_tip
from napari_patchwise.methods import Method

_LARGEST_INTEGER = 2**31 - 1


class Field(NamedTuple):
    """A control, with the same way in and out whatever its kind."""

    control: Any
    read: Callable[[], Any]
    write: Callable[[Any], None]
    changed: Any


class SettingsForm(QObject):
    """One row a setting, with the expert ones folded away."""

    changed = Signal()

    def __init__(self, method_type: type[Method], layout: QFormLayout) -> None:
        super().__init__(layout)
        self._method_type, self._layout = method_type, layout
        self.fields: dict[str, Field] = {}
        self.expert = QCheckBox("Show expert settings")
        self.seed = QSpinBox()
        self.seed.setMaximum(_LARGEST_INTEGER)
        self.seed.valueChanged.connect(self.changed)
        set_tip(self.seed, "Seeds the sample that is fitted, and the method's random draws.")
        self._folded: dict[str, QWidget] = {}
        schema = method_type.model_json_schema()["properties"]
        for name, info in method_type.model_fields.items():
            label = info.title or name.replace("_", " ").capitalize()
            field = self.fields[name] = _field(label, schema[name])
            field.changed.connect(self.changed)
            field.control.setAccessibleName(label)
            set_tip(field.control, info.description or label)
            if schema[name].get("expert"):
                self._folded[label] = field.control
            else:
                layout.addRow(label, field.control)
        self._folded["Seed"] = self.seed
        layout.addRow(self.expert)
        for label, control in self._folded.items():
            layout.addRow(label, control)
        self.expert.toggled.connect(self._unfold)
        self._unfold(False)
        self.set_method(method_type())

    def method(self) -> Method:
        """The method as it is set now. Raises ValueError for a bad setting."""
        try:
            return self._method_type(**{name: field.read() for name, field in self.fields.items()})
        except ValidationError as error:
            cause = explain(error)
            for name, field in self.fields.items():
                cause = cause.replace(f"{name}:", f"{field.control.accessibleName()}:")
            raise ValueError(cause) from None

    def set_method(self, method: Method) -> None:
        for name, field in self.fields.items():
            field.write(getattr(method, name))

    def _unfold(self, shown: bool) -> None:
        for control in self._folded.values():
            self._layout.setRowVisible(control, shown)


def _field(label: str, declared: dict[str, Any]) -> Field:
    """The control for a setting's JSON schema."""
    kinds = declared.get("anyOf", [declared])
    kind = kinds[0]
    unset = declared.get("none", "automatic") if kinds[-1].get("type") == "null" else ""
    if "enum" in kind:
        options = ({unset: None} if unset else {}) | {str(value): value for value in kind["enum"]}
        box, values = choice("", options), list(options.values())
        return Field(
            box,
            lambda: values[box.currentIndex()],
            lambda value: box.setCurrentIndex(values.index(value)),
            box.currentIndexChanged,
        )
    if kind["type"] == "boolean":
        check = QCheckBox()
        return Field(check, check.isChecked, check.setChecked, check.toggled)
    if kind["type"] == "integer":
        spin, step = QSpinBox(), declared.get("step", 1)
        # One step below the range stands for "not set".
        lowest = kind.get("minimum", kind.get("exclusiveMinimum", -1) + 1) - (step if unset else 0)
        spin.setRange(lowest, min(kind.get("maximum", _LARGEST_INTEGER), _LARGEST_INTEGER))
        spin.setSingleStep(step)
        spin.setSpecialValueText(unset)
        return Field(
            spin,
            lambda: None if unset and spin.value() == lowest else spin.value(),
            lambda value: spin.setValue(lowest if value is None else value),
            spin.valueChanged,
        )
    edit = NumberEdit(label, unset)
    return Field(edit, edit.value, edit.set_value, edit.textChanged)
