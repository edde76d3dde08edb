"""Time the widgets in a real window: python tests/benchmarks/widget.py [PART ...] [--methods ...]

On a machine with no screen, put `xvfb-run -a` in front.
"""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import threading
import time

import napari
import numpy as np
import psutil
from window import pause, press_run, settle, wait

import napari_patchwise as pw
from napari_patchwise.gui import open_widget
from napari_patchwise.methods import METHODS
from napari_patchwise.viewer.lineage import layers_with_role
from napari_patchwise.viewer.sample import cells

REPEATS = 3


def stack(planes, side):
    """The sample's truth, repeated to this size, with fresh camera noise."""
    photons = np.tile((cells()[1] - 100) / 2, (-(-planes // 16), side // 256, side // 256))[:planes]
    random = np.random.default_rng(0)
    return (100 + 2 * random.poisson(photons) + random.normal(0, 3, photons.shape)).astype("uint16")


def show(viewer, image):
    viewer.layers.clear()
    return viewer.add_image(image, axis_labels=tuple("TYX"[-image.ndim :]))


def overhead(viewer, widget):
    """From the click to the layers, on a layer that nothing is known of, against `denoise`."""
    image, method, function, clicked = stack(64, 512), widget.method_type(), [], []
    pw.denoise(image[:2], method, axes="TYX", span="YX")
    for _ in range(REPEATS):
        settle(widget)
        began = time.perf_counter()
        pw.denoise(image, method, axes="TYX", span="YX")
        function.append(time.perf_counter() - began)
        show(viewer, image)
        widget.setup.axes.span.setCurrentText("Plane by plane")
        pause(0.1)
        clicked.append(press_run(widget)[0])
    function, clicked = min(function), min(clicked)
    return f"64×512²: function {function:.2f} s, widget {clicked:.2f} s, {clicked / function:.2f}×"


def freeze(viewer, widget):
    """The longest gap between two ticks of a timer, through a 2048² run and every tab."""
    show(viewer, stack(1, 2048)[0])
    pause(0.1)
    seconds, longest = press_run(widget)
    for tab in reversed(range(widget.tabs.count())):
        widget.tabs.setCurrentIndex(tab)
        longest = max(longest, settle(widget))
    return f"2048² in {seconds:.1f} s, longest freeze {longest:.2f} s"


def cold(viewer, widget):
    """`freeze`, in a process that has to compile everything."""
    viewer.layers.clear()
    settle(widget)
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "freeze", "--methods", widget.method_type.command]
        line = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    return line.decode().split(None, 2)[2].strip()


def preview(viewer, widget):
    """From a step of the slider to the new 512² preview, against `apply` on that region."""
    image = stack(16, 2048)
    show(viewer, image)
    widget.setup.axes.span.setCurrentText("Plane by plane")
    viewer.scene.camera.zoom = np.sqrt(np.prod(viewer.canvas.size)) / 512
    widget.preview.switch.click()
    settle(widget)
    (layer,) = layers_with_role(viewer, "preview")
    region = tuple(
        slice(int(a), int(a) + n) for a, n in zip(layer.translate, layer.data.shape, strict=True)
    )
    fitted, function, shown = widget.setup.job().known_fit, [], []
    for frame in range(REPEATS):
        began = time.perf_counter()
        fitted.apply(image, region=region)
        function.append(time.perf_counter() - began)
        viewer.dims.set_current_step(0, frame)
        shown.append(wait(lambda frame=frame: layer.translate[0] == frame)[0])
        settle(widget)
    widget.preview.switch.click()
    return f"{layer.data.shape[1:]}: apply {min(function):.3f} s, preview {min(shown):.3f} s"


def cancel(viewer, widget):
    """From Cancel to the end of the last thread, at several moments of a run."""
    image, delays = stack(64, 1024), []
    pw.denoise(image[0], widget.method_type())
    for moment in (0.05, 0.3, 1, 3):
        show(viewer, image)
        widget.runner.run_button.click()
        pause(moment)
        if widget.runner.worker.is_busy:
            widget.runner.cancel_button.click()
            delays.append(wait(lambda: not our_threads())[0])
    return f"idle within {max(delays):.2f} s"


def leak(viewer, widget):
    """200 runs and 200 cancels, after 20 of each."""
    show(viewer, stack(1, 256)[0])
    readings = []
    for count in (20, 200):
        for _ in range(count):
            widget.setup.settings.seed.native.stepUp()
            widget.runner.run_button.click()
            pause(0.01)
            widget.runner.cancel_button.click()
            press_run(widget)
            del viewer.layers[1:]
        settle(widget)
        gc.collect()
        process = psutil.Process()
        readings.append(
            f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_threads()} threads"
        )
    return " → ".join(readings)


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("patchwise")]


def main():
    parts = {part.__name__: part for part in (overhead, freeze, cold, preview, cancel, leak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all if none")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:3])
    options = parser.parse_args()
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    for command in options.methods:
        widget = open_widget(viewer, METHODS[command])
        for name in options.parts or parts:
            print(f"{command:10}{name:10}{parts[name](viewer, widget)}", flush=True)
        viewer.window.remove_dock_widget(widget)
    viewer.close()


if __name__ == "__main__":
    main()
