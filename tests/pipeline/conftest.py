import os
import subprocess
import sys

import pytest
from pipeline import random_runs
from pipeline.inputs import EVERY_METHOD, PATCH_METHODS, SIGMA

from napari_patchwise.methods import METHODS


@pytest.fixture(params=EVERY_METHOD)
def method(request):
    return EVERY_METHOD[request.param]


@pytest.fixture(params=PATCH_METHODS)
def patch_method(request):
    return PATCH_METHODS[request.param]


@pytest.fixture(params=METHODS)
def default_method(request):
    """Each method once, for what does not depend on the effort."""
    return METHODS[request.param]()


@pytest.fixture(params=[None, SIGMA], ids=["estimated", "given"])
def noise(request):
    return request.param


@pytest.fixture(scope="session")
def checked_runs(tmp_path_factory):
    """A process that makes random runs with numba's bounds checks on, and its log."""
    folder = tmp_path_factory.mktemp("checked")
    # numba's cache does not tell checked code from unchecked.
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, "-u", random_runs.__file__, "100", "189"]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, env=checked, stdout=log, stderr=log) as process,
    ):
        yield process, folder / "log"
        process.kill()


@pytest.fixture(scope="session", autouse=True)
def _start_checked_runs_early(request):
    """They compile every kernel afresh, which another core can do beside the other tests."""
    if any("checked_runs" in item.fixturenames for item in request.session.items):
        request.getfixturevalue("checked_runs")
