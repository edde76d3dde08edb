import numpy as np
import pytest
from methods.tiles import under
from numpy.testing import assert_allclose

from napari_patchwise.kernels.patches import SPARE_COLUMNS, pieces_of
from napari_patchwise.kernels.ridge import ridge_noise

BLOCK = (1, 4, 24, 24 + SPARE_COLUMNS)
VARIANCES = np.array([1, 0.3], np.float32)


def plain_removal(pilot, noise, ridge, gain):
    """I − Θ, for the k×p patches of a pilot and the k×k covariance of their noise."""
    inverse = np.linalg.inv(pilot @ pilot.T + ridge * noise)
    sums = inverse.sum(axis=1)
    return gain * noise @ (inverse - np.outer(sums, sums) / sums.sum())


def both_ways(pilot, noisy, patch, size, neighbours=0.0, ridge=1.0, gain=1.0):
    """The kernel's weighted noise and weights for two random groups, and then the plain ones."""
    rng = np.random.default_rng(size)
    corners = np.argwhere(np.ones(np.subtract((4, 24, 24), patch) + 1))
    members = np.array([rng.permutation(len(corners))[:size] for _ in VARIANCES], np.int32)
    lags = np.arange(len(corners))
    table = neighbours ** np.abs(np.arange(-len(lags), len(lags) + 1) / 20)
    found, expected = np.zeros((2, *BLOCK[1:]), np.float32), np.zeros((2, *BLOCK[1:]))
    ridge_noise(
        pilot[0],
        noisy[0],
        np.zeros(len(members), np.int64),
        members,
        np.ravel_multi_index(tuple(corners.T), BLOCK[1:]),
        pieces_of((1, *patch), BLOCK),
        VARIANCES,
        ridge,
        gain,
        lags,
        table.astype(np.float32)[: None if neighbours else 0],
        found[0],
        found[1].reshape(-1),
    )
    for group, variance in zip(members, VARIANCES, strict=True):
        x, y = (
            np.array([block[under(corner, patch)].ravel() for corner in corners[group]], float)
            for block in (pilot, noisy)
        )
        noise = x.shape[1] * variance * table[len(lags) + group[:, None] - group]
        removal = plain_removal(x, noise, ridge, gain)
        weights = 1 / np.clip(((np.eye(size) - removal) ** 2).sum(axis=1), 1 / size, 1)
        for corner, row, weight in zip(corners[group], removal @ y, weights, strict=True):
            expected[:1][under(corner, patch)] += weight * row.reshape(patch)
            expected[1, *corner] += weight
    return found, expected


def normals(seed):
    return np.random.default_rng(seed).standard_normal(BLOCK, np.float32)


@pytest.mark.parametrize(
    ("patch", "size"),
    [((1, 8, 8), 32), ((1, 12, 12), 16), ((1, 5, 5), 48), ((1, 3, 3), 8), ((3, 4, 4), 64)],
)
@pytest.mark.parametrize("neighbours", [0, 0.5])
@pytest.mark.parametrize("level", [0, 3000])
def test_the_closed_form(patch, size, neighbours, level):
    pilot = normals(0) + level
    found, expected = both_ways(pilot, pilot + normals(1), patch, size, neighbours)
    assert_allclose(found, expected, rtol=0.01, atol=0.05)


def test_the_closed_form_with_the_noisy_patches_as_their_own_pilot():
    noisy = 2 * normals(0)
    found, expected = both_ways(noisy, noisy, (1, 10, 10), 16, ridge=0.25, gain=1.25)
    assert_allclose(found, expected, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("contrast", [0, 1e2, 1e4, 1e6])
@pytest.mark.parametrize("size", [16, 48])
def test_a_pilot_of_low_rank_never_removes_more_than_the_noise(contrast, size):
    pilot = np.float32(contrast) * (np.arange(BLOCK[3]) > 12) * np.ones(BLOCK, np.float32)
    found, _ = both_ways(pilot, pilot + normals(1), (1, 6, 6), size)
    covering = np.zeros(BLOCK)
    for corner in np.argwhere(found[1]):
        covering[under(corner, (1, 6, 6))] += found[1, *corner]
    assert (np.abs(found[0]) <= 5 * covering[0]).all()
