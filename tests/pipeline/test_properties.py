import os
import subprocess
import sys

import pytest
from pipeline import random_runs


@pytest.mark.parametrize("seed", range(48))
def test_a_random_run(seed):
    random_runs.check(seed)


def test_random_runs_stay_within_their_arrays(tmp_path):
    # numba's cache does not tell checked code from unchecked.
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, random_runs.__file__, "100", "159"]
    runs = subprocess.run(command, env=checked, capture_output=True, text=True, errors="replace")
    assert runs.returncode == 0, runs.stdout + runs.stderr
