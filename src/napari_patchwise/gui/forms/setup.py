"""The first tab: everything that decides what a run computes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit
from napari.components import ViewerModel
from napari.layers import Image
from napari.utils.events import Event
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QWidget
from superqt import QLabeledDoubleSlider

from napari_patchwise.core.progress import Progress
from napari_patchwise.gui.controls import Note, choice, form_layout, set_tip
from napari_patchwise.gui.forms.axes import AxesForm
from napari_patchwise.gui.forms.camera import CameraForm
from napari_patchwise.gui.forms.channels import ChannelsForm
from napari_patchwise.gui.forms.layers import LayersForm
from napari_patchwise.gui.forms.noise import NoiseForm
from napari_patchwise.gui.forms.settings import SettingsForm
from napari_patchwise.methods import Method
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.fitted import Recipe
from napari_patchwise.viewer.geometry import Region, current_plane, drawn_rectangle
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.origin import remember_file
from napari_patchwise.viewer.output import file_stem, free_destination, must_stream

Adopt = Callable[[Recipe, Image | None], None]
"""Sets a recipe and a layer in the widget of the recipe's method."""

_SCOPES = {
    "Everything": None,
    "The current plane": current_plane,
    "The drawn rectangle": drawn_rectangle,
}


class Setup(QWidget):
    """The layers, their noise, the method's settings, and what part to run on."""

    changed = Signal()
    strength_moved = Signal()
    """By the user. It needs no new fit, and so is no part of `changed`."""

    def __init__(self, viewer: ViewerModel, method_type: type[Method]) -> None:
        super().__init__()
        self.viewer, self.method_type = viewer, method_type
        self._layout = layout = form_layout(self)
        layout.addRow(Note((method_type.__doc__ or "").splitlines()[0]))
        for layer in viewer.layers:
            remember_file(layer)
        viewer.layers.events.inserted.connect(self._layer_added)
        self.input = LayersForm(viewer, layout)
        self.axes = AxesForm(self.input.choice, method_type, layout)
        self.channels = ChannelsForm(self.input, self.axes, layout)
        self.scope = choice(
            "A rectangle is drawn in a Shapes layer, and reaches through all planes. "
            "A part gets the pixels of a full run."
        )
        self.scope.addItems(list(_SCOPES))
        layout.addRow("Run on", self.scope)
        self.destination = FileEdit(mode=FileDialogMode.OPTIONAL_FILE, filter="*.zarr")
        self.destination.choose_btn.text = "…"
        set_tip(
            self.destination.native,
            "This layer is lazy or large, so Run writes an OME-Zarr here and shows it. "
            "A run that was cancelled goes on where it stopped.",
        )
        layout.addRow("Write to", self.destination.native)
        self.noise = NoiseForm(layout, self._measurement)
        self.camera = CameraForm(viewer, layout)
        self.strength = QLabeledDoubleSlider(Qt.Orientation.Horizontal)
        self.strength.setRange(0, 1)
        self.strength.setValue(1)
        set_tip(
            self.strength,
            "The result is the input plus this share of the change. "
            "It acts at once on the preview, or else on the finished result.",
        )
        self.strength.valueChanged.connect(self._strength_changed)
        self._is_loading = False
        self.settings = SettingsForm(method_type, layout)
        for form in (self.input, self.axes, self.noise, self.camera, self.settings):
            form.changed.connect(self.changed)
        self.scope.currentIndexChanged.connect(self.changed)
        self._proposed_for: str | None = None
        self.changed.connect(self._offer_destination)
        self._offer_destination()
        for other_layers in (self.input.choice.changed, self.input.changed):
            other_layers.connect(self.noise.refill)

    @property
    def share(self) -> float:
        """The strength, as it is shown."""
        return round(self.strength.value(), 2)

    def jobs(self) -> list[Job]:
        """One job for each layer. Raises ValueError or TypeError if the form is not ready."""
        return [self._job_of(layer) for layer in self.input.layers()]

    def job(self) -> Job:
        """The job of the layer that the form shows."""
        return self._job_of(self.input.chosen())

    def region_of(self, job: Job) -> Region | None:
        limit = _SCOPES[self.scope.currentText()]
        return limit and limit(self.viewer, job.layer)

    def streams(self, job: Job) -> bool:
        return self.scope.currentIndex() == 0 and must_stream(job)

    def destination_of(self, job: Job) -> Path | None:
        """Where a job streams to. Other selected layers go beside the form's."""
        if not self.streams(job):
            return None
        typed = self.destination.line_edit.value.strip()
        if not typed.rstrip("/\\").lower().endswith(".zarr"):
            raise ValueError("Write to: give a path that ends in .zarr.")
        path = Path(typed).expanduser()
        if job.layer is self.input.choice.layer:
            return path
        index = self.viewer.layers.index(job.layer)
        return path.with_name(f"{index}_{file_stem(job.name)}_{path.name}")

    def propose_destination(self, job: Job, used: Path) -> None:
        """Replace the path by one in the same folder that is still free."""
        self.destination.value = free_destination(job, used.parent)

    def set_recipe(self, recipe: Recipe) -> None:
        self.axes.set_recipe(recipe)
        self.noise.set_noise(recipe.noise)
        self.camera.set_recipe(recipe)
        self._is_loading = True  # finished results keep their strength
        self.strength.setValue(recipe.strength)
        self._is_loading = False
        self.settings.set_method(recipe.method)
        self.settings.seed.value = recipe.seed

    def _job_of(self, layer: Image) -> Job:
        settings, noise, layers = self.settings, self.noise.noise(), self.input.layers()
        if isinstance(noise, Sequence) and len(noise) == len(layers) > 1:  # they are the channels
            noise = noise[layers.index(layer)]
        return self.axes.job(
            layer,
            settings.method(),
            noise=noise,
            strength=self.share,
            seed=settings.seed.value,
            **self.camera.options(),
        )

    def _measurement(self) -> Callable[[Progress], list[NoiseModel]]:
        """A task that measures each channel, whatever the noise is set to."""
        options = {"seed": self.settings.seed.value, **self.camera.options()}
        jobs = [self.axes.job(own, self.method_type(), **options) for own in self.input.layers()]
        return lambda progress: [own.model for job in jobs for own in job.measure(progress)]

    def _layer_added(self, event: Event) -> None:
        remember_file(event.value)

    def _strength_changed(self) -> None:
        (self.changed if self._is_loading else self.strength_moved).emit()

    def _offer_destination(self) -> None:
        try:
            job, streams = self.job(), any(map(self.streams, self.jobs()))
        except (ValueError, TypeError):
            streams = False
        self._layout.setRowVisible(self.destination.native, streams)
        if streams and self._proposed_for != str(job.layer.unique_id):
            self._proposed_for = str(job.layer.unique_id)
            self.destination.value = free_destination(job)
