"""Plan a batch, follow each of its files, and open its report."""

import os
from collections import deque
from functools import partial
from pathlib import Path

from qtpy.QtCore import QTimer, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QCheckBox, QDialog, QFileDialog, QLineEdit, QProgressBar, QWidget

from napari_patchwise.core.errors import Use
from napari_patchwise.core.progress import Progress, portion
from napari_patchwise.gui.controls import (
    Note,
    button,
    choice,
    dialog_layout,
    row,
    set_tip,
    typed_path,
)
from napari_patchwise.gui.dialogs import start_folder
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.table import Table
from napari_patchwise.gui.worker import Worker, attempt
from napari_patchwise.io import Report, Storage, denoise_files, open_image
from napari_patchwise.io.batch.outcome import Outcome
from napari_patchwise.io.batch.plan import Plan
from napari_patchwise.io.batch.recipes import fit_stack
from napari_patchwise.io.batch.rows import Row
from napari_patchwise.pipeline.fitted import Fitted, Recipe
from napari_patchwise.viewer.output import data_folder
from napari_patchwise.viewer.subject import subject_of

TYPES: dict[str, object] = {"float32": "float32", "The source's type": "input"}
_FORMATS: dict[str, object] = {
    "TIFF, or Zarr for Zarr": None,
    "ImageJ TIFF": "tif",
    "OME-TIFF": "ome.tif",
    "OME-Zarr": "ome.zarr",
}
_OPTIONS = {
    "Subfolders": "Also the images in folders inside this one.",
    "Residual": "Also save the input minus the result.",
    "Maps": "Also save the method's maps, such as HDMI's clusters.",
    "Replace": "Replace outputs of another input or of other settings. An input never is.",
}
_HEADER = ("File", "State", "Output", "Noise σ", "Verdict")
_STEPS, _WIDTH, _HEIGHT = 1000, 900, 600
_LETTERS_OF_A_STATE = 14
_PAUSE_MILLISECONDS = 250


def _in_this_dialog(use: Use) -> str | None:
    return {"axes": f"type {use.value} under Axes", "overwrite": "tick Replace"}.get(use.option)


class BatchDialog(QDialog):
    """Closing it hides it, and the batch goes on."""

    def __init__(self, setup: Setup, parent: QWidget) -> None:
        super().__init__(parent)
        self._setup = setup
        self._files: dict[str, list[Row]] = {}
        self._news: deque[list[Row]] = deque()
        self.report: Report | None = None
        rows = dialog_layout(self, f"Run {setup.method_type.title} on a folder", _WIDTH, _HEIGHT)
        self.source, self.output, self.axes = QLineEdit(), QLineEdit(), QLineEdit()
        self.options = {text: QCheckBox(text) for text in _OPTIONS}
        for text, tip in _OPTIONS.items():
            set_tip(self.options[text], tip)
        self.format = choice("The kind of file to write.", _FORMATS)
        self.dtype = choice("The source's type is rounded and clipped.", TYPES)
        self.fit_mode = choice(
            "Reusing this layer's noise and model treats all files alike. "
            "They must then have its channels.",
            {"Measured in each file": False, "As in this layer": True},
        )
        self.axes.setPlaceholderText("As under Setup, or as each file names them")
        set_tip(self.axes, "One letter an axis, in place of those of every file.")
        subfolders, *parts, replace = self.options.values()
        rows.addRow("Images in", row(self.source, self._browser(self.source), subfolders))
        rows.addRow("Results in", row(self.output, self._browser(self.output), replace))
        rows.addRow("Save as", row(self.format, self.dtype))
        rows.addRow("Also save", row(*parts, QWidget()))
        rows.addRow("Noise", self.fit_mode)
        rows.addRow("Axes", self.axes)
        self._form = [self.source, self.output, self.format, subfolders]
        self.table, self.note, self.bar = Table(), Note(), QProgressBar()
        self.bar.setRange(0, _STEPS)
        tip = "With the settings under Setup. Files that are done already are skipped."
        self.start_button = button("Start", tip, partial(attempt, self._start, self.note))
        self.cancel_button = button("Cancel", "Start goes on from there.", self._cancel)
        self.page_button = button("Open the report", "Thumbnails, worst first.", self._open_page)
        buttons = row(self.start_button, self.cancel_button, self.page_button)
        for control in (self.table, self.note, self.bar, buttons):
            rows.addRow(control)

        self.worker, self._planner = Worker(self), Worker(self)
        self.worker.busy_changed.connect(self._show_busy)
        self.worker.progressed.connect(self._show_progress)
        self.worker.failed.connect(self.note.complain)
        self._planner.failed.connect(self.note.complain)
        self._pause, self._clock = QTimer(self), QTimer(self)
        self._pause.setSingleShot(True)
        self._pause.setInterval(_PAUSE_MILLISECONDS)
        self._pause.timeout.connect(self._plan)
        self._clock.timeout.connect(self._take_news)
        self.source.textChanged.connect(self._propose_output)
        for changed in (
            self.output.textChanged,
            self.format.currentIndexChanged,
            subfolders.toggled,
        ):
            changed.connect(self._plan_soon)
        self._show_busy(False)
        self.source.setText(str(data_folder(setup.viewer) or ""))

    def _browser(self, edit: QLineEdit) -> QWidget:
        def browse() -> None:
            start = str(typed_path(self.source) or start_folder(self._setup.viewer))
            edit.setText(QFileDialog.getExistingDirectory(self, "Folder", start) or edit.text())

        return button("…", "Choose a folder.", browse)

    def _propose_output(self) -> None:
        source = typed_path(self.source)
        self.output.setText(str(source / "denoised") if source else "")
        self._plan_soon()

    def _plan_soon(self) -> None:
        self._pause.start()

    def _places(self) -> tuple[Path, Path]:
        source, output = typed_path(self.source), typed_path(self.output)
        if not (source and output):
            raise ValueError("Choose the folder of the images, and one for the results.")
        return source / "**/*" if self.options["Subfolders"].isChecked() else source, output

    def _plan(self) -> None:
        def start() -> None:
            (source, output), kind = self._places(), self.format.currentData()
            self._planner.start(lambda _: Plan.of([source], output, kind), self._show_plan)

        if not self.worker.is_busy:
            self._show_files({})
            attempt(start, self.note)

    def _show_plan(self, plan: Plan) -> None:
        rows = [Row(item.name, "waiting", str(item.output), "") for item in plan.items]
        rows += [Row(str(path), "skipped", "", why) for path, why in plan.skipped.items()]
        self._show_files({own.file: [own] for own in rows})
        self.note.say(f"{len(plan.items)} files to denoise.")
        for error in plan.failed.values():
            self.note.complain(str(error))

    def _start(self) -> None:
        jobs, (source, output) = self._setup.jobs(), self._places()
        subject = subject_of({job.name: (job.recipe, job.layer) for job in jobs}, None)
        is_ticked = {text.lower(): box.isChecked() for text, box in self.options.items()}
        storage = Storage(
            dtype=self.dtype.currentData(),
            residual=is_ticked["residual"],
            maps=is_ticked["maps"],
            overwrite=is_ticked["replace"],
        )
        reuses, kind = self.fit_mode.currentData(), self.format.currentData()
        axes, news = self.axes.text().strip() or None, self._news
        report = self.report = Report(output, _in_this_dialog)

        def settings(progress: Progress) -> Recipe | Fitted:
            if not reuses:
                return subject.recipe
            if subject.recipe is jobs[-1].recipe or subject.file is None:
                return jobs[-1].fit(progress)
            stack = open_image(subject.file, axes=subject.recipe.axes)  # all of its channels
            fitted = fit_stack(subject.recipe, stack, stack.axes, None, progress)
            return fitted.named(stack.channel_names)

        def finished(outcome: Outcome) -> None:
            known = len(report.rows)
            report.add(outcome)
            news.append(report.rows[known:])

        def denoise(progress: Progress) -> None:
            with report:
                denoise_files(
                    settings(portion(progress, 0, 0)),
                    source,
                    output,
                    storage,
                    axes=axes,
                    format=kind,
                    progress=progress,
                    report=finished,
                    started=lambda name: news.append([Row(name, "working", "", "")]),
                )

        self._pause.stop()
        self._planner.cancel()
        self.note.say("")
        self.worker.start(denoise, self._show_end)

    def _cancel(self) -> None:
        self.worker.cancel()
        self.note.say("Cancelled. Start goes on from here.")

    def _take_news(self) -> None:
        """A file of several series gives way to a row for each."""
        if self._news:
            while self._news:
                rows = self._news.popleft()
                self._files.pop(rows[0].file.rpartition(" (series ")[0], None)
                if rows[0].status == "working" and (planned := self._files.get(rows[0].file)):
                    rows[0].output = planned[0].output
                self._files[rows[0].file] = rows
            self._show_files(self._files)
        if self.report and self.report.summary:
            self._clock.stop()
            self.page_button.setEnabled(bool(self.report.page))
            stopped = (rows for rows in self._files.values() if rows[0].status == "working")
            for rows in stopped:
                rows[0].status = "waiting"
            self._show_files(
                dict(sorted(self._files.items(), key=lambda own: -_worst(own[1]).alarm))
            )

    def _show_end(self, _: None) -> None:
        assert self.report
        self._take_news()
        where = f" The table is {self.report.table}." if self.report.table else ""
        is_well = not any(own.alarm for own in self.report.rows)
        self.note.say(self.report.summary + where, "good" if is_well else "warning")

    def _show_files(self, files: dict[str, list[Row]]) -> None:
        self._files, listed = files, list(files.values())
        source = typed_path(self.source) or Path()
        folder, resolved = (f"{own}{os.sep}" for own in (source, source.resolve()))

        def cells(index: int) -> list[str]:
            rows, worst = listed[index], _worst(listed[index])
            sigmas = ", ".join(f"{own.sigma:.3g}" for own in rows if own.sigma is not None)
            name, words = worst.file.removeprefix(folder), f"{worst.note} {worst.verdict}".strip()
            output, words = Path(worst.output).name, words.removeprefix(resolved)
            return [name, worst.status, output, sigmas, words]

        def tone(index: int) -> str | None:
            worst = _worst(listed[index])
            if worst.status == "done":
                return "warning" if worst.alarm else "good"
            return "error" if worst.status == "failed" else None

        self.table.show_rows(_HEADER, len(listed), cells, tone)
        for column in map(_HEADER.index, ("State", "Noise σ")):  # they fill up later
            least = _LETTERS_OF_A_STATE * self.fontMetrics().averageCharWidth()
            self.table.setColumnWidth(column, max(self.table.columnWidth(column), least))

    def _show_progress(self, fraction: float, stage: str) -> None:
        self.bar.setValue(round(fraction * _STEPS))
        self.note.say(f"{stage}…")

    def _show_busy(self, busy: bool) -> None:
        for control in (self.start_button, *self._form):
            control.setEnabled(not busy)
        self.cancel_button.setEnabled(busy)
        self.page_button.setEnabled(bool(self.report and self.report.page))
        self.bar.setVisible(busy)
        self.bar.setValue(0)
        if busy:
            self._clock.start(_PAUSE_MILLISECONDS)

    def _open_page(self) -> None:
        if self.report and self.report.page:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.report.page.absolute())))


def _worst(rows: list[Row]) -> Row:
    return max(rows, key=lambda own: own.alarm)
