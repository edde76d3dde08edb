"""A drop-down list of the viewer's images, or of its layers of other kinds."""

from napari.components import ViewerModel
from napari.layers import Image, Labels
from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QComboBox, QSizePolicy

from napari_patchwise.gui.controls import set_tip
from napari_patchwise.viewer.lineage import LINEAGE, PASSING, layers_with_role


class LayerChoice(QComboBox):
    """Keeps its choice while layers come, go, move and are renamed."""

    changed = Signal()

    def __init__(
        self,
        viewer: ViewerModel,
        tip: str,
        none: str | None = None,
        kinds: tuple[type, ...] = (Image,),
    ) -> None:
        """`none` labels a first entry that chooses no layer."""
        super().__init__()
        self._viewer, self._none, self._kinds = viewer, none, kinds
        self._layers: list[Image | None] = []
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        set_tip(self, tip)
        self._list_layers()
        self.currentIndexChanged.connect(self.changed)
        events = viewer.layers.events
        for event in (events.inserted, events.removed, events.reordered, events.renamed):
            event.connect(self._list_layers)

    @property
    def layer(self) -> Image | None:
        return self._layers[self.currentIndex()] if self._layers else None

    @layer.setter
    def layer(self, layer: Image) -> None:
        self.setCurrentIndex(self._layers.index(layer))

    def _list_layers(self) -> None:
        chosen, passing = self.layer, layers_with_role(self._viewer, *PASSING)
        self._layers = [None] if self._none else []
        for layer in reversed(self._viewer.layers):
            is_map = isinstance(layer, Labels) and layer in LINEAGE
            if isinstance(layer, self._kinds) and layer not in passing and not is_map:
                self._layers.append(layer)
        # A result is seldom what is to be denoised.
        defaults = (index for index, each in enumerate(self._layers) if each not in LINEAGE)
        index = self._layers.index(chosen) if chosen in self._layers else next(defaults, 0)
        with QSignalBlocker(self):
            self.clear()
            self.addItems([self._none if each is None else each.name for each in self._layers])
            self.setCurrentIndex(index)
        if self.layer is not chosen:
            self.changed.emit()
