"""The camera's calibration, and what to do with hot pixels."""

from napari.components import ViewerModel
from qtpy.QtCore import QObject, QSignalBlocker, Signal
from qtpy.QtWidgets import QCheckBox, QFormLayout, QLineEdit

from napari_patchwise.gui.camera_dialog import CameraDialog
from napari_patchwise.gui.controls import button, row, set_tip, typed_path
from napari_patchwise.noise.camera import Camera
from napari_patchwise.pipeline.fitted import Recipe
from napari_patchwise.pipeline.settings import CameraReference


class CameraForm(QObject):
    changed = Signal()

    def __init__(self, viewer: ViewerModel, layout: QFormLayout) -> None:
        super().__init__(layout)
        self._viewer = viewer
        self._reference: CameraReference | None = None
        self.dialog: CameraDialog | None = None
        self.file = QLineEdit()
        set_tip(self.file, "A saved calibration, with each pixel's offset, variance and gain.")
        tip = "Make a calibration from dark frames or maps, or load one, and see its maps."
        self.button = button("…", tip, self._open_dialog)
        layout.addRow("Camera", row(self.file, self.button))
        self.removes = QCheckBox("Remove hot pixels")
        set_tip(self.removes, "Also dead pixels and cosmic rays. Spots two pixels wide stay.")
        layout.addRow(self.removes)
        self.file.textChanged.connect(self._forget)
        self.removes.toggled.connect(self.changed)
        self._hold(None)

    def options(self) -> dict[str, object]:
        if self._reference is None and (path := typed_path(self.file)):
            if not path.is_file():
                raise ValueError(f"Camera: {path} is no file.")
            self._reference = CameraReference.to(Camera.load(path))
        return {
            "camera": self._reference,
            "hot_pixels": "remove" if self.removes.isChecked() else "keep",
        }

    def set_recipe(self, recipe: Recipe) -> None:
        self.removes.setChecked(recipe.hot_pixels == "remove")
        self._hold(recipe.camera)

    def _open_dialog(self) -> None:
        if self.dialog is None:
            self.dialog = CameraDialog(self._viewer, self.button)
            self.dialog.chosen.connect(self._use)
        self.dialog.start(self._reference)

    def _use(self, camera: Camera | None) -> None:
        self._hold(CameraReference.to(camera) if camera else None)

    def _hold(self, reference: CameraReference | None) -> None:
        with QSignalBlocker(self.file):
            self.file.setText((reference and reference.file) or "")
        self.file.setPlaceholderText("In use, not saved" if reference else "No calibration")
        self._reference = reference
        self.changed.emit()

    def _forget(self) -> None:
        self._reference = None
        self.file.setPlaceholderText("No calibration")
        self.changed.emit()
