"""What Run will take, told before it is pressed."""

from functools import partial

from dask.utils import format_bytes
from napari.layers import Shapes
from napari.utils.events import Event

from napari_patchwise.core.progress import Progress
from napari_patchwise.gui.controls import duration
from napari_patchwise.gui.forms.layers import NO_IMAGE
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.panel import Panel
from napari_patchwise.gui.runner import Runner
from napari_patchwise.pipeline.api import warm_up
from napari_patchwise.viewer.geometry import current_plane, region_shape
from napari_patchwise.viewer.job import each_with_progress
from napari_patchwise.viewer.output import forecast_seconds, output_bytes


class Forecast(Panel):
    """Compiles, fits and times a tile while the user reads the form. Run reuses the fit."""

    def __init__(self, setup: Setup, runner: Runner) -> None:
        super().__init__(setup)
        self._runner = runner
        self.rows.addWidget(self.note)
        runner.worker.busy_changed.connect(self._make_way)
        runner.finished.connect(self.refresh)
        runner.run_button.clicked.connect(self._say_it_once)
        self.viewer.layers.events.connect(self._layer_changed)

    def is_wanted(self) -> bool:
        return self.isVisible() and not self._runner.worker.is_busy

    def compute(self) -> None:
        if self.setup.input.choice.layer is None:
            hint = partial(self.note.say, NO_IMAGE)
            self.start("warm up", partial(warm_up, self.setup.method_type()), lambda _: hint())
            return
        jobs = self.setup.jobs()
        if self.await_fits(jobs):
            return
        regions = {job: self.setup.region_of(job) for job in jobs}
        planes = {job: current_plane(self.viewer, job.layer) for job in jobs}
        size = format_bytes(sum(output_bytes(job, regions[job]) for job in jobs))
        place = "on disk, before compression" if any(map(self.setup.streams, jobs)) else "in memory"

        def time(progress: Progress) -> float:
            steps = each_with_progress(jobs, lambda *_: progress(0, "Timing"))
            return sum(
                forecast_seconds(job, regions[job], planes[job], step) for job, step in steps
            )

        def show(seconds: float) -> None:
            self.note.say(f"Expect about {duration(seconds)}, and {size} {place}.")

        self.start(
            [(job.key, box and region_shape(box)) for job, box in regions.items()], time, show
        )

    def _make_way(self, busy: bool) -> None:
        if busy and self.worker.is_busy:
            self.stop()

    def _say_it_once(self) -> None:
        if self.note.text() == self._runner.status.text():
            self.note.say("")

    def _layer_changed(self, event: Event) -> None:
        if event.type == "data" and isinstance(event.sources[0], Shapes):
            self._settings_changed()
