"""Run, Cancel, the progress bar and the last word on how things went."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QProgressBar, QVBoxLayout, QWidget

from napari_patchwise.core.progress import Progress
from napari_patchwise.diagnostics.residual import Evidence
from napari_patchwise.diagnostics.verdict import FINDINGS
from napari_patchwise.gui.controls import Note, button, duration, keep_painting, row
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.worker import Worker, attempt
from napari_patchwise.io import is_taken
from napari_patchwise.viewer.inspection import examine_outputs
from napari_patchwise.viewer.job import each_with_progress
from napari_patchwise.viewer.layers import add_outputs
from napari_patchwise.viewer.output import Output, run

T = TypeVar("T")

_STEPS = 1000
_TONES = {
    "nothing removed": None,
    "noise only": "good",
    "noise left": None,
    "not raw": "warning",
    "wrong noise": "warning",
    "structure removed": "warning",
}


def tone_of(evidence: Evidence) -> str | None:
    return _TONES[evidence.finding]


class Runner(QWidget):
    """Does the long tasks that the user asks for, one at a time."""

    started = Signal()
    finished = Signal()
    """A run has added its layers."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self._needed: Sequence[Layer] = ()
        self._began = 0.0
        self._claimed: set[Path] = set()
        self.run_button = button("Run", "Denoise, and add the result as new layers.", self.run)
        self.cancel_button = button("Cancel", "Stop, and add nothing.", self.cancel)
        self.bar = QProgressBar()
        self.bar.setRange(0, _STEPS)
        self.status = Note()
        rows = QVBoxLayout(self)
        rows.setContentsMargins(0, 0, 0, 0)
        for control in (self.status, self.bar, row(self.run_button, self.cancel_button)):
            rows.addWidget(control)
        self.worker, self._examiner = Worker(self), Worker(self)
        self.worker.busy_changed.connect(self._show_busy)
        self.worker.progressed.connect(self._show_progress)
        self.worker.failed.connect(self.status.complain)
        self.worker.warned.connect(self.status.warn)
        setup.changed.connect(self._clear_status)
        setup.viewer.layers.events.removed.connect(self._layer_removed)
        self._show_busy(False)

    def attempt(self, action: Callable[[], object]) -> None:
        attempt(action, self.status)

    def start(
        self,
        work: Callable[[Progress], T],
        on_done: Callable[[T], str],
        needs: Sequence[Layer] = (),
    ) -> None:
        """Start a task, which stops if a layer that it `needs` goes. `on_done` words the end."""
        if self.worker.is_busy:
            raise ValueError("Wait for the present task, or cancel it.")
        self._began = time.monotonic()
        self._examiner.cancel()
        self.worker.start(
            work, lambda result: self.attempt(lambda: self.status.say(on_done(result)))
        )
        self._needed = needs

    def run(self) -> None:
        self.attempt(self._run)

    def cancel(self) -> None:
        if self.worker.is_busy:
            self.worker.cancel()
            self.status.say("Cancelled.")

    def _run(self) -> None:
        setup, jobs = self._setup, self._setup.jobs()
        plans = {job: (setup.region_of(job), setup.destination_of(job)) for job in jobs}
        # What a run of this widget left unfinished may give way to other settings. No result may.
        self._claimed |= {path for _, path in plans.values() if path and not is_taken(path)}
        ours = self._claimed = {path for path in self._claimed if not path.exists()}

        def denoise(progress: Progress) -> list[Output]:
            steps = each_with_progress(jobs, progress)
            return [run(job, *plans[job], step, plans[job][1] in ours) for job, step in steps]

        def show(outputs: list[Output]) -> str:
            add_outputs(setup.viewer, outputs, keep_painting)
            for job, (_, path) in plans.items():
                if path and job.layer is setup.input.choice.layer:
                    setup.propose_destination(job, path)
            self.finished.emit()
            if outputs[0].region is None:
                self._examiner.start(partial(examine_outputs, outputs), self._show_verdict)
            written = "".join(f" Wrote {path}." for _, path in plans.values() if path)
            return f"Done in {duration(time.monotonic() - self._began)}.{written}"

        self.started.emit()
        self.start(denoise, show, [job.layer for job in jobs])

    def _show_verdict(self, evidence: list[Evidence]) -> None:
        worst = max(evidence, key=lambda each: FINDINGS.index(each.finding))
        self.status.say(f"{self.status.text()} {worst.verdict}", tone_of(worst))

    def _show_busy(self, busy: bool) -> None:
        self.run_button.setEnabled(not busy)
        self.cancel_button.setEnabled(busy)
        self.bar.setValue(0)
        self.bar.setVisible(busy)
        self._needed = ()

    def _show_progress(self, fraction: float, stage: str) -> None:
        elapsed = time.monotonic() - self._began
        left = elapsed * (1 - fraction) / fraction if fraction > 0.1 and elapsed > 3 else None
        self.bar.setValue(round(fraction * _STEPS))
        self.status.say(f"{stage}… about {duration(left)} left" if left else f"{stage}…")

    def _clear_status(self) -> None:
        if not self.worker.is_busy:
            self._examiner.cancel()
            self.status.say("")

    def _layer_removed(self, event: Event) -> None:
        if event.value in self._needed:
            self.cancel()
            self.status.say(f"Cancelled, as {event.value.name} was removed.")
