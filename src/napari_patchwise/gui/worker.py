"""Work off the main thread, with progress, cancellation, errors and warnings brought back."""

import atexit
import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.core import event as numba_events
from qtpy.QtCore import QObject, QThreadPool, QTimer, Signal
from superqt.utils import FunctionWorker, WorkerBase

from napari_patchwise.core import errors
from napari_patchwise.core.progress import COMPILING, Cancelled, Progress
from napari_patchwise.gui.controls import Note

T = TypeVar("T")

_POLL_MILLISECONDS = 100
# Each report has the whole window composed again, which is slow with no graphics card.
# So the longer a task has run, the rarer they come.
_FIRST_REPORT_SECONDS, _LAST_REPORT_SECONDS = 0.4, 1.5
# Each tab may have a task, and none must wait for a long run. The pool's default is one a core.
_LEAST_THREADS = 32


def _in_the_window(use: errors.Use) -> str | None:
    """Word a remedy by the control that sets it."""
    return f"type {use.value} under Axes" if use.option == "axes" and use.value else None


def explain(error: BaseException) -> str:
    """An error as a sentence for the user."""
    if isinstance(error, MemoryError):
        return f"Out of memory. Limit the run to a plane or a rectangle. {error}"
    if isinstance(error, ValueError | TypeError | OSError):
        return errors.explain(error, _in_the_window)
    logging.getLogger(__name__).error("Unexpected failure", exc_info=error)
    return f"{type(error).__name__}: {error}"


def attempt(action: Callable[[], object], note: Note) -> None:
    """Do what a button stands for, and show why if it cannot be done."""
    try:
        action()
    except (ValueError, TypeError, OSError) as error:
        note.complain(explain(error))


class _Compilations(numba_events.Listener):
    """Counts what numba is compiling now, whichever kernel or thread needs it."""

    count = 0

    def on_start(self, event: numba_events.Event) -> None:
        self.count += 1

    def on_end(self, event: numba_events.Event) -> None:
        self.count -= 1


_compilations = _Compilations()
numba_events.register("numba:compile", _compilations)


atexit.register(WorkerBase.await_workers)  # asks them to quit first


class _Task(FunctionWorker[Any]):
    """One piece of work. It touches nothing of the widget, so it may outlive it."""

    def __init__(self, work: Callable[[Progress], Any]) -> None:
        super().__init__(work, self._report)
        self.state = (0.0, "Starting")
        self.outcome: Any = None
        self.failure: str | None = None
        self.notes: list[str] = []

    def work(self) -> None:
        # Kept here, as superqt takes a RuntimeError for a sign that the worker was deleted.
        try:
            self.outcome = super().work()
        except Exception as error:
            self.failure = "" if self.abort_requested else explain(error)

    def _report(self, fraction: float, stage: str) -> None:
        if self.abort_requested:
            raise Cancelled
        self.state = (fraction, stage or self.state[1])


class Worker(QObject):
    """Runs one task at a time. A new task replaces the one before it, whose result is dropped."""

    progressed = Signal(float, str)
    failed = Signal(str)
    warned = Signal(str)
    busy_changed = Signal(bool)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._running: _Task | None = None
        self._wanted: tuple[_Task, Callable[[Any], object]] | None = None
        self._next_report, self._interval = 0.0, _FIRST_REPORT_SECONDS
        self._timer = QTimer(self)
        self._timer.setInterval(_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._report)

    @property
    def is_busy(self) -> bool:
        return self._wanted is not None

    def start(self, work: Callable[[Progress], T], on_done: Callable[[T], object]) -> None:
        """Call ``work(progress)`` in a thread, then ``on_done(result)`` on the main thread."""
        if self._running:
            self._running.quit()
        self._wanted = (_Task(work), on_done)
        self._next_report, self._interval = 0.0, _FIRST_REPORT_SECONDS
        self.busy_changed.emit(True)
        self._timer.start()
        self._launch()

    def cancel(self) -> None:
        """Drop the task now; its thread ends at its next report of progress."""
        if self._running:
            self._running.quit()
        if self._wanted:
            self._wanted = None
            self.busy_changed.emit(False)

    def _launch(self) -> None:
        if self._running or not self._wanted:
            return
        pool = cast(QThreadPool, QThreadPool.globalInstance())
        pool.setMaxThreadCount(max(pool.maxThreadCount(), _LEAST_THREADS))
        task = self._running = self._wanted[0]
        task.warned.connect(self._note)
        task.finished.connect(self._finish)
        task.start()

    def _note(self, details: tuple[Any, ...]) -> None:
        if self._running and issubclass(details[1], UserWarning):
            self._running.notes.append(str(details[0]))

    def _report(self) -> None:
        if not self._wanted:
            self._timer.stop()
        elif time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + self._interval
            self._interval = min(1.25 * self._interval, _LAST_REPORT_SECONDS)
            fraction, stage = self._wanted[0].state
            self.progressed.emit(fraction, COMPILING if _compilations.count else stage)

    def _finish(self, _: None = None) -> None:
        task, self._running = self._running, None
        if self._wanted and self._wanted[0] is task:
            (task, on_done), self._wanted = self._wanted, None
            self._deliver(task, on_done)
        self._launch()

    def _deliver(self, task: _Task, on_done: Callable[[Any], object]) -> None:
        outcome, task.outcome = task.outcome, None  # the task refers to itself, and lingers
        try:
            if task.failure is not None:
                self.failed.emit(task.failure)
                return
            on_done(outcome)
            if task.notes:
                self.warned.emit("\n".join(dict.fromkeys(task.notes)))
        finally:
            self.busy_changed.emit(self.is_busy)
