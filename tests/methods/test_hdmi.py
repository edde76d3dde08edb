import math
from dataclasses import replace

import numpy as np
import pytest
from methods.tiles import CORRELATED, applied, covariance_of_noise, fitted, textured, under
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from quality.scenes import specimen, with_noise
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import napari_patchwise as pw
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.mixture import NO_GROUP
from napari_patchwise.methods.common.tile import Tile
from napari_patchwise.methods.hdmi.em import em_iteration
from napari_patchwise.methods.hdmi.mixture import Mixture, bic, intrinsic_dimensions
from napari_patchwise.methods.hdmi.patches import Patches
from napari_patchwise.methods.hdmi.scoring import LEAST_RESPONSIBILITY, Scorer


def two_levels(tile, height):
    """Raise the last plane."""
    return tile.holding(tile.values + height * np.arange(2)[:, None, None])


TILES = {
    "plane": textured((1, 1, 40, 45), contrast=5),
    "RGB": textured((3, 1, 40, 45), contrast=5),
    "3D": textured((1, 4, 24, 25), contrast=5),
    "correlated": textured((1, 1, 40, 45), CORRELATED, contrast=5),
    "bright": two_levels(textured((1, 2, 30, 35), contrast=5), 3000),
}


class Model:
    """A fitted mixture, written out as full Gaussians over all the patches of its tile."""

    def __init__(self, tile, **settings):
        method = pw.HDMI(**{"patch_size": 4, "patch_depth": 1, "groups": 5} | settings)
        self.tile, (self.method, self.state) = tile, fitted(method, tile)
        self.patch, self.mixture = self.method.grid.patch, Mixture.of(self.state)
        centred = tile.values - self.state["offsets"][:, None, None, None]
        windows = np.moveaxis(sliding_window_view(centred, self.patch, axis=(1, 2, 3)), 0, 3)
        self.corners = np.argwhere(np.ones(windows.shape[:3]))
        self.rows = windows.reshape(len(self.corners), -1).astype(float)
        self.noise = covariance_of_noise(tile.noise, len(centred), self.patch)
        self.covariances = [self._covariance(group) for group in range(len(self.mixture.shares))]
        gaussians = map(multivariate_normal, self.mixture.means, self.covariances)
        densities = np.array([gaussian.logpdf(self.rows) for gaussian in gaussians])
        self.densities = np.log(self.mixture.shares)[:, None] + densities
        weights = np.exp(self.densities - self.densities.max(axis=0))
        weights = np.minimum(weights, 2 * (weights - LEAST_RESPONSIBILITY)).clip(0)
        self.responsibilities = weights / weights.sum(axis=0)

    def _covariance(self, group):
        mixture = self.mixture
        basis = mixture.bases[slice(*mixture.bounds[group : group + 2])].astype(float)
        basis = basis @ np.linalg.inv(mixture.whitening)
        signal = np.maximum(mixture.eigenvalues[group, : len(basis)] - mixture.sigma**2, 0)
        return basis.T * signal @ basis + mixture.sigma**2 * self.noise

    def patches(self):
        block = np.pad(self.tile.values, [(0, 0)] * 3 + [(0, 8)])
        starts = np.ravel_multi_index(tuple(self.corners.T), block.shape[1:])
        return Patches.at(block, starts, self.patch, self.state["offsets"], self.tile.noise)


@pytest.fixture(scope="module", params=TILES)
def model(request):
    return Model(TILES[request.param], patch_depth=2 if request.param == "3D" else 1)


def test_the_e_step_gives_the_posteriors_of_full_gaussians(model):
    scorer, patches = Scorer(model.mixture), model.patches().gather()
    densities = scorer.log_densities(*patches)
    assert_allclose(softmax(densities, axis=0), softmax(model.densities, axis=0), atol=5e-3)
    of_whitened = logsumexp(model.densities, axis=0) + np.linalg.slogdet(model.noise)[1] / 2
    assert_allclose(logsumexp(densities, axis=0), of_whitened, atol=0.01)
    assert scorer.log_likelihood(*patches) == pytest.approx(of_whitened.mean(), abs=0.01)


@pytest.mark.parametrize("name", ["plane", "RGB", "correlated", "bright"])
def test_the_likely_groups_are_those_of_a_model_with_no_correlations(name):
    model = Model(TILES[name], groups=12, iterations=1)
    scorer, (shapes, levels) = Scorer(model.mixture, 3), model.patches().gather()
    directions, weights, constants = (own.astype(float) for own in scorer._rough_model())
    scores = shapes[:, : directions.shape[1]] @ np.hstack(directions)
    costs = (np.c_[scores, scores**2] @ np.hstack(weights))[:, : len(constants)] + constants[:, 0]
    costs += constants[:, 2] * (levels[: len(shapes), None] - constants[:, 1]) ** 2
    expected = np.where(np.sort(costs) - costs.min(1)[:, None] <= 20, costs.argsort(), NO_GROUP)
    groups = scorer.score(shapes, levels).groups
    assert np.mean(groups == expected[:, :3].T) > 0.99
    assert np.mean((groups == model.densities.argmax(axis=0)).any(axis=0)) > 0.85


def test_the_m_step_gives_weighted_means_and_covariances(model):
    with Team.start(1) as team:
        spectra = em_iteration(model.patches(), Scorer(model.mixture), False, team)
    responsibilities = model.responsibilities
    assert_allclose(
        spectra.mixing_weights, responsibilities.sum(axis=1) / responsibilities.sum(), atol=1e-3
    )
    whitening = model.mixture.whitening
    for group, weights in enumerate(responsibilities):
        covariance = whitening @ np.cov(model.rows.T, aweights=weights, bias=True) @ whitening
        values, vectors = spectra.eigenvalues[group], spectra.eigenvectors[group]
        assert_allclose(spectra.means[group], weights @ model.rows / weights.sum(), 1e-4, 0.01)
        assert_allclose(values, np.linalg.eigvalsh(covariance)[::-1], rtol=0.02, atol=0.01)
        assert_allclose(vectors.T * values @ vectors, covariance, atol=1e-3 * values[0])


def plain_denoising(model):
    """The tapered, weighted mean of E[X | Y] over the patches, and the likeliest group of each."""
    gaps = model.rows - model.mixture.means[:, None]
    solved = gaps @ np.linalg.inv(model.covariances)
    noise = (
        np.einsum("kn,knp->np", model.responsibilities, solved)
        @ model.noise
        * model.mixture.sigma**2
    )
    # A patch that lies implausibly far from its group loses less.
    best, values = model.responsibilities.argmax(axis=0), noise.shape[1]
    distances = (gaps * solved).sum(axis=2)[best, np.arange(len(best))]
    noise *= np.minimum((values + 4 * math.sqrt(2 * values)) / distances, 1)[:, None] ** 2
    window = math.prod(np.ix_(*(np.sin(np.pi * (np.arange(n) + 0.5) / n) for n in model.patch)))
    removed = np.linalg.solve(model.covariances, model.noise * model.mixture.sigma**2)
    weights = 1 / (1 + (values - np.trace(removed, axis1=1, axis2=2)) @ model.responsibilities)
    sums, counts = np.zeros((2, *model.tile.values.shape))
    for corner, row, weight in zip(model.corners, noise, weights, strict=True):
        sums[under(corner, model.patch)] += weight * window * row.reshape(-1, *model.patch)
        counts[under(corner, model.patch)] += weight * window
    return model.tile.values - sums / counts, best.reshape(model.corners[-1] + 1)


def test_the_result_is_the_mean_of_conditional_expectations(model):
    estimate = applied(model.method, model.state, model.tile)
    assert_allclose(estimate.values, plain_denoising(model)[0], atol=0.01)


def test_a_sigma_other_than_one_enters_the_expectation():
    model = Model(TILES["plane"].holding(TILES["plane"].values * 2), select_sigma=True)
    assert model.mixture.sigma == pytest.approx(2, rel=0.2)
    estimate = applied(model.method, model.state, model.tile)
    assert_allclose(estimate.values, plain_denoising(model)[0], atol=0.02)


def test_a_pixel_has_the_cluster_of_the_patch_around_it(model):
    maps, best = applied(model.method, model.state, model.tile).maps, plain_denoising(model)[1]
    sizes = zip(model.tile.box.shape, model.patch, strict=True)
    around = np.ix_(*(np.clip(np.arange(n) - w // 2, 0, n - w) for n, w in sizes))
    assert np.mean(maps["cluster"] == best[around] + 1) > 0.995
    assert_array_equal(maps["dimension"], model.mixture.dimensions[maps["cluster"] - 1])


@pytest.mark.parametrize("stride", [2, 3])
def test_a_pixel_between_denoised_patches_has_a_cluster_of_its_own(stride):
    model = Model(TILES["plane"], patch_size=6, stride=stride)
    clusters = applied(model.method, model.state, model.tile).maps["cluster"][0, 3:-3, 3:-3] - 1
    densities = model.densities.reshape(-1, 35, 40)
    best = densities.argmax(axis=0)
    for y, x in np.ndindex(31, 37):
        near = [sorted({n // stride * stride, -(-n // stride) * stride}) for n in (y, x)]
        rivals = densities[best[np.ix_(*near)].ravel(), y, x]
        assert densities[clusters[y, x], y, x] == pytest.approx(rivals.max(), abs=0.01)


def test_an_empty_background_is_one_group():
    image = np.random.default_rng(0).normal(size=(200, 200))
    image[:64, :64] += 10 * TILES["plane"].values[0, 0].repeat(2, 0).repeat(2, 1)[:64, :64]
    background = pw.denoise(image, pw.HDMI(), noise=1).maps["cluster"][80:]
    assert np.bincount(background.ravel()).max() > 0.97 * background.size


def test_the_likelihood_rises_while_the_sample_changes():
    image = with_noise(specimen((256, 256)), "white")[0]
    trace = pw.fit(image, pw.HDMI(iterations=5), noise=10).mixture().log_likelihoods
    assert len(trace) == 5
    assert np.diff(trace).min() > -0.05 * (trace[-1] - trace[0])


@pytest.mark.parametrize("sigma", [0.5, 1, 3])
def test_the_intrinsic_dimension_leaves_eigenvalues_that_average_to_the_noise(sigma):
    eigenvalues = -np.sort(-np.random.default_rng(0).lognormal(0, 2, (20, 16)))
    expected = [min(range(16), key=lambda d: abs(row[d:].mean() - sigma**2)) for row in eigenvalues]
    assert_array_equal(intrinsic_dimensions(eigenvalues, sigma), expected)


@pytest.mark.parametrize("sigma", [0.8, 1, 2])
def test_the_bic_is_the_likelihood_less_the_parameters(sigma):
    rng, values, sizes = np.random.default_rng(0), 9, np.array([300, 700])
    groups = [rng.normal(size=(n, values)) * np.r_[8, 5, 3, np.ones(6)] for n in sizes]
    eigenvalues, likelihood, parameters = [], 0, 2 * values + 2 - 1 + 1
    for rows in groups:
        variances, vectors = np.linalg.eigh(np.cov(rows.T, bias=True))
        variances, vectors = variances[::-1], vectors[:, ::-1]
        (d,) = intrinsic_dimensions(variances[None], sigma)
        covariance = vectors * np.r_[variances[:d], [sigma**2] * (values - d)] @ vectors.T
        densities = multivariate_normal(rows.mean(axis=0), covariance).logpdf(rows)
        likelihood += np.sum(densities + np.log(len(rows) / 1000))
        parameters += d * (values - (d + 1) / 2) + d
        eigenvalues.append(variances)
    expected = likelihood - parameters / 2 * np.log(1000)
    assert bic(sizes / 1000, np.array(eigenvalues), sigma, 1000) == pytest.approx(expected)


def test_em_raises_the_likelihood():
    _, state = fitted(pw.HDMI(patch_size=4, training_patches=None), TILES["plane"])
    gain = state["likelihoods"][-1] - state["likelihoods"][0]
    assert gain > 0
    # The dimensions are chosen apart from the likelihood, so it may dip a little.
    assert np.diff(state["likelihoods"]).min() > -0.1 * gain


@pytest.mark.parametrize("assumed", [None, 50])
def test_bic_finds_sigma_whatever_was_assumed(assumed):
    image = 500 + 20 * textured((1, 1, 128, 128), contrast=3).values[0, 0]
    result = pw.denoise(image, pw.HDMI(select_sigma=True), noise=assumed)
    assert result.noise[0].sigma == pytest.approx(20, rel=0.05)
    curve = result.fitted.mixture().bic_curve
    assert curve[curve[:, 1].argmax(), 0] == pytest.approx(result.noise[0].sigma)


def test_flat_regions_have_dimension_zero_and_texture_more():
    image = np.random.default_rng(0).normal(size=(96, 192))
    image[:, 96:] = textured((1, 1, 96, 96), contrast=10).values + 50
    dimensions = pw.denoise(image, pw.HDMI(), noise=1).maps["dimension"]
    assert np.median(dimensions[:, :90]) == 0
    assert np.median(dimensions[:, 100:]) >= 10


@pytest.mark.parametrize("share", [1e-300, 0.01])
def test_a_group_without_patches_is_dropped(share):
    model = Model(TILES["plane"])
    means, shares = model.mixture.means.copy(), model.mixture.shares.copy()
    means[0], shares[0] = 1e4, share
    with Team.start(1) as team:
        scorer = Scorer(replace(model.mixture, means=means, shares=shares))
        spectra = em_iteration(model.patches(), scorer, False, team)
    likelihood = scorer.log_likelihood(*model.patches().gather())
    assert len(spectra.mixing_weights) == len(shares) - 1
    assert spectra.mixing_weights.sum() == pytest.approx(1)
    assert np.isfinite([likelihood, spectra.means.sum(), spectra.eigenvalues.sum()]).all()


def test_a_tiny_group_keeps_its_object_and_harms_nothing():
    clean = np.zeros((1, 1, 64, 64))
    clean[..., 30:32, 30:32] = 100
    tile = Tile.whole(clean + np.random.default_rng(0).normal(size=clean.shape))
    error = applied(*fitted(pw.HDMI(patch_size=4, groups=255), tile), tile).values - clean
    assert np.abs(error).max() < 4
    assert error.std() < 0.7


def test_the_view_shows_the_groups_in_image_units():
    image = 500 + 20 * np.hstack(two_levels(textured((1, 2, 60, 25)), 30).values[0])
    result = pw.denoise(image, pw.HDMI(patch_size=4, groups=4), noise=20)
    view, clusters = result.fitted.mixture(), result.maps["cluster"]
    assert view.shares.sum() == pytest.approx(1)
    for cluster in np.unique(clusters).tolist():
        basis, mean = view.basis(cluster).reshape(-1, 16), view.mean_patch(cluster)
        assert_allclose(basis @ basis.T, np.eye(view.dimensions[cluster - 1]), atol=1e-5)
        draws = view.draw(cluster, 4000).reshape(-1, 16)
        strongest = 20 * np.sqrt(view.eigenvalues(cluster)[0] - 1)
        assert_allclose(draws.mean(axis=0), mean.ravel(), atol=0.05 * strongest)
        assert (draws @ basis[0]).std() == pytest.approx(strongest, rel=0.05)
    means = [view.mean_patch(cluster + 1).mean() for cluster in range(len(view.shares))]
    assert view.shares @ means == pytest.approx(image.mean(), rel=0.02)
