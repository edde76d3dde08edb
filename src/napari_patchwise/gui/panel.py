"""The base of everything that follows the settings and the view by itself."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from qtpy.QtCore import QTimer
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_patchwise.core.progress import Progress
from napari_patchwise.gui.controls import Note
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.worker import Worker, explain
from napari_patchwise.viewer.job import Job, fit_all

T = TypeVar("T")

_AFTER_TYPING_MILLISECONDS = 200
_AFTER_MOVING_MILLISECONDS = 25
# Quicker work would only make its message flicker.
_QUIET_MILLISECONDS = 300


class Panel(QWidget):
    """Recomputes in the background while it is on screen, and drops work that has gone stale."""

    follows_view = False

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup, self.viewer = setup, setup.viewer
        self.note, self._findings = Note(), QWidget(self)
        self._findings.hide()
        self.rows = QVBoxLayout(self)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.worker = Worker(self)
        self.worker.progressed.connect(self._show_progress)
        self.worker.failed.connect(self.fail)
        self.worker.warned.connect(self.note.warn)
        self._started: object = None
        self._pause, self._quiet = QTimer(self), QTimer(self)
        self._pause.setSingleShot(True)
        self._quiet.setSingleShot(True)
        self._pause.timeout.connect(self.refresh)
        setup.changed.connect(self._settings_changed)
        if self.follows_view:
            camera, dims = self.viewer.scene.camera.events, self.viewer.dims.events
            for event in (camera.center, camera.zoom, dims.point, dims.order, dims.ndisplay):
                event.connect(self._view_moved)
            self.viewer.canvas.events.size.connect(self._view_moved)

    def stack_up(self, *controls: QWidget) -> None:
        """Lay out a tab: its findings, which a failure hides, then the note."""
        findings = QVBoxLayout(self._findings)
        findings.setContentsMargins(0, 0, 0, 0)
        for control in controls:
            findings.addWidget(control)
        self.rows.addWidget(self._findings)
        self.rows.addWidget(self.note)
        self.rows.addStretch()

    def is_wanted(self) -> bool:
        return self.isVisible()

    def compute(self) -> None:
        """Call `start` for the present settings and view."""
        raise NotImplementedError

    def refresh(self) -> None:
        if self.is_wanted():
            self.attempt(self.compute)

    def attempt(self, action: Callable[[], object]) -> None:
        """Show the cause, in place of the findings, if the settings do not allow `action`."""
        try:
            action()
        except (ValueError, TypeError) as error:
            self.stop()
            self.fail(explain(error))

    def fail(self, cause: str) -> None:
        self._findings.hide()
        self.note.say(cause, "error" if self.setup.input.choice.layer else None)

    def start(
        self, key: object, work: Callable[[Progress], T], on_done: Callable[[T], object]
    ) -> None:
        """Start work, unless the work with this key is already under way or done."""

        def finish(result: T) -> None:
            self.note.say("")
            on_done(result)
            if self._findings.layout() and not self.worker.is_busy:
                self._findings.show()

        if key != self._started:
            self._started = key
            self._quiet.start(_QUIET_MILLISECONDS)
            self.worker.start(work, lambda result: self.attempt(partial(finish, result)))

    def await_fits(self, jobs: list[Job]) -> bool:
        """Whether the jobs still need fitting. If so, fit them, whatever the view does."""
        if all(job.known_fit for job in jobs):
            return False
        self.start(
            ("fit", *(job.key for job in jobs)),
            partial(fit_all, jobs),
            self._fits_arrived,
        )
        return True

    def stop(self) -> None:
        self._pause.stop()
        self._started = None
        if self.worker.is_busy:
            self.worker.cancel()
            self.note.say("")

    def showEvent(self, event: QShowEvent | None) -> None:
        self._pause.start(0)

    def hideEvent(self, event: QHideEvent | None) -> None:
        self.stop()

    def _fits_arrived(self, _: Any) -> None:
        self._started = None
        self.refresh()

    def _settings_changed(self) -> None:
        self._pause.start(_AFTER_TYPING_MILLISECONDS)

    def _view_moved(self) -> None:
        self._pause.start(_AFTER_MOVING_MILLISECONDS)

    def _show_progress(self, fraction: float, stage: str) -> None:
        if not self._quiet.isActive():
            self.note.say(f"{stage}… {fraction:.0%}" if fraction else f"{stage}…")
