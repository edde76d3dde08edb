"""All methods on the part in view: in the viewer, and scored."""

from functools import partial

from napari.utils.events import Event
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_patchwise.diagnostics.aggregate import Aggregate
from napari_patchwise.gui.controls import button, form_layout, set_tip
from napari_patchwise.gui.forms.layer_choice import LayerChoice
from napari_patchwise.gui.forms.setup import Adopt, Setup
from napari_patchwise.gui.runner import Runner
from napari_patchwise.gui.tabs.side_by_side import SideBySide
from napari_patchwise.methods import METHODS
from napari_patchwise.viewer.geometry import visible_region
from napari_patchwise.viewer.inspection import MAX_SIDE, Score, combine, compare
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.layers import add_aggregate
from napari_patchwise.viewer.origin import full_resolution

_COMPACT = "QLabel { padding: 0 } QPushButton { padding: 2px 3px }"
_COLUMNS = {
    "Method": "Best first, by the estimated error.",
    "Time": "Seconds to denoise this view, once fitted.",
    "Error": "The root mean square error in image units, estimated with no reference. "
    "Trust the order more than the size.",
    "PSNR": "In dB, with the reference's range in this view as the peak.",
    "SSIM": "Structural similarity to the reference; 1 is the best.",
}
_UNITS = {"Time": "s", "Error": "counts", "PSNR": "dB"}


class ComparePanel(QWidget):
    """This widget's method runs as it is set, and the others at their defaults."""

    def __init__(self, setup: Setup, runner: Runner, adopt: Adopt) -> None:
        super().__init__()
        self._setup, self._runner, self._adopt = setup, runner, adopt
        self.scores: list[Score] = []
        self.reference = LayerChoice(
            setup.viewer, "A low-noise image in the same units, for PSNR and SSIM.", none="None"
        )
        self.compare_button = button(
            "Score the methods on this view",
            "This method runs as it is set, and the others at their defaults.",
            partial(runner.attempt, self._compare),
        )
        self.aggregate_button = button(
            "Add their aggregate",
            "Combine all the methods, each weighted by its estimated error from place to place. "
            "Covers what Run on says; of a large layer, the view.",
            partial(runner.attempt, self._aggregate),
        )
        self.table, self.in_viewer = QWidget(), SideBySide(setup, self.reference)
        self._rows = form_layout(self)
        self._rows.addRow(self.in_viewer)
        self._rows.addRow("Reference", self.reference)
        for control in (self.compare_button, self.table, self.aggregate_button):
            self._rows.addRow(control)
        setup.viewer.layers.events.removed.connect(self._layer_removed)

    def _jobs(self) -> list[Job]:
        job = self._setup.job()
        others = [kind() for kind in METHODS.values() if kind is not self._setup.method_type]
        return [job, *map(job.with_method, others)]

    def _compare(self) -> None:
        jobs, truth = self._jobs(), self.reference.layer
        job, reference = jobs[0], None if truth is None else full_resolution(truth)
        region = visible_region(self._setup.viewer, job.layer, MAX_SIDE)

        def show(scores: list[Score]) -> str:
            self.scores = scores
            self._tabulate()
            best = self.scores[0]
            return (
                f"{best.job.recipe.method.title} has the least estimated error here. "
                f"The raw image's is {best.error.raw_mse**0.5:.3g} counts."
            )

        self._runner.start(partial(compare, jobs, region, reference), show, [job.layer])

    def _layer_removed(self, event: Event) -> None:
        if self.scores and self.scores[0].job.layer is event.value:
            self.scores = []
            self._tabulate()

    def _tabulate(self) -> None:
        table = QWidget()
        table.setStyleSheet(_COMPACT)
        grid = QGridLayout(table)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.setHorizontalSpacing(5)
        for index, score in enumerate(self.scores, 1):
            cells = _cells(score)
            for column, (heading, text) in enumerate(cells.items()):
                grid.addWidget(QLabel(text), index, column)
                if index == 1:
                    label = QLabel(f"<b>{heading}</b><br>{_UNITS.get(heading, '')}")
                    set_tip(label, _COLUMNS[heading])
                    grid.addWidget(label, 0, column)
            adopt = partial(self._adopt, score.job.recipe, score.job.layer)
            tip = f"Go on with {cells['Method']}, keeping the layer, the axes and the noise."
            grid.addWidget(
                button("Use", tip, partial(self._runner.attempt, adopt)), index, len(cells)
            )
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
