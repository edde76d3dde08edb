"""Drive a real window from a script."""

import time

import numpy as np
from qtpy.QtCore import QEventLoop, QTimer

from napari_patchwise.gui.worker import Worker


def wait(is_done):
    """Keep the window running until `is_done()`. Returns the time, and the longest freeze."""
    ticks, loop, timer = [time.perf_counter()], QEventLoop(), QTimer()

    def tick():
        ticks.append(time.perf_counter())
        if is_done():
            loop.quit()

    timer.timeout.connect(tick)
    timer.start(5)
    loop.exec()
    timer.stop()
    return ticks[-1] - ticks[0], np.diff(ticks).max()


def pause(seconds):
    end = time.perf_counter() + seconds
    return wait(lambda: time.perf_counter() > end)[1]


def settle(widget):
    """Wait until the widget has nothing to do. Returns the longest freeze."""
    freezes, workers = [pause(0.4)], widget.findChildren(Worker)
    while any(worker.is_busy for worker in workers):
        freezes.append(pause(0.2))
    return max(freezes)


def press_run(widget):
    widget.runner.run_button.click()
    timing = wait(widget.runner.run_button.isEnabled)
    assert widget.runner.status.text().startswith("Done"), widget.runner.status.text()
    return timing
