import shlex

import numpy as np
import pytest

from napari_patchwise.cli import main


@pytest.fixture
def noisy_step():
    """Makes images whose left half is 500 and right half 800, with Gaussian noise of σ = 20."""

    def make(*shape, seed=0):
        shape = shape or (64, 64)
        clean = np.where(np.arange(shape[-1]) < shape[-1] // 2, 500, 800)
        return (clean + np.random.default_rng(seed).normal(0, 20, shape)).astype(np.float32)

    return make


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder of the test's own."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    return tmp_path


@pytest.fixture
def command(capsys):
    def run(line, status=0):
        actual = main(shlex.split(line))
        printed = capsys.readouterr()
        assert actual == status, printed.err
        return printed.out + printed.err

    return run
