"""Make a camera's calibration from layers or files, look at its maps, and save it."""

from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QDialog, QFileDialog, QLabel, QSpinBox, QWidget

from napari_patchwise.core.progress import Progress
from napari_patchwise.figures import camera_figure
from napari_patchwise.gui.controls import Note, button, dialog_layout, row, set_tip
from napari_patchwise.gui.dialogs import ask_to_open, ask_to_save, start_folder
from napari_patchwise.gui.forms.layer_choice import LayerChoice
from napari_patchwise.gui.tabs.picture import Picture
from napari_patchwise.gui.worker import Worker, attempt
from napari_patchwise.io import open_image
from napari_patchwise.noise.camera import MAPS, Camera
from napari_patchwise.pipeline.settings import CameraReference
from napari_patchwise.viewer.origin import full_resolution

_SOURCES = {
    "dark": ("Dark frames", "A hundred or more frames with no light, at the exposure of the data."),
    "lit": ("Lit frames", "For the gain: stacks of an evenly lit, still field, at several levels."),
    "offset": ("Offset map", "In counts. A map takes the place of what the frames give."),
    "variance": ("Variance map", "Of the read noise, in counts²."),
    "gain": ("Gain map", "In any scale that grows with a pixel's response."),
}
_LARGEST_SENSOR = 10**6
_WIDTH, _HEIGHT = 680, 540


class _Source(LayerChoice):
    """A layer, or files."""

    def __init__(self, viewer: ViewerModel, title: str, tip: str) -> None:
        super().__init__(viewer, tip, none="None")
        self._title = title
        self.files: list[Path] = []
        self.browse = button("File…", tip, self._choose_files)
        self.activated.connect(self._drop_files)

    def chosen(self) -> list[Any]:
        return [*self.files] if self.layer is None else [full_resolution(self.layer)]

    def use_files(self, files: list[Path]) -> None:
        self.files, self._none = files, ", ".join(path.name for path in files) or "None"
        self.setItemText(0, self._none)

    def _drop_files(self) -> None:
        self.use_files([])
        self.changed.emit()

    def _choose_files(self) -> None:
        typed, _ = QFileDialog.getOpenFileNames(self, self._title, str(start_folder(self._viewer)))
        if typed:
            self.use_files(list(map(Path, typed)))
            self.setCurrentIndex(0)
            self.changed.emit()


class CameraDialog(QDialog):
    chosen = Signal(object)
    """A `Camera`, or None for no calibration."""

    def __init__(self, viewer: ViewerModel, parent: QWidget) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._camera: Camera | None = None
        rows = dialog_layout(self, "Camera calibration", _WIDTH, _HEIGHT)
        rows.addRow(Note("Choose dark frames, or the maker's maps. Each row is optional."))
        self.sources = {name: _Source(viewer, *words) for name, words in _SOURCES.items()}
        for name, source in self.sources.items():
            rows.addRow(_SOURCES[name][0], row(source, source.browse, stretched=source))
            source.changed.connect(self._calibrate)
        self.corner = [QSpinBox(), QSpinBox()]
        for box in self.corner:
            box.setRange(-1, _LARGEST_SENSOR)
            box.setSpecialValueText("whole sensor")
            box.setValue(-1)
            set_tip(box, "Where the images start on the sensor, if they show only a part of it.")
        corner = row(QLabel("row"), self.corner[0], QLabel("column"), self.corner[1])
        rows.addRow("Images start at", corner)
        self.note, self.picture = Note(), Picture(viewer)
        self.worker = Worker(self)
        self.worker.failed.connect(self.note.complain)
        actions: dict[str, tuple[str, Callable[[], object]]] = {
            "Load…": ("A calibration that was saved.", self._load),
            "Add as layers": ("To look at the maps closely.", self._add_layers),
            "Use none": ("Denoise with no calibration.", partial(self._finish, None)),
            "Use": ("For this session.", lambda: self._finish(self._cropped())),
            "Save and use…": ("Recipes and commands then name its file.", self._save),
        }
        self.buttons = {
            text: button(text, tip, partial(attempt, action, self.note))
            for text, (tip, action) in actions.items()
        }
        for control in (self.picture, self.note, row(*self.buttons.values())):
            rows.addRow(control)

    def start(self, in_use: CameraReference | None) -> None:
        self.show()
        if in_use:
            self._find(lambda _: in_use.open(), keeps_corner=False)
        elif not self.worker.is_busy:
            self._show(self._camera)

    def _calibrate(self) -> None:
        chosen = {name: source.chosen() for name, source in self.sources.items()}
        self._find(partial(_calibrated, chosen), keeps_corner=True)

    def _load(self) -> None:
        if path := ask_to_open(self, self._viewer, "Load a calibration", "Camera (*.npz)"):
            for source in self.sources.values():
                with QSignalBlocker(source):
                    source.use_files([])
                    source.setCurrentIndex(0)
            self._find(lambda _: Camera.load(path), keeps_corner=False)

    def _find(self, work: Callable[[Progress], Camera | None], keeps_corner: bool) -> None:
        def show(camera: Camera | None) -> None:
            if not keeps_corner:
                for box, at in zip(
                    self.corner, (camera and camera.corner) or (-1, -1), strict=True
                ):
                    box.setValue(at)
            self._show(camera)

        self._show(None)
        self.note.say("Reading…")
        self.worker.start(work, show)

    def _show(self, camera: Camera | None) -> None:
        self._camera = camera
        self.note.say(camera.describe() if camera else "")
        self.picture.show_figure(
            partial(camera_figure, camera) if camera and camera.shape else None
        )
        for text in ("Add as layers", "Use", "Save and use…"):
            self.buttons[text].setEnabled(camera is not None)

    def _cropped(self) -> Camera:
        assert self._camera
        camera, corner = copy(self._camera), [box.value() for box in self.corner]
        if max(corner) >= 0:
            return camera.crop(*(max(at, 0) for at in corner))
        if camera.corner:  # its file would give the corner back
            camera.corner = camera.file = None
        return camera

    def _add_layers(self) -> None:
        selected = set(self._viewer.layers.selection)
        for name, values in self._cropped().arrays.items():
            if values.ndim:
                self._viewer.add_image(values, name=f"camera {name}", colormap="magma")
        self._viewer.layers.selection = selected

    def _save(self) -> None:
        camera = self._cropped()
        if path := ask_to_save(self, self._viewer, "Save the calibration", "camera", ".npz"):
            camera.save(path, overwrite=True)
            self._finish(camera)

    def _finish(self, camera: Camera | None) -> None:
        self.chosen.emit(camera)
        self.accept()


def _calibrated(chosen: dict[str, list[Any]], progress: Progress) -> Camera | None:
    """Several files of dark frames are the numbered planes of one stack."""

    def pixels(sources: list[Any]) -> Any:
        return open_image(sources).data if isinstance(sources[0], Path) else sources[0]

    maps = {}
    if chosen["dark"]:
        lit = [pixels([source]) for source in chosen["lit"]]
        maps = Camera.from_frames(pixels(chosen["dark"]), lit).arrays
    elif chosen["lit"]:
        raise ValueError("Lit frames need dark frames too.")
    for name in filter(chosen.get, MAPS):
        if np.prod((values := pixels(chosen[name])).shape[:-2]) > 1:
            raise ValueError(f"The {name} map must be one plane; got shape {values.shape}.")
        maps[name] = values
    return Camera(**maps) if maps else None
