import gc
import subprocess
import sys
import threading
import time
import tracemalloc
import warnings
import weakref

import dask.array as da
import numba
import numpy as np
import pytest
from napari.components import ViewerModel
from qtpy.QtCore import QTimer

import napari_patchwise as pw
from napari_patchwise.gui import entry, open_widget, runner
from napari_patchwise.gui.worker import COMPILING
from napari_patchwise.io import is_taken, stream


@pytest.fixture
def endless(monkeypatch, qtbot):
    """Presses Run on work that only cancelling ends."""

    def work(job, region, destination, progress, overwrite):
        while True:
            progress(0.25, "Denoising")
            time.sleep(0.005)

    def press(widget):
        with monkeypatch.context() as patch:
            patch.setattr(runner, "run", work)
            widget.runner.run_button.click()
            qtbot.waitUntil(lambda: widget.runner.bar.value() == 250)

    return press


def test_cancel_stops_the_threads_and_adds_nothing(widget, viewer, noisy_step, qtbot, threads, run):
    run(widget)
    viewer.layers.clear()
    viewer.add_image(noisy_step(40, 512, 512))
    widget.setup.settings.set_method(pw.NLMeans(search_size=61))
    widget.runner.run_button.click()
    qtbot.waitUntil(lambda: "Denoising" in widget.runner.status.text(), timeout=60_000)
    assert not widget.runner.run_button.isEnabled()
    widget.runner.cancel_button.click()
    assert widget.runner.run_button.isEnabled()
    qtbot.waitUntil(lambda: not threads(), timeout=60_000)
    qtbot.wait(300)
    assert (len(viewer.layers), widget.runner.status.text(), threads()) == (1, "Cancelled.", [])


@pytest.mark.parametrize("event", ["close the dock", "hide the window", "delete the layer"])
def test_a_run_ends_with_what_it_needs(widget, viewer, endless, qtbot, threads, event):
    endless(widget)
    if event == "close the dock":
        viewer.window.remove_dock_widget(widget)
        widget.deleteLater()
    elif event == "hide the window":
        viewer.window._qt_window.hide()
    else:
        viewer.layers.clear()
        assert widget.runner.status.text() == "Cancelled, as cells was removed."
    qtbot.waitUntil(lambda: not threads(), timeout=60_000)
    assert len(viewer.layers) == (event != "delete the layer")


def test_unfinished_output_gives_way_to_other_settings_but_a_result_does_not(
    viewer, noisy_step, run, monkeypatch
):
    viewer.add_image(da.from_array(noisy_step(9, 48, 48), (1, 48, 48)))
    widget = open_widget(viewer, pw.NLMeans)
    path = widget.setup.destination.value

    def interrupted(*arguments, progress):
        def stop_once_begun(*_):
            if any(path.parent.glob("*.partial/**/zarr.json")):
                raise OSError("The disk is full.")

        return stream(*arguments, progress=stop_once_begun)

    with monkeypatch.context() as patch:
        patch.setattr("napari_patchwise.viewer.output.stream", interrupted)
        assert run(widget) == []
    assert (is_taken(path), path.exists()) == (True, False)
    widget.setup.settings.set_method(pw.NLMeans(search_size=5))
    assert run(widget)
    widget.setup.destination.value = path
    assert run(widget) == []
    assert widget.runner.status.text().endswith("exists. Choose another output.")


def test_a_run_goes_on_in_a_hidden_dock(widget, endless):
    endless(widget)
    widget.parentWidget().hide()
    assert widget.runner.worker.is_busy


def test_closing_the_viewer_in_mid_run_ends_the_process():
    script = """
import napari, numpy as np, napari_patchwise as pw
from napari_patchwise.gui import open_widget
viewer = napari.Viewer()
viewer.add_image(np.random.default_rng(0).normal(size=(100, 512, 512)))
widget = open_widget(viewer, pw.NLMeans)
widget.setup.settings.set_method(pw.NLMeans(search_size=101))
widget.runner.worker.progressed.connect(lambda _, stage: stage == "Denoising" and viewer.close())
widget.runner.run_button.click()
napari.run()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=600)
    assert ended.returncode == 0
    assert b"Traceback" not in ended.stderr


def test_failures_and_warnings_are_readable_and_run_works_again(widget, monkeypatch, run):
    cases = {RuntimeError("<b>broke</b>"): "RuntimeError: <b>broke</b>", MemoryError(): "memory"}
    for error, words in cases.items():

        def fail(*_, error=error):
            raise error

        with monkeypatch.context() as patch:
            patch.setattr(runner, "run", fail)
            assert run(widget) == []
        assert words in widget.runner.status.text()
    widget.setup.job().layer.data[3, 4] = float("nan")
    with warnings.catch_warnings():
        warnings.resetwarnings()
        for _ in range(2):
            assert run(widget)
            assert "NaN" in widget.runner.status.text()


def test_the_window_says_when_it_is_compiling(widget, qtbot, settle):
    release = threading.Event()

    def slow_to_compile():
        raise NotImplementedError

    @numba.extending.overload(slow_to_compile)
    def _implement():
        release.wait(60)
        return lambda: 1

    kernel = numba.njit(lambda: slow_to_compile())
    widget.runner.start(lambda _: kernel(), str)
    qtbot.waitUntil(lambda: COMPILING in widget.runner.status.text(), timeout=60_000)
    release.set()
    settle(widget)
    assert widget.runner.status.text() == "1"


def test_two_widgets_run_at_once(widget, viewer, settle):
    other = open_widget(viewer, pw.Bilateral)
    for each in (widget, other):
        each.runner.run_button.click()
    assert widget.runner.worker.is_busy
    for each in (widget, other):
        settle(each)
    assert {"cells NL-Means", "cells Bilateral"} <= {layer.name for layer in viewer.layers}


def test_the_window_paints_between_new_layers(widget, viewer, run):
    seen = []
    viewer.layers.events.inserted.connect(
        lambda _: QTimer.singleShot(0, lambda: seen.append(len(viewer.layers)))
    )
    run(widget)
    assert seen == [2, 3]


def test_two_hundred_runs_and_cancels_leak_nothing(noisy_step, qtbot, threads):
    # A canvas would take most of a minute to show the layers. The benchmark has one.
    viewer = ViewerModel()
    source = viewer.add_image(noisy_step(128, 128))
    widget = entry.GaussianWidget(viewer)
    qtbot.addWidget(widget)
    widget.setup.noise.set_noise(pw.NoiseModel.gaussian(20))
    results = []

    def rounds(count):
        for index in range(count):
            widget.setup.settings.seed.native.stepUp()  # a new fit each time
            widget.runner.run_button.click()
            if index % 2:
                qtbot.wait(index % 15)
                widget.runner.cancel_button.click()
            qtbot.waitUntil(widget.runner.run_button.isEnabled, timeout=60_000)
            while len(viewer.layers) > 1:
                results.append(weakref.ref(viewer.layers.pop().data))
        widget.runner.cancel_button.clicked.emit()
        qtbot.waitUntil(lambda: not threads(), timeout=60_000)
        qtbot.wait(50)
        gc.collect()

    rounds(190)
    tracemalloc.start()
    try:
        rounds(10)
        arrays = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
        )
    finally:
        tracemalloc.stop()
    assert len(results) >= 200
    assert sum(result() is not None for result in results) <= 2
    assert sum(trace.size for trace in arrays.traces) < 4 * source.data.nbytes
