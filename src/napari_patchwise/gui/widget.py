"""The dock widget that every denoiser shares."""

from collections.abc import Callable
from typing import ClassVar

from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QHideEvent, QKeySequence, QShortcut
from qtpy.QtWidgets import QScrollArea, QSizePolicy, QTabWidget, QVBoxLayout, QWidget

from napari_patchwise.gui.forecast import Forecast
from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.panel import Panel
from napari_patchwise.gui.preview import FLIP_KEY, Preview
from napari_patchwise.gui.runner import Runner
from napari_patchwise.gui.strength import StrengthRow
from napari_patchwise.gui.tabs.check import EvidencePanel
from napari_patchwise.gui.tabs.compare import ComparePanel
from napari_patchwise.gui.tabs.export import ExportPanel
from napari_patchwise.gui.tabs.groups import GroupsPanel
from napari_patchwise.gui.tabs.kernel import KernelPanel
from napari_patchwise.gui.tabs.measure import MeasurePanel
from napari_patchwise.gui.tabs.noise import NoisePanel
from napari_patchwise.gui.worker import Worker
from napari_patchwise.methods import HDMI, Method
from napari_patchwise.pipeline.fitted import Recipe

_MARGIN = 6
_WIDTH_IN_LETTERS = 57


class DenoiseWidget(QWidget):
    """Tabs for the settings and the evidence, above the preview and Run."""

    method_type: ClassVar[type[Method]]
    open_widget: ClassVar[Callable[[Viewer, type[Method]], "DenoiseWidget"]]
    """Opens another method's widget. `entry`, which knows them all, sets it."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # napari's proxy would wrap our own objects too, and is not safe in threads.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.setup = setup = Setup(self.viewer, self.method_type)
        self.runner = runner = Runner(setup)
        self.preview, self.forecast = Preview(setup), Forecast(setup, runner)
        self.pages: dict[str, QWidget] = {
            "Setup": setup,
            "Noise": NoisePanel(setup),
            "Check": EvidencePanel(setup, runner),
        }
        if self.method_type.local_kernel is not Method.local_kernel:
            self.pages["Kernel"] = KernelPanel(setup)
        if issubclass(self.method_type, HDMI):
            self.pages["Groups"] = GroupsPanel(setup)
        self.pages["Compare"] = comparison = ComparePanel(setup, runner, self.adopt)
        self.pages["Measure"] = MeasurePanel(setup, runner)
        self.pages["Export"] = ExportPanel(setup, runner, self.adopt)

        self.tabs = QTabWidget()
        self.tabs.setStyleSheet("QTabBar::tab { min-width: 0; padding: 3px 3px }")
        self.tabs.setUsesScrollButtons(False)
        for title, page in self.pages.items():
            self.tabs.addTab(_scrolled(page), title)
        rows = QVBoxLayout(self)
        rows.setContentsMargins(_MARGIN, 0, _MARGIN, _MARGIN)
        rows.addWidget(self.tabs, stretch=1)
        strength = StrengthRow(setup, runner, self.preview.switch.isChecked)
        for control in (strength, self.preview, self.forecast, runner):
            rows.addWidget(control)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        # A list with the focus would take the key for the first letter of an entry.
        flipper = QShortcut(QKeySequence(FLIP_KEY), self)
        flipper.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        flipper.activated.connect(self.preview.flip)
        for busier in (runner.started, comparison.in_viewer.began):
            busier.connect(self.preview.switch_off)
        for busier in (runner.started, self.preview.switch.clicked):
            busier.connect(comparison.in_viewer.switch_off)
        runner.cancel_button.clicked.connect(self._stop_panels)
        if isinstance(self.viewer, Viewer):
            self.viewer.layers.events.removing.connect(self._select_canvas)

    def adopt(self, recipe: Recipe, layer: Image | None) -> None:
        """Go on with a recipe on a layer, in the widget of the recipe's method."""
        target, is_previewing = self, self.preview.switch.isChecked()
        if type(recipe.method) is not self.method_type:
            target = type(self).open_widget(self.viewer, type(recipe.method))
        if layer is not None:
            target.setup.input.choice.layer = layer
        target.setup.set_recipe(recipe)
        target.preview.switch.setChecked(is_previewing)
        target.tabs.setCurrentIndex(0)

    def sizeHint(self) -> QSize:
        return QSize(self.fontMetrics().averageCharWidth() * _WIDTH_IN_LETTERS, 500)

    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._stop_everything()  # the dock was closed

    def hideEvent(self, event: QHideEvent | None) -> None:
        """A run goes on in a hidden dock, but not in a closed window."""
        dock = self.parentWidget()
        window = dock and dock.parentWidget()
        if window and not window.isVisible():
            self._stop_everything()

    def _select_canvas(self) -> None:
        """napari sends a removed layer's OpenGL commands to whichever context is current.

        After a paint that is Qt's own, and removing two layers in a row then crashes napari.
        """
        self.viewer.window._qt_viewer.canvas.native.makeCurrent()

    def _stop_panels(self) -> None:
        for panel in self.findChildren(Panel):
            panel.stop()

    def _stop_everything(self) -> None:
        self.preview.switch_off()
        self._stop_panels()
        for worker in self.findChildren(Worker):
            worker.cancel()


def _scrolled(page: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    page.setContentsMargins(2, _MARGIN, 2, 0)
    area.setWidget(page)
    return area
