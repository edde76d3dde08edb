"""Save layers and recipes, copy a run as text, and run a folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

from qtpy.QtGui import QClipboard
from qtpy.QtWidgets import (
    QApplication,
    QFileDialog,
    QPlainTextEdit,
    QPushButton,
    QWidget,
)

from napari_patchwise.core.progress import Progress, portion
from napari_patchwise.gui.controls import button, choice, form_layout, row
from napari_patchwise.gui.forms.setup import Adopt, Setup
from napari_patchwise.gui.runner import Runner
from napari_patchwise.gui.tabs.save_dialog import save_selected_layers
from napari_patchwise.gui.worker import explain
from napari_patchwise.io import Outcome, command_line, denoise_files, load_recipe
from napari_patchwise.pipeline.fitted import Recipe
from napari_patchwise.viewer.calibration import source_file
from napari_patchwise.viewer.export import methods_sentence, python_script
from napari_patchwise.viewer.geometry import Region
from napari_patchwise.viewer.lineage import LINEAGE, layers_with_role
from napari_patchwise.viewer.output import file_stem

_UseRun = Callable[[Recipe, Path | None, Region | None], str]


class ExportPanel(QWidget):
    def __init__(self, setup: Setup, runner: Runner, adopt: Adopt) -> None:
        super().__init__()
        self._setup, self._runner, self._adopt = setup, runner, adopt
        self.subject = choice(
            "A result is described as it was run, whatever the settings have become since.",
            {"The present settings": False, "The selected or latest result": True},
        )
        runner.finished.connect(self._describe_result)
        setup.changed.connect(self._describe_settings)
        self.fit_mode = choice(
            "Reusing this layer's noise and model treats all files alike. "
            "They must then have its channels.",
            {"Measured in each file": False, "As in this layer": True},
        )
        self.text = QPlainTextEdit()
        self.text.setReadOnly(True)
        self.text.setPlaceholderText("What you copy is shown here.")
        self.buttons: dict[str, QPushButton] = {}
        add, rows = self._button, form_layout(self)
        save = partial(save_selected_layers, setup.viewer, runner)
        rows.addRow("Layers", add("Save selected…", "With axes, voxel size and recipe.", save))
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
                add("Python", "A script that repeats the run.", partial(self._copy, python_script)),
                add("Command", "A line for the terminal.", partial(self._copy, _command)),
                add("Methods", "For a paper, with citations.", partial(self._copy, _sentence)),
            ),
        )
        rows.addRow("Folder", add("Run on a folder…", "With the present settings.", self._batch))
        rows.addRow("Its noise", self.fit_mode)
        rows.addRow(self.text)

    def _button(self, text: str, tip: str, action: Callable[[], None]) -> QPushButton:
        self.buttons[text] = button(text, tip, partial(self._runner.attempt, action))
        return self.buttons[text]

    def _describe_result(self) -> None:
        self.subject.setCurrentIndex(1)

    def _describe_settings(self) -> None:
        self.subject.setCurrentIndex(0)

    def _with_run(self, use: _UseRun) -> None:
        """Call `use` with the subject's resolved recipe, file and region, and show its answer."""
        viewer = self._setup.viewer
        if self.subject.currentData():
            results = layers_with_role(viewer, "image")
            results = [layer for layer in results if layer in viewer.layers.selection] or results
            made = LINEAGE[results[-1]] if results else None
            if not made or not made.fitted:
                raise ValueError("There is no result yet. Press Run first.")
            source = made.source()
            file = None if source is None else source_file(source)
            self._runner.status.say(use(made.fitted.recipe, file, made.region))
        else:
            job = self._setup.job()
            file, region = source_file(job.layer), self._setup.region_of(job)
            self._runner.start(job.fit, lambda fitted: use(fitted.recipe, file, region))

    def _copy(self, word: _UseRun) -> None:
        def copy(recipe: Recipe, file: Path | None, region: Region | None) -> str:
            self.text.setPlainText(word(recipe, file, region))
            cast(QClipboard, QApplication.clipboard()).setText(self.text.toPlainText())
            return "Copied to the clipboard."

        self._with_run(copy)

    def _save_recipe(self) -> None:
        name = f"{self._setup.method_type.command}.yaml"
        path, _ = QFileDialog.getSaveFileName(self, "Save the recipe", name, "Recipe (*.yaml)")

        def save(recipe: Recipe, *_: object) -> str:
            recipe.save(path, overwrite=True)  # the dialog has asked
            return f"Saved {path}."

        if path:
            self._with_run(save)

    def _load_recipe(self) -> None:
        kinds = "Recipe or result (*.yaml *.yml *.tif *.tiff);;All files (*)"
        path, _ = QFileDialog.getOpenFileName(self, "Load a recipe", "", kinds)
        if path:
            self._adopt(load_recipe(path), self._setup.input.choice.layer)

    def _batch(self) -> None:
        job, reuse = self._setup.job(), self.fit_mode.currentData()
        inputs = QFileDialog.getExistingDirectory(self, "The folder of images to denoise")
        output = inputs and QFileDialog.getExistingDirectory(self, "The folder for the results")
        if not output:
            return

        def denoise(progress: Progress) -> list[Outcome]:
            plan = job.fit(portion(progress, 0, 0)) if reuse else job.recipe
            return denoise_files(plan, [inputs], output, progress=progress)

        def report(outcomes: list[Outcome]) -> str:
            self.text.setPlainText("\n".join(map(_line, outcomes)))
            if failed := [each.error for each in outcomes if each.error]:
                raise ValueError(f"{len(failed)} of {len(outcomes)} failed. {explain(failed[0])}")
            skipped = sum(each.output is None for each in outcomes)
            others = f" {skipped} other files were skipped." if skipped else ""
            return f"{len(outcomes) - skipped} results are in {output}.{others}"

        self._runner.start(denoise, report)


def _line(outcome: Outcome) -> str:
    if outcome.status == "written":
        return f"written: {outcome.output}"
    cause = explain(outcome.error) if outcome.error else outcome.cause
    return f"{outcome.status}: {outcome.source}: {cause}"


def _command(recipe: Recipe, file: Path | None, region: Region | None) -> str:
    if region:
        raise ValueError("The command denoises whole files. Copy a limited run as Python.")
    output = f"{file_stem(file.stem if file else 'image')}_{recipe.method.command}.ome.tif"
    return command_line(recipe, [str(file or "image.tif")], output)


def _sentence(recipe: Recipe, *_: object) -> str:
    return methods_sentence(recipe)
