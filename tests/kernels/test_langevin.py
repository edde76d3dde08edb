import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from napari_patchwise.kernels.langevin import CHAINS, sample_weights, spread_estimates
from napari_patchwise.kernels.patches import pieces_of
from napari_patchwise.methods.pacbayes import langevin_prior, normals_for

SIZE, VALUES, WIDTH, TEMPERATURE = 8, 16, 0.2, 4.0
STARTS = np.arange(SIZE) * VALUES


def group(contrast):
    """Noisy patches of two kinds."""
    rng = np.random.default_rng(1)
    kinds = contrast * rng.normal(size=(2, VALUES))
    return kinds[[0, 0, 0, 1, 1, 1, 1, 1]] + 1.2 * rng.normal(size=(SIZE, VALUES))


def as_block(patches):
    block = np.r_[patches.ravel(), np.zeros(8)].astype(np.float32).reshape(1, 1, 1, -1)
    return block, pieces_of((1, 1, 1, VALUES), block.shape)


def log_prior(prior, weights):
    if prior == "student":
        return -2 * np.log(WIDTH**2 + weights**2)
    parts = [(0.9, 0.5 * WIDTH), (0.1, 2.5 * WIDTH)]
    return np.logaddexp(*(np.log(a / s) - weights**2 / (2 * s**2) for a, s in parts))


def plain_weights(patches, prior, correlation):
    """The posterior mean for the first patch: a Gibbs sampler, each step by quadrature."""
    rng, nodes = np.random.default_rng(0), np.linspace(-2, 2, 161)
    centred = patches - patches.mean(axis=0)
    gram = centred @ centred.T
    # The risk is |y − m − Xλ|² plus twice the covariance of the estimate with y's noise.
    linear = gram[0] - VALUES * (correlation[0] - correlation[0].mean())
    weights, means = np.zeros((150, SIZE)), np.zeros(SIZE)
    for sweep in range(60):
        for j in range(SIZE):
            weights[:, j] = 0
            risks = gram[j, j] * nodes**2 - 2 * (linear[j] - weights @ gram[j])[:, None] * nodes
            density = softmax(log_prior(prior, nodes) - risks / TEMPERATURE, axis=1)
            weights[:, j] = nodes[(density.cumsum(axis=1) > rng.random((150, 1))).argmax(axis=1)]
            means[j] += (density @ nodes).mean() / 40 * (sweep >= 20)
    return means + (1 - means.sum()) / SIZE


def sampled(patches, prior, table=(), repeats=100, steps=1000, step_share=1.0):
    """The weights of many runs on one group, of shape (runs, patch, chain and estimate)."""
    block, pieces = as_block(patches)
    constants, step = langevin_prior(prior, WIDTH)
    means = np.empty((repeats, SIZE, CHAINS * SIZE), np.float32)
    sample_weights(
        block,
        np.tile(STARTS, (repeats, 1)),
        np.tile(np.arange(SIZE, dtype=np.int32), (repeats, 1)),
        pieces,
        np.ones(repeats, np.float32),
        np.arange(SIZE),
        np.array(table, np.float32),
        TEMPERATURE,
        constants,
        step * step_share,
        steps,
        np.arange(repeats),
        normals_for(0),
        means,
    )
    return means


@pytest.mark.parametrize("prior", ["student", "gaussian-mixture"])
@pytest.mark.parametrize(("contrast", "neighbours"), [(0, 0), (2, 0), (0.5, 0.4)])
def test_the_chains_find_the_posterior_mean(prior, contrast, neighbours):
    patches = group(contrast)
    table = neighbours ** np.abs(np.arange(1 - SIZE, SIZE))
    correlation = neighbours ** np.abs(np.subtract.outer(range(SIZE), range(SIZE)))
    expected = plain_weights(patches, prior, correlation)
    # The error of a Langevin chain shrinks with its step.
    for step_share, tolerance in ((1, 0.04), (0.2, 0.015)):
        runs = sampled(patches, prior, table if neighbours else (), step_share=step_share)
        assert_allclose(runs[:, :, ::SIZE].mean(axis=(0, 2)), expected, atol=tolerance)


@pytest.mark.parametrize("prior", ["student", "gaussian-mixture"])
@pytest.mark.parametrize("scale", [0, 1e-3, 1, 1e3, 1e6])
def test_long_chains_stay_bounded_on_equal_and_on_unlike_patches(prior, scale):
    patches = scale * group(1)
    weights = sampled(patches, prior, repeats=2, steps=10_000)[0]
    assert_allclose(weights.sum(axis=0), 1, atol=1e-4)
    assert np.abs(weights.T[:SIZE] @ patches - patches).max() < 6 + 1e-4 * scale


def test_estimates_are_spread_with_the_inverse_of_their_variance():
    patches = group(1)
    block, pieces = as_block(patches)
    means = sampled(patches, "student", repeats=1, steps=24)
    sums, errors, corners = np.zeros_like(block), np.zeros_like(block), np.zeros_like(block).ravel()
    spread_estimates(block, STARTS[None], pieces, means, sums, errors, corners)
    first, second = means[0].T.reshape(CHAINS, SIZE, SIZE)
    combined = (first + second) / 2
    weights = 1 / np.minimum((combined**2).sum(axis=1, keepdims=True), 1)
    assert_allclose(corners[STARTS], weights[:, 0], rtol=1e-5)
    for found, expected in ((sums, combined - np.eye(SIZE)), (errors, (first - second) / 2)):
        assert_allclose(found.ravel()[:-8], (weights * expected @ patches).ravel(), atol=1e-3)
