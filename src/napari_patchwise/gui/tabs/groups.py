"""A browser of the groups that HDMI learned."""

from collections.abc import Callable
from functools import partial

from napari.layers import Labels
from qtpy.QtCore import QSignalBlocker

from napari_patchwise.core.progress import Progress
from napari_patchwise.figures import group_figure, learning_figure
from napari_patchwise.gui.controls import Note, choice, fill
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.tabs.clicks import ClickPanel
from napari_patchwise.gui.tabs.picture import Picture
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.pipeline.mixture_view import MixtureView
from napari_patchwise.viewer.geometry import current_plane, pixel_at
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.label_look import colour_groups
from napari_patchwise.viewer.lineage import LINEAGE, layers_with_role
from napari_patchwise.viewer.origin import full_resolution


class GroupsPanel(ClickPanel):
    """Shows the present settings' groups in the channel in view, or those of a clicked layer."""

    follows_view = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._shown: tuple[Fitted, int] | None = None
        self._followed: object = None
        self._mixture: MixtureView
        self.group = choice(
            "The picked group is yellow in the cluster layer. Alike groups have alike colours."
        )
        self.group.currentIndexChanged.connect(self._pick_from_list)
        self.picture, self.learning = Picture(self.viewer), Picture(self.viewer)
        self.rows.addWidget(Note("Pick a group, or click it in the image or the cluster layer."))
        self.stack_up(self.group, self.picture, self.learning)

    def compute(self) -> None:
        job = self.setup.job()
        if found := self._fit_before_splitting(job):
            self._follow((job.key, None), lambda _: found[0], found[1])
            return
        if self.await_fits([job]):
            return
        plane = current_plane(self.viewer, job.layer)
        channel = job.layout.channel_of([span.start for span in plane])
        self._follow((job.key, channel), job.fit, channel)

    def _fit_before_splitting(self, job: Job) -> tuple[Fitted, int] | None:
        """The fit and the channel of a cluster layer that was made of all channels at once."""
        for layer in layers_with_role(self.viewer, "cluster"):
            made = LINEAGE[layer]
            if made.source() is job.layer and (fitted := made.fitted):
                was_split = fitted.recipe.axes != made.stack.axes
                if was_split and fitted.recipe.method == job.recipe.method:
                    return fitted, made.channel
        return None

    def _follow(self, key: object, fit: Callable[[Progress], Fitted], channel: int) -> None:
        if key != self._followed:  # else a pan would undo a click
            self._followed = key
            self.start(key, fit, lambda fitted: self._browse(fitted, channel))

    def stop(self) -> None:
        super().stop()
        self._followed = None
        for layer in self._cluster_layers():
            colour_groups(layer, self._mixture)

    def pick(self, position: tuple[float, ...]) -> None:
        chosen = self.viewer.layers.selection
        maps = [m for m in layers_with_role(self.viewer, "cluster") if m.visible or m in chosen]
        if maps:
            self._pick_in_map(maps[-1], position)
        else:
            self.attempt(partial(self._pick_in_image, position))

    def _pick_in_map(self, layer: Labels, position: tuple[float, ...]) -> None:
        made, clusters = LINEAGE[layer], full_resolution(layer)
        if (pixel := pixel_at(self.viewer, layer, position)) and (fitted := made.fitted):
            show = partial(self._browse, fitted, made.channel_at(pixel))
            self.start(object(), lambda _: int(clusters[pixel]), show)

    def _pick_in_image(self, position: tuple[float, ...]) -> None:
        job = self.setup.job()
        if pixel := pixel_at(self.viewer, job.layer, position):
            index = (*pixel, 0) if job.layer.rgb else pixel

            def find(progress: Progress) -> tuple[Fitted, int, int]:
                result = job.apply(tuple(slice(i, i + 1) for i in index), progress)
                return result.fitted, job.layout.channel_of(index), result.maps["cluster"].item()

            self.start(object(), find, lambda found: self._browse(*found))

    def _browse(self, fitted: Fitted, channel: int, cluster: int | None = None) -> None:
        is_picked = bool(cluster)
        if not (self._shown and fitted.is_from(self._shown[0]) and channel == self._shown[1]):
            self._mixture = mixture = fitted.mixture(channel)
            self._shown = fitted, channel
            groups = enumerate(zip(mixture.shares, mixture.dimensions, strict=True), 1)
            labels = [
                f"Group {k}: {share:.1%} of patches, dimension {d}" for k, (share, d) in groups
            ]
            fill(self.group, labels)
            self.learning.show_figure(partial(learning_figure, mixture))
            cluster = cluster or int(mixture.shares.argmax()) + 1
        if cluster:
            with QSignalBlocker(self.group):
                self.group.setCurrentIndex(cluster - 1)
            self._show_group(is_picked)

    def _pick_from_list(self) -> None:
        self._show_group(is_picked=True)

    def _show_group(self, is_picked: bool) -> None:
        cluster = self.group.currentIndex() + 1
        self.picture.show_figure(partial(group_figure, self._mixture, cluster))
        for layer in self._cluster_layers():
            layer.selected_label = cluster
            colour_groups(layer, self._mixture, cluster * is_picked)
            layer.visible |= is_picked

    def _cluster_layers(self) -> list[Labels]:
        """Those that hold the groups which are shown."""
        if not self._shown:
            return []
        fitted, channel = self._shown
        made = ((own, LINEAGE[own]) for own in layers_with_role(self.viewer, "cluster"))
        return [
            layer
            for layer, own in made
            if fitted.is_from(own.fitted)
            and channel - own.channel in range(own.layout.channel_count)
        ]
