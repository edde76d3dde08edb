"""Work off the main thread, with progress, cancellation, errors and warnings brought back."""

import logging
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from numba.core import event as numba_events
from qtpy.QtCore import QObject, QTimer, Signal

from napari_patchwise.core import errors
from napari_patchwise.core.progress import Cancelled, Progress

T = TypeVar("T")

COMPILING = "Compiling (first use only)"
_POLL_MILLISECONDS = 10
# Each report has the whole window composed again, which is slow with no graphics card.
# So the longer a task has run, the rarer they come.
_FIRST_REPORT_SECONDS, _LAST_REPORT_SECONDS = 0.4, 1.5
_OURS = "napari_patchwise"


def _in_the_window(use: errors.Use) -> str | None:
    """Word a remedy by the control that sets it."""
    return (
        f"set the axes under Image to {use.value}" if use.option == "axes" and use.value else None
    )


def explain(error: BaseException) -> str:
    """An error as a sentence for the user."""
    if isinstance(error, MemoryError):
        return f"Out of memory. Limit the run to a plane or a rectangle. {error}"
    if isinstance(error, ValueError | TypeError | OSError):
        return errors.explain(error, _in_the_window)
    logging.getLogger(__name__).error("Unexpected failure", exc_info=error)
    return f"{type(error).__name__}: {error}"


class _Compilations(numba_events.Listener):
    """Counts what numba is compiling now, whichever kernel or thread needs it."""

    count = 0

    def on_start(self, event: numba_events.Event) -> None:
        self.count += 1

    def on_end(self, event: numba_events.Event) -> None:
        self.count -= 1


_compilations = _Compilations()
numba_events.register("numba:compile", _compilations)


class _Task(threading.Thread):
    """One piece of work. It touches nothing of Qt, so it may outlive its widget."""

    def __init__(self, work: Callable[[Progress], Any]) -> None:
        super().__init__(name="patchwise-task")
        self.work = work
        self.cancelled = False
        self.state = (0.0, "Starting")
        self.warnings: list[str] = []
        self.result: Any = None
        self.failure: str | None = None

    def run(self) -> None:
        try:
            self.result = self.work(self._report)
        except Exception as error:
            self.failure = explain(error) if self._is_wanted() else ""

    def _is_wanted(self) -> bool:
        return not self.cancelled and threading.main_thread().is_alive()

    def _report(self, fraction: float, stage: str) -> None:
        if not self._is_wanted():
            raise Cancelled
        self.state = (fraction, stage or self.state[1])


def _collect_warning(show_others: Callable[..., None], message: Warning, *details: Any) -> None:
    task = threading.current_thread()
    if isinstance(task, _Task):
        task.warnings.append(str(message))
    else:
        show_others(message, *details)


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
        self._timer.timeout.connect(self._poll)

    @property
    def is_busy(self) -> bool:
        return self._wanted is not None

    def start(self, work: Callable[[Progress], T], on_done: Callable[[T], object]) -> None:
        """Call ``work(progress)`` in a thread, then ``on_done(result)`` on the main thread."""
        # catch_warnings would change the state of every thread at once.
        if getattr(warnings.showwarning, "func", None) is not _collect_warning:
            warnings.showwarning = partial(_collect_warning, warnings.showwarning)
        # Else a second run would keep quiet about what the first has warned of.
        warnings.filterwarnings("always", category=UserWarning, module=_OURS, append=True)
        if self._running:
            self._running.cancelled = True
        self._wanted = (_Task(work), on_done)
        self._next_report, self._interval = 0.0, _FIRST_REPORT_SECONDS
        self.busy_changed.emit(True)
        self._timer.start()
        self._launch()

    def cancel(self) -> None:
        """Drop the task now; its thread ends at its next report of progress."""
        if self._running:
            self._running.cancelled = True
        if self._wanted:
            self._wanted = None
            self.busy_changed.emit(False)

    def _launch(self) -> None:
        wanted = self._wanted[0] if self._wanted else None
        if self._running and (self._running is wanted or self._running.is_alive()):
            return
        self._running = wanted
        if wanted:
            wanted.start()
        else:
            self._timer.stop()

    def _poll(self) -> None:
        if self._wanted:
            task, on_done = self._wanted
            if task is self._running and not task.is_alive():
                self._wanted = None
                self._deliver(task, on_done)
            elif time.monotonic() >= self._next_report:
                self._next_report = time.monotonic() + self._interval
                self._interval = min(1.25 * self._interval, _LAST_REPORT_SECONDS)
                fraction, stage = task.state
                self.progressed.emit(fraction, COMPILING if _compilations.count else stage)
        self._launch()

    def _deliver(self, task: _Task, on_done: Callable[[Any], object]) -> None:
        try:
            if task.failure is not None:
                self.failed.emit(task.failure)
                return
            on_done(task.result)
            if task.warnings:
                self.warned.emit("\n".join(dict.fromkeys(task.warnings)))
        finally:
            self.busy_changed.emit(self.is_busy)
