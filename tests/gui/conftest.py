import threading

import pytest
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog

import napari_patchwise as pw
from napari_patchwise.gui import open_widget
from napari_patchwise.gui.worker import Worker

# Long enough for a first compilation on a busy machine.
PATIENCE = 600_000


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("patchwise")]


@pytest.fixture
def viewer(make_napari_viewer, qtbot, home):
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 740)
    yield viewer
    for widget in list(viewer.window.dock_widgets.values()):
        viewer.window.remove_dock_widget(widget)
        widget.deleteLater()
    qtbot.waitUntil(lambda: not our_threads(), timeout=PATIENCE)
    qtbot.wait(10)


@pytest.fixture
def threads():
    return our_threads


@pytest.fixture
def settle(qtbot):
    """Waits until a widget has nothing under way or due."""

    def is_idle(widget):
        due = any(
            timer.isActive() and timer.isSingleShot() for timer in widget.findChildren(QTimer)
        )
        return not due and not any(worker.is_busy for worker in widget.findChildren(Worker))

    return lambda widget: qtbot.waitUntil(lambda: is_idle(widget), timeout=PATIENCE)


@pytest.fixture
def widget(viewer, noisy_step):
    """The NL-Means widget, on a layer named cells."""
    viewer.add_image(noisy_step(), name="cells")
    return open_widget(viewer, pw.NLMeans)


@pytest.fixture
def run(settle):
    """Presses Run, and returns the layers that it adds."""

    def press(widget):
        before = list(widget.viewer.layers)
        widget.runner.run_button.click()
        settle(widget)
        return [layer for layer in widget.viewer.layers if layer not in before]

    return press


@pytest.fixture
def open_tab(settle):
    def show(widget, title):
        widget.tabs.setCurrentIndex(list(widget.pages).index(title))
        settle(widget)
        return widget.pages[title]

    return show


@pytest.fixture
def answer_dialogs(monkeypatch):
    """Gives the paths that the next file dialogs return."""
    paths = []
    for name in ("getSaveFileName", "getOpenFileName"):
        monkeypatch.setattr(QFileDialog, name, lambda *_, **__: (str(paths.pop(0)), ""))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(paths.pop(0)))
    return lambda *answers: paths.extend(answers)
