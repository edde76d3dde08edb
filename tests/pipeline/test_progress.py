"""Progress, cancellation, and what a run leaves behind."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pipeline.inputs import halves, with_noise
from threadpoolctl import threadpool_info, threadpool_limits

import napari_patchwise as pw

STACK = with_noise(halves(shape=(3, 32, 48)))
PATIENCE = 120


def reports_of(function, *arguments, **options):
    reports = []
    function(*arguments, progress=lambda *report: reports.append(report), **options)
    return reports


def assert_rises_to_one(reports):
    fractions, stages = zip(*reports, strict=True)
    assert fractions[0] >= 0
    assert (np.diff(fractions) >= 0).all()
    assert fractions[-1] == 1
    assert all(stages)


def test_progress_rises_to_one_in_small_steps(method):
    reports = reports_of(pw.denoise, STACK, method, tile=32, workers=2)
    assert_rises_to_one(reports)
    assert np.diff([0, *(fraction for fraction, _ in reports)]).max() < 0.25


@pytest.mark.parametrize("noise", [None, 0])
def test_every_entry_point_ends_at_one(default_method, noise):
    assert_rises_to_one(reports_of(pw.estimate_noise, STACK[0]))
    assert_rises_to_one(reports_of(pw.fit, STACK[0], default_method, noise=noise))
    assert_rises_to_one(reports_of(pw.fit(STACK[0], default_method, noise=noise).apply, STACK[0]))


@pytest.mark.parametrize(("workers", "at"), [(3, 0), (1, 0.3), (3, 0.9)])
def test_cancelling_stops_at_once_and_leaves_no_thread(default_method, workers, at):
    threads, late = set(threading.enumerate()), []

    def progress(fraction, stage):
        if fraction >= at:
            late.append(fraction)
            raise pw.Cancelled

    with pytest.raises(pw.Cancelled):
        pw.denoise(STACK, default_method, tile=32, workers=workers, progress=progress)
    assert len(late) == 1
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("workers", [1, 3])
def test_a_failed_read_ends_the_run_with_its_own_error(workers):
    class Failing:
        shape, dtype, reads = (10_000, 32, 48), STACK.dtype, 0

        def __getitem__(self, index):
            self.reads += 1
            if index[0].start == 5:
                raise OSError("the disk is gone")
            return STACK[:1]

    image = Failing()
    with pytest.raises(OSError, match="the disk is gone"):
        pw.fit(STACK, pw.Gaussian(), axes="TYX").apply(image, workers=workers)
    assert image.reads < 2000


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def blas_before():
    pw.denoise(STACK, pw.Gaussian())  # a first run loads further copies of BLAS
    # While the thread that set a limit lives, threadpoolctl heeds no other.
    with ThreadPoolExecutor(1) as pool:
        limits = pool.submit(threadpool_limits, 2, "blas").result()
    yield blas_threads()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limits.restore_original_limits).result()


def test_blas_has_one_thread_in_a_run_and_its_own_number_after_a_cancel(blas_before):
    def progress(fraction, stage):
        assert min(blas_threads(), default=1) == 1
        raise pw.Cancelled

    with pytest.raises(pw.Cancelled):
        pw.denoise(STACK, pw.Gaussian(), progress=progress)
    assert blas_threads() == blas_before


def test_blas_is_restored_only_after_the_last_of_two_overlapping_runs(blas_before):
    started, may_end = ([threading.Event(), threading.Event()] for _ in range(2))

    def run(index):
        def progress(fraction, stage):
            started[index].set()
            assert may_end[index].wait(PATIENCE)

        return pw.denoise(STACK, pw.Gaussian(), progress=progress)

    with ThreadPoolExecutor(2) as pool:
        runs = []
        for index in range(2):
            runs.append(pool.submit(run, index))
            assert started[index].wait(PATIENCE)
        may_end[0].set()
        runs[0].result()
        in_between = blas_threads()
        may_end[1].set()
    assert min(in_between, default=1) == 1
    assert blas_threads() == blas_before
    assert_array_equal(runs[0].result().image, runs[1].result().image)


def test_one_fit_serves_several_threads_at_once(default_method):
    fitted = pw.fit(STACK, default_method, axes="TYX", span="YX")
    with ThreadPoolExecutor(3) as pool:
        frames = [result.image for result in pool.map(fitted.apply, STACK)]
    assert_array_equal(frames, fitted.apply(STACK).image)
