"""A figure, drawn off the main thread in the viewer's colours."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from napari.components import ViewerModel
from napari.utils.theme import get_theme
from numpy.typing import NDArray
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtGui import QImage, QMouseEvent, QPixmap, QResizeEvent, QScreen
from qtpy.QtWidgets import QDialog, QLabel, QSizePolicy, QWidget

from napari_patchwise.core.archives import written_whole
from napari_patchwise.figures.canvas import recolour
from napari_patchwise.gui.controls import Note, button, dialog_layout
from napari_patchwise.gui.dialogs import ask_to_save
from napari_patchwise.gui.worker import Worker, attempt

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Draw = Callable[[], "Figure"]

_DOTS_PER_INCH = 76
_ENLARGEMENT = 1.5
_AFTER_RESIZING_MILLISECONDS = 100
_one_at_a_time = threading.Lock()  # matplotlib shares its caches between figures


class Picture(QLabel):
    """As wide as it is given room to be. A click opens it larger, from where it can be saved."""

    def __init__(self, viewer: ViewerModel, enlarged: bool = False) -> None:
        super().__init__()
        self._viewer, self._enlarged = viewer, enlarged
        self._draw: Draw | None = None
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        if not enlarged:
            self.setToolTip("Click to enlarge or save")
            self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.worker = Worker(self)
        self.worker.failed.connect(self.setText)
        self._pause = QTimer(self)
        self._pause.setSingleShot(True)
        self._pause.timeout.connect(self._render)
        viewer.events.theme.connect(self._render)

    def show_figure(self, draw: Draw | None) -> None:
        """Show what `draw` returns, which is called again for each size and theme."""
        self._draw = draw
        self._render()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        if event and event.size().width() != event.oldSize().width():
            self._pause.start(_AFTER_RESIZING_MILLISECONDS)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if self._draw and not self._enlarged:
            open_enlarged(self, self._viewer, self._draw)

    def _render(self) -> None:
        if self._draw is None:
            self.worker.cancel()
            self.clear()
            return
        colour = get_theme(self._viewer.theme).text.as_hex()
        tallest = _screen_size(self).height() * (0.8 if self._enlarged else 2)  # tabs scroll
        size = self.width(), round(tallest)
        zoom = _ENLARGEMENT if self._enlarged else 1
        work = partial(_pixels, self._draw, colour, size, zoom, self.devicePixelRatioF())
        self.worker.start(lambda _: work(), self._show_pixels)

    def _show_pixels(self, rgba: NDArray[np.uint8]) -> None:
        height, width = rgba.shape[:2]
        pixels = rgba.tobytes()
        image = QImage(pixels, width, height, QImage.Format.Format_RGBA8888).copy()
        image.setDevicePixelRatio(self.devicePixelRatioF())
        self.setPixmap(QPixmap.fromImage(image))

    def save(self) -> None:
        if path := ask_to_save(
            self, self._viewer, "Save the figure", "figure", ".pdf", ".svg", ".png"
        ):
            assert self._draw
            self.worker.start(partial(_save, self._draw, path), lambda _: self._render())


def open_enlarged(parent: QWidget, viewer: ViewerModel, draw: Draw, is_wide: bool = False) -> None:
    """Show a figure in a window of its own, from where it can be saved."""
    dialog = QDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    picture, note = Picture(viewer, enlarged=True), Note()
    picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
    screen, shares = _screen_size(parent), (0.9, 0.62) if is_wide else (0.5, 0.9)
    size = np.multiply((screen.width(), screen.height()), shares).astype(int)
    rows = dialog_layout(dialog, "Patchwise", *size.tolist())
    save = button(
        "Save…", "Save for print, in black on white.", partial(attempt, picture.save, note)
    )
    for control in (picture, note, save):
        rows.addRow(control)
    dialog.show()
    picture.show_figure(draw)


def _screen_size(control: QWidget) -> QSize:
    return cast(QScreen, control.screen()).availableSize()


def _pixels(
    draw: Draw, colour: str, room: tuple[int, int], zoom: float, ratio: float
) -> NDArray[np.uint8]:
    with _one_at_a_time:
        figure = draw()
        recolour(figure, colour)
        size = figure.get_size_inches()
        figure.set_size_inches(size * min(np.divide(room, size)) / (_DOTS_PER_INCH * zoom))
        figure.set_dpi(_DOTS_PER_INCH * zoom * ratio)
        canvas: Any = figure.canvas
        canvas.draw()
        return np.array(canvas.buffer_rgba())


def _save(draw: Draw, path: Path, _: object) -> None:
    with _one_at_a_time, written_whole(path, overwrite=True) as file:  # the dialog has asked
        draw().savefig(file, dpi=300)
