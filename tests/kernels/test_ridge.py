import numpy as np
import pytest
from methods.tiles import under
from numpy.testing import assert_allclose

from napari_patchwise.kernels.low_rank import MOST_RANK, low_rank_noise
from napari_patchwise.kernels.patches import SPARE_COLUMNS, pieces_of
from napari_patchwise.kernels.ridge import ridge_noise

BLOCK = (1, 4, 24, 24 + SPARE_COLUMNS)
VARIANCES = np.array([1, 0.3], np.float32)


def closed_form(pilot, noise, ridge=1.0, gain=1.0):
    """I − Θ and ‖Θᵢ‖², for the k×p patches of a pilot and the k×k covariance of their noise."""
    inverse = np.linalg.inv(pilot @ pilot.T + ridge * noise)
    sums = inverse.sum(axis=1)
    removal = gain * noise @ (inverse - np.outer(sums, sums) / sums.sum())
    return removal, ((np.eye(len(pilot)) - removal) ** 2).sum(axis=1)


def low_rank_form(pilot, noise, tolerance):
    """The same from a pivoted Cholesky factor of the pilot's Gram matrix."""
    size, energy, columns = len(pilot), noise[0, 0], []
    rest = (pilot - pilot[0]) @ (pilot - pilot[0]).T
    while len(columns) + 1 < MOST_RANK and np.trace(rest) > tolerance * energy:
        pivot = np.diag(rest).argmax()
        columns.append(rest[pivot] / np.sqrt(rest[pivot, pivot]))
        rest = rest - np.outer(columns[-1], columns[-1])
    factor = np.reshape(columns, (-1, size)).T
    factor -= factor.mean(axis=0)
    ridges = np.maximum((factor * (noise @ factor)).sum(axis=0) / (factor**2).sum(0), 0.1 * energy)
    system = factor.T @ factor + np.diag(ridges)
    root = np.linalg.cholesky(system)
    basis, share = factor @ np.linalg.inv(root).T, energy / (energy + np.trace(rest) / size)
    norms = 1 / size + basis**2 @ (1 - ridges / np.diag(root) ** 2) + (1 - share) ** 2
    return share * (np.eye(size) - 1 / size - factor @ np.linalg.solve(system, factor.T)), norms


def both_ways(pilot, noisy, patch, size, neighbours, setting, plain):
    """A kernel's weighted noise and weights for two random groups, and then the plain ones."""
    rng = np.random.default_rng(size)
    corners = np.argwhere(np.ones(np.subtract((4, 24, 24), patch) + 1))
    members = np.array([rng.permutation(len(corners))[:size] for _ in VARIANCES], np.int32)
    lags = np.arange(len(corners))
    table = neighbours ** np.abs(np.arange(-len(lags), len(lags) + 1) / 20)
    found, expected = np.zeros((2, *BLOCK[1:]), np.float32), np.zeros((2, *BLOCK[1:]))
    kernel, images = (ridge_noise, noisy) if pilot is noisy else (low_rank_noise, [*pilot, *noisy])
    kernel(
        *images,
        np.zeros(len(members), np.int64),
        members,
        np.ravel_multi_index(tuple(corners.T), BLOCK[1:]),
        pieces_of((1, *patch), BLOCK),
        VARIANCES,
        lags,
        table.astype(np.float32)[: None if neighbours else 0],
        setting,
        found[0],
        found[1].reshape(-1),
    )
    for group, variance in zip(members, VARIANCES, strict=True):
        x, y = (
            np.array([block[under(corner, patch)].ravel() for corner in corners[group]], float)
            for block in (pilot, noisy)
        )
        removal, norms = plain(x, x.shape[1] * variance * table[len(lags) + group[:, None] - group])
        weights = 1 / np.clip(norms, 1 / size, 1)
        for corner, row, weight in zip(corners[group], removal @ y, weights, strict=True):
            expected[:1][under(corner, patch)] += weight * row.reshape(patch)
            expected[1, *corner] += weight
    return found, expected


def normals(seed):
    return np.random.default_rng(seed).standard_normal(BLOCK, np.float32)


@pytest.mark.parametrize(
    ("patch", "size"), [((1, 10, 10), 16), ((1, 12, 12), 8), ((1, 6, 6), 8), ((3, 5, 5), 24)]
)
@pytest.mark.parametrize("neighbours", [0, 0.5])
@pytest.mark.parametrize("level", [0, 3000])
def test_the_closed_form_with_the_noisy_patches_as_their_own_pilot(patch, size, neighbours, level):
    noisy = 2 * normals(0) + level
    found, expected = both_ways(
        noisy, noisy, patch, size, neighbours, 0.25, lambda x, n: closed_form(x, n, 0.25, 1.25)
    )
    assert_allclose(found, expected, rtol=0.01, atol=0.01)


@pytest.mark.parametrize(
    ("patch", "size"),
    [((1, 8, 8), 32), ((1, 12, 12), 16), ((1, 5, 5), 48), ((1, 3, 3), 16), ((3, 4, 4), 64)],
)
@pytest.mark.parametrize("neighbours", [0, 0.5])
@pytest.mark.parametrize(("level", "tolerance"), [(0, 0.5), (3000, 20.0), (0, 1e4)])
def test_the_low_rank_form(patch, size, neighbours, level, tolerance):
    pilot = normals(0) + level
    found, expected = both_ways(
        pilot,
        pilot + normals(1),
        patch,
        size,
        neighbours,
        tolerance,
        lambda x, noise: low_rank_form(x, noise, tolerance),
    )
    assert_allclose(found, expected, rtol=0.01, atol=0.05)


@pytest.mark.parametrize("size", [16, 48])
def test_a_pilot_of_low_rank_gives_the_closed_form(size):
    rng = np.random.default_rng(0)
    y, x = np.indices(BLOCK[2:])
    pilot = np.float32(3 * np.sin(0.7 * x + 0.2 * y + rng.random((1, 4, 1, 1))) + 0.1 * y)
    found, expected = both_ways(
        pilot,
        pilot + normals(1),
        (1, 6, 6),
        size,
        0,
        1e-3,
        lambda x, noise: (closed_form(x, noise)[0], low_rank_form(x, noise, 1e-3)[1]),
    )
    assert_allclose(found, expected, rtol=0.01, atol=0.05)


@pytest.mark.parametrize("contrast", [0, 1e2, 1e4, 1e6])
@pytest.mark.parametrize("size", [16, 48])
@pytest.mark.parametrize("has_pilot", [False, True])
def test_a_bright_edge_never_loses_more_than_the_noise(contrast, size, has_pilot):
    pilot = np.float32(contrast) * (np.arange(BLOCK[3]) > 12) * np.ones(BLOCK, np.float32)
    noisy = pilot + normals(1)
    found, _ = both_ways(pilot if has_pilot else noisy, noisy, (1, 6, 6), size, 0, 1.0, closed_form)
    covering = np.zeros(BLOCK)
    for corner in np.argwhere(found[1]):
        covering[under(corner, (1, 6, 6))] += found[1, *corner]
    assert (np.abs(found[0]) <= 5 * covering[0]).all()
