"""The command as a process: what it loads, and what a signal or a full disk leaves behind."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.cli import main

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")
COMMAND = [sys.executable, "-m", "napari_patchwise"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    data = np.random.default_rng(0).poisson(np.linspace(20, 200, 256), (64, 256, 256))
    path = tmp_path_factory.mktemp("process") / "in.tif"
    io.write_image(path, io.Stack(data.astype("uint16"), "TYX"))
    expected = pw.denoise(data, pw.NLMeans(), axes="TYX", noise=10).image
    return ["nlmeans", str(path), "--noise", "10", "-o"], expected


def test_a_run_on_tiff_loads_no_display_nor_dask_nor_zarr(tmp_path):
    io.write_image(tmp_path / "a.tif", io.Stack(np.eye(32, dtype="uint8"), "YX"))
    script = (
        "import sys; from napari_patchwise.cli import main;"
        "status = main('nlmeans a.tif -o b.tif --noise 1'.split());"
        "print(status, {'napari', 'qtpy', 'dask', 'zarr'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split() == [
        b"0",
        b"set()",
    ]


@posix
@pytest.mark.parametrize(
    ("name", "stop", "status"),
    [("out.zarr", "SIGKILL", -9), ("out.zarr", "SIGINT", 130), ("out.tif", "SIGKILL", -9)],
)
def test_a_stopped_run_leaves_no_output_and_resumes(tmp_path, job, name, stop, status):
    words, expected = job
    output, work = tmp_path / name, tmp_path / f"{name}.partial/work"
    started = "*/image/0/c/3/0/0" if name == "out.zarr" else "image"
    with subprocess.Popen(
        [*COMMAND, *words, output, "--workers", "1"],
        stderr=subprocess.PIPE,
        # A test run in the background inherits an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not any(work.glob(started)) and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(getattr(signal, stop))
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert not output.exists()
    chunks = work.glob("*/image/0/c/*/0/0")
    done = {"/".join(file.parts[-5:]): file.stat().st_mtime_ns for file in chunks}
    assert done or name == "out.tif"
    assert main([*words, str(output)]) == 0
    assert done == {file: (output / file).stat().st_mtime_ns for file in done}
    np.testing.assert_allclose(io.open_image(output).data, expected, atol=1e-3)
    assert list(tmp_path.iterdir()) == [output]


@posix
def test_a_write_that_the_system_refuses_leaves_nothing(tmp_path, job):
    import resource

    ended = subprocess.run(
        [*COMMAND, *job[0], tmp_path / "out.tif", "--compress"],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, 2**22)),
    )
    assert ended.returncode == 1
    assert b"File too large" in ended.stderr
    assert not list(tmp_path.iterdir())
