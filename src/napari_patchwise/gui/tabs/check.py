"""Whether the present settings remove only noise from what is in view."""

from functools import partial

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.progress import Progress
from napari_patchwise.diagnostics.residual import Evidence
from napari_patchwise.figures import evidence_figure
from napari_patchwise.gui.controls import Note, button, choice, fill
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.panel import Panel
from napari_patchwise.gui.runner import Runner, tone_of
from napari_patchwise.gui.tabs.picture import Picture
from napari_patchwise.viewer.geometry import Region, visible_region
from napari_patchwise.viewer.inspection import MAX_SIDE, examine_region, in_noise_units
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.layers import derived_layer, residual_look
from napari_patchwise.viewer.lineage import LINEAGE, layers_with_role


class EvidencePanel(Panel):
    follows_view = True

    def __init__(self, setup: Setup, runner: Runner) -> None:
        super().__init__(setup)
        self._runner = runner
        self._found: list[tuple[Evidence, Floats]] = []
        self.channel = choice("The colour to show.")
        self.channel.currentIndexChanged.connect(self._show_channel)
        self.verdict, self.picture = Note(), Picture(self.viewer)
        self.add_button = button(
            "Add the residual in units of σ",
            "As a layer: for the whole result if these settings have been run, else for the view.",
            partial(runner.attempt, self._add_layer),
        )
        about = Note("What these settings remove from the part in view. It should be pure noise.")
        self.stack_up(about, self.channel, self.verdict, self.picture, self.add_button)

    def compute(self) -> None:
        job = self.setup.job()
        if not self.await_fits([job]):
            region = visible_region(self.viewer, job.layer, MAX_SIDE)
            work = partial(examine_region, job, region)
            self.start((job.key, region), work, partial(self._show_channels, job))

    def _show_channels(self, job: Job, found: dict[int, tuple[Evidence, Floats]]) -> None:
        self._found = list(found.values())
        fill(self.channel, [job.channel_names[channel] for channel in found])
        self._show_channel()

    def _show_channel(self) -> None:
        evidence, residual = self._found[self.channel.currentIndex()]
        self.verdict.say(evidence.verdict, tone_of(evidence))
        self.picture.show_figure(partial(evidence_figure, evidence, residual))

    def _add_layer(self) -> None:
        job = self.setup.job()
        region: Region | None = visible_region(self.viewer, job.layer, MAX_SIDE)
        denoised = None
        for layer in layers_with_role(self.viewer, "image"):
            made = LINEAGE[layer]
            is_current = (
                made.fitted
                and made.fitted.is_from(job.known_fit)
                and made.fitted.recipe.strength == job.recipe.strength
            )
            if is_current and isinstance(layer.data, np.ndarray):
                region, denoised = made.region, layer.data

        def divide(progress: Progress) -> Floats:
            image = job.apply(region, progress).image if denoised is None else denoised
            return in_noise_units(job, job.fit(progress), region, image)

        def add(residual: Floats) -> str:
            name = f"{job.name} {job.recipe.method.title} residual in σ"
            levels, look = residual_look(job, [residual], 1)
            layer = derived_layer(job, levels, region, "residual", job.known_fit, name=name, **look)
            return f"Added {self.viewer.add_layer(layer).name}."

        self._runner.start(divide, add, [job.layer])
