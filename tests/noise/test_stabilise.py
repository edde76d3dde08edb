import numpy as np
import pytest
from benchmarks.simulated_noise import multiplier
from scipy.integrate import quad

from napari_patchwise import NoiseModel
from napari_patchwise.noise.estimate.measure import measure_noise
from napari_patchwise.noise.vst import Stabiliser

PHOTONS = np.array([0.5, 1, 2, 5, 50, 500])
CAMERA = NoiseModel.poisson_gaussian(2, 100, 3)
CURVED = NoiseModel(gain=0.2, curve=((10, 9), (40, 36), (100, 49), (200, 25)))


def bands(read_noise):
    photons = np.broadcast_to(PHOTONS[:, None, None], (PHOTONS.size, 128, 512))
    rng = np.random.default_rng(0)
    if read_noise == "multiplier":
        return multiplier(photons, rng, 1)[0], 8, 10
    return 2 * rng.poisson(photons) + 100 + rng.normal(0, read_noise, photons.shape), 2, 100


def test_forward_is_anscombes_transform_above_a_photon():
    values = np.linspace(100, 5000, 50)
    plain = np.sqrt(2 * (values - 100) + 9 + 3 / 8 * 4)
    found = Stabiliser(CAMERA).forward(values)
    assert found - found[0] == pytest.approx(plain - plain[0], abs=1e-4)


def test_forward_integrates_one_over_sigma_along_a_curve():
    stabiliser = Stabiliser(CURVED)
    for low, high in ((-30, 5), (12, 90), (90, 400)):
        plain = quad(lambda level: CURVED.variance(level) ** -0.5, low, high, points=[40, 100])[0]
        assert np.diff(stabiliser.forward([low, high]))[0] == pytest.approx(plain, rel=0.025)


@pytest.mark.parametrize("read_noise", [0, 0.6, 3])
def test_remaining_variance_is_the_true_one(read_noise):
    stabiliser = Stabiliser(NoiseModel.poisson_gaussian(2, 100, read_noise))
    even = stabiliser.forward(bands(read_noise)[0]).astype(float)
    variances = even.var(axis=(1, 2))
    assert stabiliser.remaining_variance(even.mean(axis=(1, 2))) == pytest.approx(variances, 0.03)
    assert variances[PHOTONS >= 5] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("read_noise", "known"),
    [(0, True), (1, True), (3, True), *((n, False) for n in (0, 0.6, 2, 3, 10, "multiplier"))],
)
def test_inverse_keeps_means(read_noise, known):
    noisy, gain, offset = bands(read_noise)
    model = (
        NoiseModel.poisson_gaussian(gain, offset, read_noise)
        if known
        else measure_noise([np.concatenate(noisy)[None].astype(np.float32)]).model
    )
    stabiliser = Stabiliser(model)
    restored = stabiliser.inverse(stabiliser.forward(noisy).mean(axis=(1, 2), dtype=float))
    errors = (restored - noisy.mean(axis=(1, 2))) / gain
    assert np.all(np.abs(errors) < np.maximum(0.03, 0.01 * PHOTONS))


@pytest.mark.parametrize(
    "model",
    [
        CAMERA,
        CURVED,
        NoiseModel.gaussian(3),
        NoiseModel.poisson_gaussian(1),
        NoiseModel.poisson_gaussian(1e-9, 0, 5),
        NoiseModel(curve=((5, 4),)),
    ],
)
def test_both_ways_rise_and_ignore_the_shape(model):
    stabiliser = Stabiliser(model)
    values = np.linspace(-200, 1000, 6000, dtype=np.float32)
    for transform, given in (
        (stabiliser.forward, values),
        (stabiliser.inverse, stabiliser.forward(values)),
    ):
        flat = transform(given)
        assert flat.dtype == np.float32
        assert np.all(np.diff(flat) > 0)
        assert np.array_equal(transform(given.reshape(60, 100).T), flat.reshape(60, 100).T)
    assert np.abs(flat - values).max() <= 0.5 * max(model.gain, bool(model.curve)) + 1e-2
    assert np.isnan(stabiliser.inverse(stabiliser.forward([np.nan]))).all()
