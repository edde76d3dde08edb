"""Save layers, recipes and a figure, copy a run as text, and run a folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

from napari.layers import Layer
from qtpy.QtGui import QClipboard
from qtpy.QtWidgets import QApplication, QPlainTextEdit, QPushButton, QWidget

from napari_patchwise.gui.batch_dialog import TYPES, BatchDialog
from napari_patchwise.gui.controls import button, choice, form_layout, row
from napari_patchwise.gui.dialogs import ask_to_open, ask_to_save
from napari_patchwise.gui.forms.setup import Adopt, Setup
from napari_patchwise.gui.runner import Runner
from napari_patchwise.gui.tabs.picture import Draw, open_enlarged
from napari_patchwise.gui.tabs.save_dialog import save_selected_layers
from napari_patchwise.io import load_recipe
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.viewer.export import command_for, python_script
from napari_patchwise.viewer.job import fit_all
from napari_patchwise.viewer.lineage import LINEAGE, layers_with_role, result_of
from napari_patchwise.viewer.paper import paper_of
from napari_patchwise.viewer.paragraph import methods_paragraph
from napari_patchwise.viewer.saving import channel_name
from napari_patchwise.viewer.subject import Subject, subject_of

_UseRun = Callable[[Subject], str]


class ExportPanel(QWidget):
    def __init__(self, setup: Setup, runner: Runner, adopt: Adopt) -> None:
        super().__init__()
        self._setup, self._runner, self._adopt = setup, runner, adopt
        self.batch: BatchDialog | None = None
        self.dtype = choice("The source's type is rounded and clipped.", TYPES)
        self.subject = choice(
            "A result is described as it was run, whatever the settings have become since.",
            {"The present settings": False, "The selected or latest result": True},
        )
        self.text = QPlainTextEdit()
        self.text.setReadOnly(True)
        self.text.setPlaceholderText("What you copy is shown here.")
        runner.finished.connect(self._describe_result)
        setup.changed.connect(self._describe_settings)
        for outdating in (setup.strength_moved, self.subject.currentIndexChanged):
            outdating.connect(self.text.clear)
        setup.viewer.layers.selection.events.changed.connect(self._clear_text)
        self.buttons: dict[str, QPushButton] = {}
        add, rows = self._button, form_layout(self)
        tip = "With axes, voxel size, colours and recipe. Channels make one file."
        rows.addRow(
            "Layers",
            row(add("Save selected…", tip, self._save_layers), self.dtype, stretched=self.dtype),
        )
        rows.addRow("Folder", add("Run on a folder…", "With the present settings.", self._batch))
        tip = "Raw, result and residual of the part in view, with a scale bar and an inset."
        rows.addRow("Paper", add("Figure…", tip, self._figure))
        rows.addRow("Describe", self.subject)
        rows.addRow(
            "Recipe",
            row(
                add("Save…", "All settings, as YAML.", self._save_recipe),
                add("Load…", "From YAML, or from a TIFF saved here.", self._load_recipe),
            ),
        )
        rows.addRow(
            "Copy as",
            row(
                add("Python", "A script that repeats the run.", partial(self._copy, _script)),
                add("Command", "A line for the terminal.", partial(self._copy, _command)),
                add("Methods", "For a paper, with citations.", partial(self._copy, _paragraph)),
            ),
        )
        rows.addRow(self.text)

    def _button(self, text: str, tip: str, action: Callable[[], None]) -> QPushButton:
        self.buttons[text] = button(text, tip, partial(self._runner.attempt, action))
        return self.buttons[text]

    def _clear_text(self) -> None:
        self.text.clear()

    def _describe_result(self) -> None:
        self.subject.setCurrentIndex(1)
        self.text.clear()

    def _describe_settings(self) -> None:
        self.subject.setCurrentIndex(0)
        self.text.clear()

    def _results(self) -> list[Layer]:
        """The selected ones of one method, or else those of the layers under Setup."""
        viewer = self._setup.viewer
        results = [
            own for own in layers_with_role(viewer, "image") if own in viewer.layers.selection
        ]
        if not results:
            found = (result_of(viewer, source) for source in self._setup.input.layers())
            results = [own for own in found if own is not None]
        if not results:
            raise ValueError("There is no result of this layer yet. Press Run first.")
        return [
            own for own in results if _fit(own).recipe.method == _fit(results[-1]).recipe.method
        ]

    def _with_run(self, use: _UseRun) -> None:
        """Call `use` with the resolved settings or the result, and show its answer."""
        if self.subject.currentData():
            results = self._results()
            runs = {channel_name(own): (_fit(own).recipe, LINEAGE[own].source()) for own in results}
            self._runner.status.say(use(subject_of(runs, LINEAGE[results[-1]].region)))
            return
        jobs = self._setup.jobs()
        region = self._setup.region_of(jobs[-1])

        def describe(fits: list[Fitted]) -> str:
            pairs = zip(jobs, fits, strict=True)
            runs = {channel_name(job.layer): (own.recipe, job.layer) for job, own in pairs}
            return use(subject_of(runs, region))

        self._runner.start(partial(fit_all, jobs), describe)

    def _copy(self, word: _UseRun) -> None:
        def copy(subject: Subject) -> str:
            self.text.setPlainText(word(subject))
            cast(QClipboard, QApplication.clipboard()).setText(self.text.toPlainText())
            return "Copied to the clipboard."

        self._with_run(copy)

    def _save_layers(self) -> None:
        save_selected_layers(self._setup.viewer, self._runner, self.dtype.currentData() == "input")

    def _save_recipe(self) -> None:
        def save(path: Path, subject: Subject) -> str:
            subject.recipe.save(path, overwrite=True)  # the dialog has asked
            return f"Saved {path}."

        stem = self._setup.method_type.command
        if path := ask_to_save(self, self._setup.viewer, "Save the recipe", stem, ".yaml", ".yml"):
            self._with_run(partial(save, path))

    def _load_recipe(self) -> None:
        kinds = "Recipe or result (*.yaml *.yml *.tif *.tiff);;All files (*)"
        if path := ask_to_open(self, self._setup.viewer, "Load a recipe", kinds):
            self._adopt(load_recipe(path), self._setup.input.choice.layer)

    def _figure(self) -> None:
        def show(draw: Draw) -> str:
            open_enlarged(self, self._setup.viewer, draw, is_wide=True)
            return ""

        self._runner.start(paper_of(self._setup.viewer, self._results()), show)

    def _batch(self) -> None:
        self._setup.jobs()  # says what is wrong with the settings
        self.batch = self.batch or BatchDialog(self._setup, self)
        self.batch.show()
        self.batch.raise_()


def _fit(result: Layer) -> Fitted:
    return cast(Fitted, LINEAGE[result].fitted)


def _script(subject: Subject) -> str:
    return python_script(subject.recipe, subject.file, subject.region)


def _command(subject: Subject) -> str:
    return command_for(subject.recipe, subject.file, subject.region)


def _paragraph(subject: Subject) -> str:
    return methods_paragraph(subject.recipes, subject.channel_names)
