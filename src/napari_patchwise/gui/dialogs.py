"""Ask for files and folders, starting beside the data or where the last choice was made."""

from collections.abc import Collection
from pathlib import Path

from napari.components import ViewerModel
from napari.utils.history import get_save_history
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_patchwise.io.streaming.protection import Inputs
from napari_patchwise.viewer.origin import opened_from
from napari_patchwise.viewer.output import data_folder

_LAST_SAVES: dict[Path | None, Path] = {}
"""By the folder of the data, so that another project's data start beside themselves."""


def start_folder(viewer: ViewerModel) -> Path:
    data = data_folder(viewer)
    return _LAST_SAVES.get(data) or data or Path(get_save_history()[0])


def ask_name(
    parent: QWidget, viewer: ViewerModel, title: str, name: str, kinds: str
) -> tuple[Path | None, str]:
    """A name to save under, and the kind that was chosen. Nothing is said of existing files."""
    start, options = str(start_folder(viewer) / name), QFileDialog.Option.DontConfirmOverwrite
    typed, kind = QFileDialog.getSaveFileName(parent, title, start, kinds, options=options)
    if typed:
        _LAST_SAVES[data_folder(viewer)] = Path(typed).parent
    return Path(typed) if typed else None, kind


def ask_to_save(
    parent: QWidget, viewer: ViewerModel, title: str, stem: str, *suffixes: str
) -> Path | None:
    """A file that ends in one of the suffixes, and that may be replaced if it exists."""
    kinds = " ".join(f"*{suffix}" for suffix in suffixes)
    path, _ = ask_name(parent, viewer, title, stem + suffixes[0], kinds)
    if path is None:
        return None
    if path.suffix.lower() not in suffixes:
        path = path.with_name(path.name + suffixes[0])
    Inputs(filter(None, map(opened_from, viewer.layers))).protect(path)
    return path if may_replace([path], parent) else None


def ask_to_open(parent: QWidget, viewer: ViewerModel, title: str, kinds: str) -> Path | None:
    typed, _ = QFileDialog.getOpenFileName(parent, title, str(start_folder(viewer)), kinds)
    return Path(typed) if typed else None


def may_replace(paths: Collection[Path], parent: QWidget) -> bool:
    """Asks only if some of them exist."""
    if not (taken := sorted(path.name for path in paths if path.exists())):
        return True
    question, answers = f"Replace {', '.join(taken)}?", QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, "Save", question, answers.Yes | answers.No, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(answers.No)
    return box.exec() == answers.Yes
