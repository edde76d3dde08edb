"""All methods on the part in view, side by side."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_patchwise.figures import gallery_figure
from napari_patchwise.gui.controls import button, form_layout, set_tip
from napari_patchwise.gui.layer_choice import LayerChoice
from napari_patchwise.gui.picture import Picture
from napari_patchwise.gui.runner import Runner
from napari_patchwise.gui.setup import Setup
from napari_patchwise.kernels.jit import Floats
from napari_patchwise.methods import METHODS
from napari_patchwise.pipeline.aggregate import Aggregate
from napari_patchwise.pipeline.recipe import Recipe
from napari_patchwise.team import Progress
from napari_patchwise.viewer.calibration import full_resolution
from napari_patchwise.viewer.geometry import visible_region
from napari_patchwise.viewer.inspection import MAX_SIDE, Score, as_plane, combine, compare
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.layers import add_aggregate

_COLUMNS = {
    "Method": "Best first, by the estimated error.",
    "Time": "Seconds to denoise this view, once fitted.",
    "Error": "The root mean square error in image units, estimated with no reference. "
    "Trust the order more than the size.",
    "PSNR": "In dB, with the reference's range in this view as the peak.",
    "SSIM": "Structural similarity to the reference; 1 is the best.",
}


class ComparePanel(QWidget):
    """This widget's method runs as it is set, and the others at their defaults."""

    def __init__(self, setup: Setup, runner: Runner, adopt: Callable[[Recipe], None]) -> None:
        super().__init__()
        self._setup, self._runner, self._adopt = setup, runner, adopt
        self.scores: list[Score] = []
        self.reference = LayerChoice(
            setup.viewer, "A low-noise image in the same units, for PSNR and SSIM.", none="None"
        )
        self.compare_button = button(
            "Compare the methods on this view",
            "This method runs as it is set, and the others at their defaults.",
            partial(runner.attempt, self._compare),
        )
        self.aggregate_button = button(
            "Add their aggregate",
            "Combine all the methods, each weighted by its estimated error from place to place. "
            "Covers what Run on says; of a large layer, the view.",
            partial(runner.attempt, self._aggregate),
        )
        self.table, self.picture = QWidget(), Picture(setup.viewer)
        self._rows = form_layout(self)
        self._rows.addRow("Reference", self.reference)
        for control in (self.compare_button, self.table, self.picture, self.aggregate_button):
            self._rows.addRow(control)

    def _jobs(self) -> list[Job]:
        job = self._setup.job()
        others = [kind() for kind in METHODS.values() if kind is not self._setup.method_type]
        return [job, *map(job.with_method, others)]

    def _compare(self) -> None:
        jobs, truth = self._jobs(), self.reference.layer
        job, reference = jobs[0], None if truth is None else full_resolution(truth)
        region = visible_region(self._setup.viewer, job.layer, MAX_SIDE)

        def score(progress: Progress) -> tuple[Floats, list[Score]]:
            return as_plane(job, job.stack.data[region]), compare(jobs, region, reference, progress)

        def show(found: tuple[Floats, list[Score]]) -> str:
            raw, self.scores = found
            planes = {s.job.recipe.method.title: as_plane(job, s.image) for s in self.scores}
            limits = job.layer.contrast_limits
            self.picture.show_figure(partial(gallery_figure, {"Raw": raw} | planes, limits))
            self._tabulate()
            best, noise = next(iter(planes)), self.scores[0].error.raw_mse ** 0.5
            return f"{best} has the least estimated error here. The raw image's is {noise:.3g}."

        self._runner.start(score, show, [job.layer])

    def _tabulate(self) -> None:
        table = QWidget()
        grid = QGridLayout(table)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        for index, score in enumerate(self.scores, 1):
            cells = _cells(score)
            for column, (heading, text) in enumerate(cells.items()):
                grid.addWidget(QLabel(text), index, column)
                if index == 1:
                    label = QLabel(f"<b>{heading}</b>")
                    set_tip(label, _COLUMNS[heading])
                    grid.addWidget(label, 0, column)
            adopt = partial(self._runner.attempt, partial(self._adopt, score.job.recipe))
            tip = f"Go on with {cells['Method']}, keeping the layer, the axes and the noise."
            grid.addWidget(button("Use", tip, adopt), index, len(_COLUMNS))
        self._rows.replaceWidget(self.table, table)
        self.table.deleteLater()
        self.table = table

    def _aggregate(self) -> None:
        setup, jobs = self._setup, self._jobs()
        job = jobs[0]
        region = setup.region_of(job)
        if setup.streams(job):
            region = visible_region(setup.viewer, job.layer, MAX_SIDE)

        def add(combined: Aggregate) -> str:
            layer = add_aggregate(setup.viewer, jobs, region, combined)
            weights = layer.metadata["weights"].items()
            shares = ", ".join(f"{title} {share:.0%}" for title, share in weights)
            return f"Added {layer.name}: {shares}."

        self._runner.start(partial(combine, jobs, region), add, [job.layer])


def _cells(score: Score) -> dict[str, str]:
    cells = {
        "Method": score.job.recipe.method.title,
        "Time": f"{score.seconds:.2f}",
        "Error": f"{score.error.rmse:.3g}" if score.error.rmse else "≈ 0",
    }
    if score.psnr is not None:
        cells["PSNR"] = f"{score.psnr:.2f}"
    if score.ssim is not None:
        cells["SSIM"] = f"{score.ssim:.3f}"
    return cells
