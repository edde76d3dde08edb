import pytest
from pipeline import random_runs


@pytest.mark.parametrize("seed", range(48))
def test_a_random_run(seed):
    random_runs.check(seed)


def test_random_runs_stay_within_their_arrays(checked_runs):
    process, log = checked_runs
    assert process.wait() == 0, log.read_text(errors="replace")
