"""The noise of each channel, in words and in a plot."""

from functools import partial

from napari_patchwise.core.progress import Progress
from napari_patchwise.figures import noise_figure
from napari_patchwise.gui.controls import Note, choice, fill
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.panel import Panel
from napari_patchwise.gui.tabs.picture import Picture
from napari_patchwise.noise.estimate.measure import NoiseMeasurement
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.measure import noise_of_channels
from napari_patchwise.viewer.job import each_with_progress

_Channel = tuple[str, NoiseMeasurement, NoiseModel | None]


class NoisePanel(Panel):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._channels: list[_Channel] = []
        self.channel = choice("The channel to show.")
        self.channel.currentIndexChanged.connect(self._show_channel)
        self.words, self.picture = Note(), Picture(self.viewer)
        self.stack_up(self.channel, self.words, self.picture)

    def compute(self) -> None:
        jobs = self.setup.jobs()

        def measure(progress: Progress) -> list[_Channel]:
            return [
                (f"{job.name}: {name}" if len(jobs) > 1 else name, measured, given)
                for job, step in each_with_progress(jobs, progress)
                for name, measured, given in zip(
                    job.channel_names,
                    job.measure(step),
                    noise_of_channels(job.recipe.noise, job.layout),
                    strict=True,
                )
            ]

        self.start([job.key for job in jobs], measure, self._show_channels)

    def _show_channels(self, channels: list[_Channel]) -> None:
        self._channels = channels
        fill(self.channel, [name for name, *_ in channels])
        self._show_channel()

    def _show_channel(self) -> None:
        _, measured, given = self._channels[self.channel.currentIndex()]
        in_use = f"\nIn use instead: {given.describe()}" if given else ""
        self.words.say(measured.model.describe() + in_use)
        self.picture.show_figure(partial(noise_figure, measured, given))
