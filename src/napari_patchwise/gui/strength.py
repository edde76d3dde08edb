"""The slider that acts at once on the preview, or else on the finished results."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QHBoxLayout, QLabel, QWidget

from napari_patchwise.gui.forms.setup import Setup
from napari_patchwise.gui.runner import Runner
from napari_patchwise.viewer.lineage import LINEAGE, result_of
from napari_patchwise.viewer.strength import set_strength


class StrengthRow(QWidget):
    """Shows the setup's slider under every tab."""

    def __init__(self, setup: Setup, runner: Runner, is_previewing: Callable[[], bool]) -> None:
        super().__init__()
        self._setup, self._runner, self._is_previewing = setup, runner, is_previewing
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(QLabel("Strength"))
        layout.addWidget(setup.strength, stretch=1, alignment=Qt.AlignmentFlag.AlignVCenter)
        self._pause = QTimer(self)  # so that a drag's queued steps make one change
        self._pause.setSingleShot(True)
        self._pause.timeout.connect(self._moved)
        setup.strength_moved.connect(self._pause.start)

    def _moved(self) -> None:
        if self._setup.input.choice.layer is not None and not self._is_previewing():
            self._runner.attempt(self._change_results)

    def _change_results(self) -> None:
        setup, changed = self._setup, []
        for source in setup.input.layers():
            result = result_of(setup.viewer, source)
            fitted = None if result is None else LINEAGE[result].fitted
            if result is not None and fitted and type(fitted.recipe.method) is setup.method_type:
                set_strength(setup.viewer, result, setup.share)
                changed.append(result)
        if changed and not self._runner.worker.is_busy:
            name = changed[0].name if len(changed) == 1 else f"{len(changed)} results"
            as_run = LINEAGE[changed[0]].as_run
            is_stored = as_run and not isinstance(as_run.levels["image"][0], np.ndarray)
            on_disk = " The file that Run wrote is unchanged: save the layer." * bool(is_stored)
            self._runner.status.say(f"Strength {setup.share:.2f} in {name}.{on_disk}")
