"""The kernels for movies, beside plain versions of their equations."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from napari_patchwise.core.team import Team
from napari_patchwise.kernels import haar
from napari_patchwise.kernels.courses import GROUPS, shrink_patches
from napari_patchwise.kernels.kalman import smooth, smooth_traces
from napari_patchwise.kernels.shift import shift_plane
from napari_patchwise.methods.auto.stacks.change import Patches, time_first, time_last
from napari_patchwise.methods.auto.stacks.drift import rolled

RNG = np.random.default_rng


def plain_haar(frames, levels, length):
    """(bands, length, frames): each coefficient as a combination of the frames."""

    def mean(last, width):
        inside = (np.arange(frames) <= last) & (np.arange(frames) > last - width)
        return inside / max(inside.sum(), 1)

    def detail(last, width):
        late, early = mean(last, width), mean(last - width, width)
        return (late - early) * (late.any() and early.any())

    bands = [[detail(last, 2**level) for last in range(length)] for level in range(levels)]
    return np.array([*bands, [mean(last, 2**levels) for last in range(length)]])


@numba.njit
def analyse(courses, weights, is_variance, row, bands):
    haar.haar(courses, weights, is_variance, row, bands)


@numba.njit
def synthesise(bands, weights, row, courses):
    haar.inverse_haar(bands, weights, row, courses)


def scratch(length):
    return np.zeros(length + 2 * haar.LEAD, np.float32)


@pytest.mark.parametrize(("frames", "levels"), [(1, 0), (2, 1), (13, 3), (16, 0), (33, 5), (65, 4)])
def test_haar_is_differences_of_means_and_can_be_undone(frames, levels):
    weights = haar.haar_weights(frames, levels)
    length = weights.shape[2] - haar.LEAD
    courses, matrix = np.zeros((3, length), np.float32), plain_haar(frames, levels, length)
    courses[:, :frames] = RNG(0).uniform(1, 2, (3, frames))
    bands, back = np.zeros((levels + 1, 3, length), np.float32), np.zeros_like(courses)
    analyse(courses, weights, True, scratch(length), bands)
    variances = np.einsum("bit,nt->bni", matrix**2, courses[:, :frames])
    assert_allclose(bands[variances > 0], variances[variances > 0], rtol=1e-5)
    analyse(courses, weights, False, scratch(length), bands)
    assert_allclose(bands, np.einsum("bit,nt->bni", matrix, courses[:, :frames]), atol=1e-5)
    synthesise(bands, weights, scratch(length), back)
    assert_allclose(back[:, :frames], courses[:, :frames], atol=1e-5)


def test_shrinkage_follows_the_mixtures_posterior():
    rng, frames, levels, patches = RNG(0), 11, 2, Patches.of((1, 3, 3), (1, 3, 3), 1)
    movie = rng.normal(0, 2, (9, frames)).astype(np.float32)
    noise = np.c_[rng.uniform(0.8, 1.2, 9), rng.uniform(0, 0.1, 9)].astype(np.float32)
    mixture = rng.uniform(0, 0.9, (levels + 1, 10, GROUPS)).astype(np.float32)
    windows, out = haar.haar_weights(frames, levels), np.zeros_like(movie)
    transforms, risks = np.array([patches.dct, patches.dct.T]), np.zeros((1, frames), np.float32)
    nothing = np.empty((0, 0, 0, 0), np.float32)
    shrink_patches(
        movie, noise, *patches.row(0, 0), transforms, windows, mixture, out, risks, nothing
    )

    matrix = plain_haar(frames, levels, 16)
    bands = np.einsum("bit,kt->bki", matrix, patches.dct @ movie)
    variances = matrix**2 @ (noise[:, :1] + noise[:, 1:] * movie).mean(axis=0)
    energies = bands**2 / np.maximum(variances, 1e-9)[:, None]
    scores = mixture[:, :9].mT @ energies / 2 + np.log(2) * mixture[:, 9, :, None]
    gains = mixture[:, :9] @ softmax(scores, axis=1)
    fulls = np.array([2, 1, 0.25])[:, None]
    fullness = (fulls / np.maximum((matrix**2).sum(axis=2), fulls))[:, None]
    gains = gains * fullness / (1 - gains + gains * fullness)
    powers = np.maximum(gains**2 * energies + gains / 2, energies / 20 - 1)
    expected = np.zeros((9, 16), np.float32)
    synthesise(
        np.ascontiguousarray(bands * powers / (powers + 1), "f4"), windows, scratch(16), expected
    )
    assert_allclose(out, patches.dct.T @ expected[:, :frames], atol=1e-3)
    assert ((risks > 0) & (risks < 1)).all()


def test_the_kalman_smoother_solves_the_posteriors_equations():
    rng, decay, inflow = RNG(0), 0.8, 0.3
    values, noise, steps = rng.normal(size=20), *rng.uniform(0.1, 2, (2, 20))
    out = np.empty((3, 20))
    smooth(values, noise, steps, decay, inflow, out)
    step = np.eye(20)[1:] - decay * np.eye(20)[:-1]
    precision = np.diag(1 / noise) + step.T @ (step / steps[1:, None])
    assert_allclose(
        out[0], np.linalg.solve(precision, values / noise + step.T @ (inflow / steps[1:]))
    )


def test_a_trace_keeps_its_rise_and_loses_its_noise():
    true = np.r_[np.zeros(50), 10 * 0.9 ** np.arange(50)][None].astype(np.float32)
    trace = true + RNG(0).standard_normal(true.shape, np.float32)
    smooth_traces(trace, np.ones_like(true), 0.7 * true)
    assert np.std(trace - true) < 0.35
    assert trace[0, 50] - trace[0, 49] > 9


def test_shifts_move_a_smooth_plane():
    def plane(down, right):
        y, x = np.indices((40, 50))
        return (np.sin((y + down) / 3) * np.cos((x + right) / 2)).astype(np.float32)

    out = np.empty((40, 50), np.float32)
    shift_plane(plane(0, 0), 1.3, -2.6, out)
    assert_allclose(out[9:-9, 9:-9], plane(1.3, -2.6)[9:-9, 9:-9], atol=5e-3)


@pytest.mark.parametrize("shape", [(12, 16), (15, 9)])
def test_rolling_is_orthogonal(shape):
    frames, shifts = (
        RNG(0).standard_normal((2, 1, *shape), np.float32),
        np.array([[0.4, -1.7], [2, 3]]),
    )
    there = rolled(frames, shifts)
    assert_allclose((there**2).sum(), (frames**2).sum(), rtol=1e-5)
    assert_allclose(there[1], np.roll(frames[1], (-2, -3), (1, 2)), atol=1e-5)
    assert_allclose(rolled(there, -shifts), frames, atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 1, 5, 7), (19, 2, 70, 61)])
def test_time_moves_to_the_last_axis_and_back(shape):
    frames = RNG(0).standard_normal(shape, np.float32)
    with Team.start(2) as team:
        assert_array_equal(last := time_last(frames, team), np.moveaxis(frames, 0, 3))
        assert_array_equal(time_first(last, team), frames)


@pytest.mark.parametrize("seed", range(8))
def test_the_weights_of_patches_sum_to_one_and_rows_of_a_turn_share_no_pixel(seed):
    rng = RNG(seed)
    frame, shape = (tuple(rng.integers(1, most).tolist()) for most in ((9, 40, 40), (5, 13, 13)))
    patches, total = Patches.of(frame, shape, 1 + seed % 4), np.zeros(np.prod(frame))

    class Turns:
        def part(self, share):
            return self

        def map(self, work, rows):
            owned = [pixel for row in rows for pixel in np.unique(patches.row(*row)[0])]
            assert len(owned) == len(set(owned))
            return map(work, rows)

    patches.each_row(lambda row: np.add.at(total, *patches.row(*row)), Turns())
    assert_allclose(total, 1, rtol=1e-5)
