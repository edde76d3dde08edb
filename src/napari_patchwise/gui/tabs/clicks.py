"""A panel that answers clicks on the canvas."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from qtpy.QtGui import QHideEvent, QShowEvent

from napari_patchwise.gui.panel import Panel

_STEADY_PIXELS = 4


class ClickPanel(Panel):
    """Listens while it is on screen. A drag still pans the view."""

    def pick(self, position: tuple[float, ...]) -> None:
        """Answer a click at a world position."""
        raise NotImplementedError

    def showEvent(self, event: QShowEvent | None) -> None:
        super().showEvent(event)
        if self._pressed not in self.viewer.mouse_drag_callbacks:
            self.viewer.mouse_drag_callbacks.append(self._pressed)

    def hideEvent(self, event: QHideEvent | None) -> None:
        super().hideEvent(event)
        if self._pressed in self.viewer.mouse_drag_callbacks:
            self.viewer.mouse_drag_callbacks.remove(self._pressed)

    def _pressed(self, viewer: Any, event: Any) -> Iterator[None]:
        on_screen, position = np.array(event.pos), tuple(event.position)
        yield
        while event.type == "mouse_move":
            yield
        if np.abs(event.pos - on_screen).max() <= _STEADY_PIXELS and viewer.dims.ndisplay == 2:
            self.pick(position)
