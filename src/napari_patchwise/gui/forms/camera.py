"""The camera's calibration, and what to do with hot pixels."""

from pathlib import Path

from magicgui.widgets import FileEdit
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QCheckBox, QFormLayout

from napari_patchwise.gui.controls import set_tip
from napari_patchwise.noise.camera import Camera
from napari_patchwise.pipeline.fitted import Recipe
from napari_patchwise.pipeline.settings import CameraReference


class CameraForm(QObject):
    changed = Signal()

    def __init__(self, layout: QFormLayout) -> None:
        super().__init__(layout)
        self._reference: CameraReference | None = None
        self.file = FileEdit(filter="*.npz")
        self.file.choose_btn.text = "…"
        set_tip(
            self.file.native, "A saved calibration, with each pixel's offset, variance and gain."
        )
        layout.addRow("Camera", self.file.native)
        self.removes = QCheckBox("Remove hot pixels")
        set_tip(self.removes, "Also dead pixels and cosmic rays. Spots two pixels wide stay.")
        layout.addRow(self.removes)
        self.file.changed.connect(self._forget)
        self.removes.toggled.connect(self.changed)

    def options(self) -> dict[str, object]:
        if self._reference is None and (typed := self.file.line_edit.value.strip()):
            if not (path := Path(typed).expanduser()).is_file():
                raise ValueError(f"Camera: {path} is no file.")
            self._reference = CameraReference.to(Camera.load(path))
        return {
            "camera": self._reference,
            "hot_pixels": "remove" if self.removes.isChecked() else "keep",
        }

    def set_recipe(self, recipe: Recipe) -> None:
        self.file.line_edit.value = (recipe.camera and recipe.camera.file) or ""
        self._reference = recipe.camera
        self.removes.setChecked(recipe.hot_pixels == "remove")
        self.changed.emit()

    def _forget(self) -> None:
        self._reference = None
        self.changed.emit()
