import gc
import subprocess
import sys
import threading
import time
import tracemalloc
import warnings
import weakref

import numba
import numpy as np
import pytest

import napari_patchwise as pw
from napari_patchwise.gui import open_widget, runner
from napari_patchwise.gui.worker import COMPILING


@pytest.fixture
def endless(monkeypatch, qtbot):
    """Presses Run on work that only cancelling ends."""

    def work(job, region, destination, progress):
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
    qtbot.waitUntil(lambda: not threads(), timeout=20_000)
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
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=180)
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
        warnings.simplefilter("always", UserWarning)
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
    other = open_widget(viewer, pw.HDMI)
    for each in (widget, other):
        each.runner.run_button.click()
    assert widget.runner.worker.is_busy
    for each in (widget, other):
        settle(each)
    assert {"cells NL-Means", "cells HDMI"} <= {layer.name for layer in viewer.layers}


def test_two_hundred_runs_and_cancels_leak_nothing(widget, viewer, noisy_step, qtbot, threads):
    source = viewer.layers[0]
    source.data = noisy_step(256, 256)
    widget.setup.settings.set_method(pw.NLMeans(search_size=3))
    results = []

    def rounds(count):
        for index in range(count):
            widget.setup.settings.seed.stepUp()  # a new fit each time
            widget.runner.run_button.click()
            if index % 5:
                qtbot.wait(index % 5 * 4)
                widget.runner.cancel_button.click()
            qtbot.waitUntil(widget.runner.run_button.isEnabled, timeout=60_000)
            while len(viewer.layers) > 1:
                results.append(weakref.ref(viewer.layers.pop().data))
        widget.runner.cancel_button.clicked.emit()
        qtbot.waitUntil(lambda: not threads(), timeout=60_000)
        qtbot.wait(50)
        gc.collect()

    rounds(170)
    tracemalloc.start()
    try:
        rounds(30)
        arrays = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
        )
    finally:
        tracemalloc.stop()
    assert len(results) >= 80
    assert sum(result() is not None for result in results) <= 2
    assert sum(trace.size for trace in arrays.traces) < 4 * source.data.nbytes
