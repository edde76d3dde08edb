"""A magicgui widget for each field of a pydantic model."""

from collections.abc import Callable
from typing import Any, NamedTuple

from magicgui.widgets import create_widget
from pydantic import BaseModel
from qtpy.QtWidgets import QSizePolicy, QSpinBox

from napari_patchwise.gui.controls import set_tip, typed_number

LARGEST_INTEGER = 2**31 - 1


class Field(NamedTuple):
    """A widget, with the same way in and out whatever its kind."""

    widget: Any
    read: Callable[[], Any]
    write: Callable[[Any], None]
    is_expert: bool


class _SpinBox(QSpinBox):
    """In place of magicgui's, which shows a number where "automatic" should stand."""

    def __init__(self, label: str) -> None:
        super().__init__()
        self.label, self.changed = label, self.valueChanged

    @property
    def native(self) -> QSpinBox:
        return self


def fields_of(model: type[BaseModel]) -> dict[str, Field]:
    """From the fields' types, bounds, titles and docstrings."""
    schema, fields = model.model_json_schema()["properties"], {}
    for name, info in model.model_fields.items():
        label = info.title or name.replace("_", " ").capitalize()
        widget, read, write = _widget(label, schema[name])
        widget.native.setAccessibleName(label)
        set_tip(widget.native, info.description or label)
        fields[name] = Field(widget, read, write, bool(schema[name].get("expert")))
    return fields


def _widget(label: str, declared: dict[str, Any]) -> tuple[Any, Callable[[], Any], Any]:
    kinds = declared.get("anyOf", [declared])
    kind = kinds[0]
    unset = declared.get("none", "automatic") if kinds[-1].get("type") == "null" else ""
    widget: Any
    if "enum" in kind:
        choices = [(unset, None)] * bool(unset) + [(str(own), own) for own in kind["enum"]]
        widget = create_widget(choices[0][1], label=label, options={"choices": choices})
        widget.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    elif kind["type"] == "boolean":
        widget = create_widget(False, label=label)
        widget.text = ""
    elif kind["type"] == "integer":
        step = declared.get("step", 1)
        # One step below the range stands for "not set".
        lowest = kind.get("minimum", kind.get("exclusiveMinimum", -1) + 1) - step * bool(unset)
        highest = min(kind.get("maximum", LARGEST_INTEGER), LARGEST_INTEGER)
        box = _SpinBox(label)
        box.setRange(lowest, highest)
        box.setSingleStep(step)
        box.setSpecialValueText(unset)
        return (
            box,
            lambda: None if unset and box.value() == lowest else box.value(),
            lambda value: box.setValue(lowest if value is None else value),
        )
    else:  # a spin box would round or cap a float
        widget = create_widget("", label=label)
        widget.native.setPlaceholderText(unset)
        return (
            widget,
            lambda: typed_number(widget.value, label) if kind["type"] == "number" else widget.value,
            lambda value: setattr(widget, "value", "" if value is None else f"{value:.15g}"),
        )
    return widget, lambda: widget.value, lambda value: setattr(widget, "value", value)
