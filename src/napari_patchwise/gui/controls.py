"""Small controls that the panels share."""

from collections.abc import Callable
from html import escape
from pathlib import Path

from qtpy.QtCore import QCoreApplication, QEventLoop, QSignalBlocker, Qt
from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QWidget,
)

# Translucent, so that the theme's own text colour stays legible on them.
TINTS = {"error": (230, 60, 60, 90), "warning": (230, 180, 20, 80), "good": (50, 180, 100, 70)}


class Note(QLabel):
    """Wrapped text, never read as markup, that takes no room while it is empty."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # a long path must not widen the dock
        self.say(text)

    def say(self, text: str, tone: str | None = None) -> None:
        """Show ``text``, tinted if ``tone`` is "error", "warning" or "good"."""
        self.setText(text)
        style = f"background: rgba{TINTS[tone]}; border-radius: 3px; padding: 4px" if tone else ""
        if style != self.styleSheet():
            self.setStyleSheet(style)
        if self.parentWidget() or not text:  # shown with no parent, it would be a window
            self.setVisible(bool(text))

    def complain(self, text: str) -> None:
        self.say(text, "error")

    def warn(self, text: str) -> None:
        """Add a warning to what is shown."""
        self.say(f"{self.text()}\n{text}".strip(), "warning")


def typed_numbers(text: str, name: str) -> list[float]:
    """Numbers with spaces between. A comma inside one is a decimal point."""
    words = [word.rstrip(",;") for word in text.split()]
    try:
        numbers = [float(word.replace(",", ".")) for word in words]
    except ValueError:
        raise ValueError(f"{name}: {text!r} is not a number.") from None
    for word in words:
        whole, comma, decimals = word.partition(",")
        if comma and len(decimals) == 3 and whole.lstrip("-0"):
            raise ValueError(f"{name}: type {word} as {whole}{decimals} or as {whole}.{decimals}.")
    return numbers


def typed_number(text: str, name: str) -> float | None:
    numbers = typed_numbers(text, name)
    if len(numbers) > 1:
        raise ValueError(f"{name} takes one number.")
    return numbers[0] if numbers else None


class NumberEdit(QLineEdit):
    """A number of any size and precision, which a spin box would round or cap."""

    def __init__(self, name: str, placeholder: str = "") -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setPlaceholderText(placeholder)
        self._rounded: dict[str, float] = {}
        self.textEdited.connect(self._forget_rounding)

    def value(self) -> float | None:
        """The one number typed, or None while the field is empty."""
        return self._rounded.get(self.text(), typed_number(self.text(), self.accessibleName()))

    def set_value(self, value: float | None, digits: int = 15) -> None:
        """Show so many digits. `value` gives all of them back, until the text is edited."""
        text = "" if value is None else f"{value:.{digits}g}"
        self._rounded = {} if value is None else {text: value}
        self.setText(text)
        self.setCursorPosition(0)

    def _forget_rounding(self) -> None:
        self._rounded = {}


def keep_painting() -> None:
    """Let the window paint between steps that only the main thread can take. Input waits."""
    QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 0.1):.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def choice(tip: str, options: dict[str, object] | None = None) -> QComboBox:
    """A drop-down list of labels with their values, which long labels do not widen."""
    box = QComboBox()
    box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    set_tip(box, tip)
    for label, value in (options or {}).items():
        box.addItem(label, value)
    return box


def fill(box: QComboBox, labels: list[str]) -> None:
    """Replace the entries, quietly and keeping the position. One entry needs no list."""
    with QSignalBlocker(box):
        position = box.currentIndex()
        box.clear()
        box.addItems(labels)
        box.setCurrentIndex(position if 0 <= position < len(labels) else 0)
    box.setVisible(len(labels) > 1)


def button(text: str, tip: str, on_click: Callable[[], object]) -> QPushButton:
    control = QPushButton(text)
    control.setAutoDefault(False)  # else Return in any field of a dialog would press it
    set_tip(control, tip)
    control.clicked.connect(lambda: on_click())
    return control


def set_tip(control: QWidget, text: str) -> None:
    control.setToolTip(rich_text(text))


def rich_text(text: str) -> str:
    """Qt wraps a tooltip only if it is rich text."""
    return f"<p>{escape(' '.join(text.split()))}</p>"


def row(*controls: QWidget, stretched: QWidget | None = None) -> QWidget:
    box = QWidget()
    layout = QHBoxLayout(box)
    layout.setContentsMargins(0, 0, 0, 0)
    for control in controls:
        layout.addWidget(control, stretch=int(control is stretched))
    return box


def form_layout(parent: QWidget) -> QFormLayout:
    layout = QFormLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return layout


def dialog_layout(dialog: QDialog, title: str, width: int, height: int = 0) -> QFormLayout:
    dialog.setWindowTitle(title)
    dialog.resize(width, height)
    layout = form_layout(dialog)
    layout.unsetContentsMargins()
    return layout


def typed_path(edit: QLineEdit) -> Path | None:
    """Windows puts quotes around a path that is copied."""
    typed = edit.text().strip().strip('"')
    return Path(typed).expanduser() if typed else None
