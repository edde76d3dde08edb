"""What a fresh process loads and compiles."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from numba import typeof

import napari_patchwise as pw
from napari_patchwise.kernels.usual_calls import CALLS

DENOISE = """
import numpy as np
import napari_patchwise as pw
image = np.random.default_rng(0).poisson(np.linspace(5, 200, 64), (64, 64))
for method in {methods}:
    assert pw.denoise(image, method).residual.std() > 1
"""
EVERY_METHOD = "pw.Auto(), pw.HDMI(), pw.NLMeans(), pw.PACBayes(), pw.Bilateral(), pw.Gaussian()"


def python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_second_start_compiles_nothing_and_loads_neither_qt_nor_napari():
    script = DENOISE.format(methods=EVERY_METHOD)
    exec(script, {})
    watch = """
import sys
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    exec({script!r}, {{}})
print(len(recorder.buffer), *{{name.partition(".")[0] for name in sys.modules}})
"""
    compilations, *packages = python(watch.format(script=script))
    assert compilations == "0"
    assert "napari_patchwise" in packages
    assert not {"napari", "qtpy", "PyQt5", "PyQt6", "PySide6", "magicgui"} & set(packages)


def test_other_processes_compile_all_that_a_first_run_needs_and_can_be_cancelled(tmp_path):
    script = """
import numpy as np, psutil, time
from numba.core import event
import napari_patchwise as pw
image = np.random.default_rng(0).poisson(np.linspace(50, 200, 64), (64, 64))
def stop(fraction, stage):
    if psutil.Process().children():
        raise pw.Cancelled(stage)
try:
    pw.denoise(image, pw.Gaussian(), workers=2, progress=stop)
except pw.Cancelled as stage:
    print(str(stage).split()[0], len(psutil.Process().children()))
with event.install_recorder("numba:run_pass") as recorder:
    pw.denoise(image, pw.Gaussian(), workers=2)
print(len(recorder.buffer))
"""
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path)) == ["Compiling", "0", "0"]


def test_the_usual_calls_are_those_that_runs_make():
    declared = {(kernel, tuple(map(typeof, arguments))) for kernel, arguments in CALLS}
    script = (
        DENOISE.format(methods=EVERY_METHOD)
        + """
from napari_patchwise.viewer.sample import neurons
pw.denoise(neurons()[0][:, :32, :32], axes="TYX")
from napari_patchwise.kernels.usual_calls import CALLS
from numba import typeof
used = {(kernel, own) for kernel, _ in CALLS for own in kernel.signatures}
print(len(used), used == {(kernel, tuple(map(typeof, own))) for kernel, own in CALLS})
"""
    )
    assert python(script) == [str(len(declared)), "True"]


def test_an_install_and_a_home_that_cannot_be_written_to(tmp_path):
    package = tmp_path / "site" / "napari_patchwise"
    shutil.copytree(Path(pw.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop an administrator. A file in the place of a folder stops everyone.
    home = tmp_path / "home"
    for blocked in (
        home,
        *(init.with_name("__pycache__") for init in package.rglob("__init__.py")),
    ):
        blocked.touch()
    before = set(tmp_path.rglob("*"))
    script = DENOISE.format(methods="[pw.Gaussian(width=1)]") + (
        "from napari_patchwise.kernels.blocks import cut_block\n"
        f"print(pw.__file__.startswith({str(package)!r}), cut_block.stats.cache_path)"
    )
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(home))
    is_the_copy, cache = python(script, PYTHONPATH=str(package.parent), **folders)
    assert is_the_copy == "True"
    # Windows finds the user's folder without the environment.
    assert cache == "None" or sys.platform == "win32"
    assert set(tmp_path.rglob("*")) == before
