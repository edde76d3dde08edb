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
from qtpy.QtWidgets import QDialog, QFileDialog, QLabel, QSizePolicy, QVBoxLayout

from napari_patchwise.figures import recolour
from napari_patchwise.gui.controls import button
from napari_patchwise.gui.worker import Worker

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
        self._draw_wide: Draw | None = None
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

    def show_figure(self, draw: Draw | None, draw_wide: Draw | None = None) -> None:
        """Show what `draw` returns, which is called again for each size and theme.

        `draw_wide` is another arrangement, to fill the screen's width when enlarged.
        """
        self._draw, self._draw_wide = draw, draw_wide
        self._render()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        if event and event.size().width() != event.oldSize().width():
            self._pause.start(_AFTER_RESIZING_MILLISECONDS)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if self._draw and not self._enlarged:
            self._enlarge()

    def _render(self) -> None:
        if self._draw is None:
            self.worker.cancel()
            self.clear()
            return
        colour = get_theme(self._viewer.theme).text.as_hex()
        tallest = self._screen_size().height() * (0.8 if self._enlarged else 2)  # tabs scroll
        size = self.width(), round(tallest)
        zoom = _ENLARGEMENT if self._enlarged else 1
        work = partial(_pixels, self._draw, colour, size, zoom, self.devicePixelRatioF())
        self.worker.start(lambda _: work(), self._show_pixels)

    def _screen_size(self) -> QSize:
        return cast(QScreen, self.screen()).availableSize()

    def _show_pixels(self, rgba: NDArray[np.uint8]) -> None:
        height, width = rgba.shape[:2]
        pixels = rgba.tobytes()
        image = QImage(pixels, width, height, QImage.Format.Format_RGBA8888).copy()
        image.setDevicePixelRatio(self.devicePixelRatioF())
        self.setPixmap(QPixmap.fromImage(image))

    def _enlarge(self) -> None:
        dialog = QDialog(self)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Patchwise")
        picture = Picture(self._viewer, enlarged=True)
        picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        rows = QVBoxLayout(dialog)
        rows.addWidget(picture)
        rows.addWidget(button("Save…", "Save for print, in black on white.", picture._save))
        dialog.resize(round(self._screen_size().width() * (0.9 if self._draw_wide else 0.5)), 100)
        dialog.show()
        picture.show_figure(self._draw_wide or self._draw)

    def _save(self) -> None:
        path, _ = QFileDialog.getSaveFileName(self, "Save", "figure.pdf", "*.pdf *.svg *.png")
        if path and self._draw:
            self.worker.start(partial(_save, self._draw, Path(path)), lambda _: self._render())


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
    with _one_at_a_time:
        draw().savefig(path, dpi=300)
