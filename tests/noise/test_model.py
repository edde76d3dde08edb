import numpy as np
import pytest

from napari_patchwise import NoiseModel
from napari_patchwise.noise.simulate import noise_at, unit_noise

RICH = NoiseModel(
    gain=0.5,
    curve=((10, 4), (50, 30), (200, 40)),
    correlation=((1, 0.4), (0.3, 0.12)),
    row_share=0.1,
    column_share=0.2,
)


def test_camera_variance():
    model = NoiseModel.poisson_gaussian(gain=2, offset=100, read_noise=3)
    assert model.variance(200) == 209
    assert model.variance([0, 100, 102]).tolist() == [9, 9, 13]
    assert model.is_white
    assert not model.is_noiseless


def test_gaussian_variance():
    assert NoiseModel.gaussian(25).variance([-5, 1e6]).tolist() == [625, 625]
    assert NoiseModel.gaussian(25).sigma == 25
    assert NoiseModel.gaussian(0).is_noiseless


def test_curve_is_level_below_and_follows_gain_above():
    assert RICH.variance([0, 30, 200, 220]).tolist() == [4, 17, 40, 50]


@pytest.mark.parametrize("model", [RICH, NoiseModel.poisson_gaussian(2, 100, 3)])
def test_scaling_and_storing(model):
    levels = np.linspace(0, 400, 9)
    assert model.scaled(3).variance(levels) == pytest.approx(9 * model.variance(levels))
    assert model.scaled(3).sigma == pytest.approx(3 * model.sigma)
    assert model.scaled(0).is_noiseless
    assert {NoiseModel.model_validate_json(model.model_dump_json())} == {model}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"gain": -1}, "gain"),
        ({"read_noise": np.nan}, "read_noise"),
        ({"gian": 1}, "gian"),
        ({"curve": [(2, 1), (1, 1)]}, "increase"),
        ({"curve": [(1, 0)]}, "above 0"),
        ({"correlation": [[1, 0.9]]}, "negative"),
        ({"correlation": [[0.5]]}, "starts with 1"),
        ({"correlation": []}, "starts with 1"),
        ({"row_share": 0.6, "column_share": 0.5}, "less than 1"),
    ],
)
def test_impossible_models_are_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        NoiseModel.gaussian(1).replace(**fields)


@pytest.mark.parametrize("sigma", [-1, np.nan, np.inf])
def test_impossible_sigma_is_refused(sigma):
    with pytest.raises(ValueError, match="sigma"):
        NoiseModel.gaussian(sigma)


def test_description_names_each_part():
    assert "gain of 2 " in NoiseModel.poisson_gaussian(2).describe()
    for part in ("curve", "0.40 along X", "0.30 along Y", "Row offsets make 10%", "Column"):
        assert part in RICH.describe()


def test_drawn_noise_has_the_autocorrelation():
    noise = unit_noise(RICH, (300, 32, 33), np.random.default_rng(0))
    lags = range(-2, 3)
    found = [[np.mean(noise * np.roll(noise, (dy, dx), (1, 2))) for dx in lags] for dy in lags]
    assert found == pytest.approx(RICH.autocorrelation(2), abs=0.015)


def test_drawn_noise_counts_photons():
    levels = np.full((300, 300), 101.0)
    noisy = levels + noise_at(NoiseModel.poisson_gaussian(2, 100), levels, np.random.default_rng(0))
    assert np.mean(np.isclose(noisy, 100)) == pytest.approx(np.exp(-0.5), abs=0.01)
    assert noisy.var() == pytest.approx(2, rel=0.03)
