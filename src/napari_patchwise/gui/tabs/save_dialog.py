"""Ask where to save the selected layers, and save them with their calibration."""

from pathlib import Path

from napari.components import ViewerModel
from napari.layers import Image, Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_patchwise.core.progress import Progress, portion
from napari_patchwise.gui.runner import Runner
from napari_patchwise.io import write_image
from napari_patchwise.viewer.export import files_for
from napari_patchwise.viewer.output import file_stem

_FORMATS = {
    "ImageJ TIFF (*.tif)": ".tif",
    "OME-TIFF (*.ome.tif)": ".ome.tif",
    "OME-Zarr (*.ome.zarr)": ".ome.zarr",
}


def save_selected_layers(viewer: ViewerModel, runner: Runner) -> None:
    layers = [each for each in viewer.layers if each in viewer.layers.selection]
    if not layers or not all(isinstance(layer, Image | Labels) for layer in layers):
        raise ValueError("Select the Image or Labels layers to save in the layer list.")
    typed, kind = QFileDialog.getSaveFileName(
        runner,
        "Save the layer" if len(layers) == 1 else "Save the layers: their names are added",
        file_stem(layers[0].name) if len(layers) == 1 else "denoised",
        ";;".join(_FORMATS),
        options=QFileDialog.Option.DontConfirmOverwrite,  # the names may yet change
    )
    if not typed:
        return
    has_suffix = typed.lower().endswith((".tif", ".tiff", ".zarr"))
    files = files_for(layers, Path(typed + ("" if has_suffix else _FORMATS.get(kind, ".tif"))))
    taken = {path for path in files if path.exists()}
    if taken and not _may_replace(taken, runner):
        return

    def write(progress: Progress) -> None:
        for index, (path, (stack, recipe)) in enumerate(files.items()):
            step = portion(progress, index / len(files), (index + 1) / len(files))
            write_image(path, stack, recipe, overwrite=path in taken, progress=step)

    runner.start(write, lambda _: f"Saved {', '.join(map(str, files))}.")


def _may_replace(paths: set[Path], parent: QWidget) -> bool:
    question = f"Replace {', '.join(sorted(path.name for path in paths))}?"
    answers = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, "Save", question, answers.Yes | answers.No, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(answers.No)
    return box.exec() == answers.Yes
