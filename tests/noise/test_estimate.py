import numpy as np
import pytest
from benchmarks.simulated_noise import (
    CORRELATED,
    WHITE,
    blurred_noise,
    power_ratios,
    specimen,
    step,
    variance_ratios,
)
from scipy import ndimage

import napari_patchwise as pw
from napari_patchwise.noise.estimate.dct_blocks import cut_blocks
from napari_patchwise.noise.estimate.measure import measure_noise
from napari_patchwise.noise.estimate.spectrum import block_spectrum
from napari_patchwise.noise.vst import Stabiliser

SPARSE, CROWDED = specimen(384), specimen(256, 1, crowded=True)
Y, X = np.mgrid[:128, :128]
RADIUS = np.hypot(X - 60, Y - 50)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def noisy_step(rng):
    return step() + rng.normal(0, 20, (64, 64))


def estimate(image):
    return measure_noise([np.asarray(image, np.float32).reshape(-1, *image.shape[-2:])]).model


def assert_plain(model, sigma, tolerance=0.05):
    assert model.is_white
    assert not model.gain
    assert not model.curve
    assert model.sigma == pytest.approx(sigma, rel=tolerance)


@pytest.mark.parametrize("scene", [SPARSE, CROWDED], ids=["sparse", "crowded"])
@pytest.mark.parametrize("kind", WHITE)
def test_white_noise_of_every_kind(kind, scene, rng):
    noisy, mean = WHITE[kind](scene, rng)
    model = estimate(noisy)
    assert model.is_white
    assert variance_ratios(model, noisy, mean) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("kind", CORRELATED)
def test_correlated_noise_of_every_kind(kind, rng):
    noisy, mean = CORRELATED[kind](SPARSE, rng)
    model = estimate(noisy)
    low, middle, high = power_ratios(model, noisy, mean)
    assert not model.is_white
    assert 0.8 < low < 2
    assert 0.8 < middle < 1.4
    assert 0.75 < high < 1.5
    pixels = np.indices((8, 8)).reshape(2, -1)
    dy, dx = pixels[:, :, None] - pixels[:, None, :] + 7
    assert np.linalg.eigvalsh(model.autocorrelation(7)[dy, dx])[0] > 0


@pytest.mark.parametrize("kind", ["Gaussian, blurred by 0.7", "3×3 mean", "upsampled, linear"])
def test_correlated_noise_with_no_background_to_show_it(kind, rng):
    noisy, mean = CORRELATED[kind](CROWDED, rng)
    assert power_ratios(estimate(noisy), noisy, mean) == pytest.approx(1.2, abs=0.35)


def test_block_spectrum_is_the_variance_of_the_coefficients(rng):
    white = rng.standard_normal((1, 801, 801))
    noise = (white[:, 1:, 1:] + white[:, 1:, :-1]) / np.sqrt(2)
    blocks = cut_blocks([noise.astype(np.float32)])
    found = np.mean(blocks.coefficients**2, axis=0) * blocks.unit**2
    assert found[1:] == pytest.approx(block_spectrum(np.array([[1, 0.5]]))[1:], rel=0.06)


@pytest.mark.parametrize("read_noise", [0, 3])
def test_bands_of_photons(read_noise, rng):
    photons = np.array([1, 5, 50, 500])
    image = 2 * rng.poisson(np.tile(photons.repeat(48), (128, 1))) + 100
    measured = measure_noise([rng.normal(image, read_noise)[None].astype(np.float32)])
    model = measured.model
    assert model.variance(2 * photons + 100) == pytest.approx(4 * photons + read_noise**2, 0.15)
    assert model.gain == pytest.approx(2, rel=0.08)
    assert np.median(np.abs(measured.variances / model.variance(measured.levels) - 1)) < 0.1


@pytest.mark.parametrize("photons", [0.05, 0.5, 5])
def test_flat_field_of_few_photons(photons, rng):
    model = estimate(rng.poisson(photons, (256, 256)))
    assert model.variance(photons) == pytest.approx(photons, rel=0.1)
    assert model.gain == pytest.approx(1, rel=0.25)


@pytest.mark.parametrize("flaw", ["padding", "saturation", "hot", "gaps", "marker", "16 bits"])
def test_flaws_do_not_move_the_estimate(flaw, noisy_step, rng):
    image = noisy_step
    if flaw == "padding":
        image = np.pad(image, 99)
    elif flaw == "saturation":
        image[10:40, 10:50] = 4095
    elif flaw == "hot":
        image[rng.random(image.shape) < 0.01] = 4095
    elif flaw == "gaps":
        image[3, 3], image[40, 9], image[50:, 50:] = np.nan, np.inf, np.nan
    elif flaw == "marker":
        image[20:24, 20:24] = -3e38
    else:
        image += np.where(step() > 600, 64200, -400)
    assert_plain(estimate(image), 20)


@pytest.mark.parametrize("width", [0.5, 1, 2])
def test_blurred_noise_on_a_small_image(width, rng):
    noise = 20 * blurred_noise(rng, (64, 64), width)
    true = np.mean(noise[1:] * noise[:-1]) / 400
    assert estimate(np.round(step() + noise)).correlation[1][0] == pytest.approx(true, abs=0.06)


def test_row_offsets_on_a_small_image(noisy_step, rng):
    model = estimate(noisy_step + rng.normal(0, 20, (64, 1)))
    assert model.row_share == pytest.approx(0.5, abs=0.15)
    assert model.column_share == 0


@pytest.mark.parametrize(
    "structure",
    [200 * np.sin(X / 2 + Y / 3), 200 * (X // 16 % 2), 200 * (X // 4 % 2)],
    ids=["waves", "bars", "fine bars"],
)
def test_patterns_are_not_noise(structure, rng):
    model = estimate(rng.normal(structure, 20))
    assert model.sigma == pytest.approx(20, rel=0.06)
    assert model.autocorrelation(1).sum() < 1.1


@pytest.mark.parametrize("width", [1, 1.5, 3])
@pytest.mark.parametrize("sigma", [3, 15])
def test_texture_everywhere_is_not_noise(width, sigma, rng):
    assert_plain(estimate(rng.normal(30 * blurred_noise(rng, (256, 256), width), sigma)), sigma)


def test_uneven_texture_without_noise_is_nearly_left_alone(rng):
    shape = (256, 256)
    texture = 30 * blurred_noise(rng, shape, 0.8) * np.exp(0.5 * blurred_noise(rng, shape, 6))
    model = estimate(texture)
    assert model.is_white
    assert model.sigma < 0.05 * texture.std()


NOISELESS = {
    "constant": 0 * X + 5,
    "step": step(),
    "ramp": 3.3 * X + 0.7 * Y,
    "rounded ramp": np.round(0.73 * X + 0.31 * Y),
    "disc": 100 * (RADIUS < 30) + 7,
    "disc on a ramp": 100 * (RADIUS < 30) + 0.5 * X,
    "soft disc": ndimage.gaussian_filter(100.0 * (RADIUS < 30), 2),
    "blob": 1000 * np.exp(-(RADIUS**2) / 200),
    "waves": 100 + 50 * np.sin(X / 5) * np.cos(Y / 7),
    "chessboard": 100 * ((X // 8 + Y // 8) % 2),
    "beads": ndimage.gaussian_filter(1e3 * ((X * 7 + Y**2) % 331 == 0), 1.5) + 10,
    "specimen": 100 * SPARSE,
    "all gaps": np.full((32, 32), np.nan),
    "one pixel": np.ones((1, 1)),
}


@pytest.mark.parametrize("name", NOISELESS)
def test_noiseless_images(name):
    assert estimate(NOISELESS[name]).is_noiseless


@pytest.mark.parametrize("shape", [(5, 5), (1, 64), (8, 8), (16, 16), (9, 300), (50, 5, 5)])
def test_tiny_images(shape, rng):
    sigmas = [estimate(rng.normal(500, 20, shape)).sigma for _ in range(30)]
    assert np.mean(sigmas) == pytest.approx(20, rel=0.15)


class TestNeighbouringPlanes:
    shape = (4, 128, 128)
    scene = 200 * CROWDED[:128, :128]

    @pytest.mark.parametrize("planes", [2, 4])
    def test_still_texture_that_one_frame_would_take_for_noise(self, planes, rng):
        texture = 30 * blurred_noise(rng, (128, 128), 0.7)
        assert_plain(estimate(texture + rng.normal(0, 5, (planes, 128, 128))), 5)

    def test_blurred_noise_that_one_frame_would_take_for_texture(self, rng):
        noise = 10 * blurred_noise(rng, self.shape, 1.2) + rng.normal(0, 4, self.shape)
        model = estimate(self.scene + noise)
        assert model.sigma == pytest.approx(noise.std(), rel=0.08)
        assert model.correlation[0][1] == pytest.approx(0.73, abs=0.05)

    def test_moving_specimen(self, rng):
        frames = [np.roll(self.scene, 3 * frame, axis=1) for frame in range(4)]
        assert_plain(estimate(rng.normal(frames, 5)), 5)

    def test_noise_interpolated_between_planes(self, rng):
        noise = ndimage.gaussian_filter1d(rng.standard_normal((12, 128, 128)), 1, axis=0)[4:8]
        assert_plain(estimate(self.scene + 5 * noise / noise.std()), 5)

    def test_copies_of_one_frame(self, noisy_step):
        assert_plain(estimate(np.stack([noisy_step] * 3)), 20)

    def test_fixed_pattern_is_noise_too(self, rng):
        image = rng.normal(100, 3, (128, 128)) + rng.normal(0, 5, self.shape)
        assert_plain(estimate(image), np.hypot(3, 5))

    def test_fixed_column_offsets(self, rng):
        model = estimate(self.scene + rng.normal(0, 3, 128) + rng.normal(0, 5, self.shape))
        assert model.column_share == pytest.approx(9 / 34, abs=0.08)


@pytest.mark.parametrize("kind", ["counting, 5 photons", "gamma, 8 bits", "demosaicked red"])
@pytest.mark.parametrize("scale", [1 / 65535, 1e-25, 1e25])
def test_the_model_scales_with_the_data(kind, scale, rng):
    noisy, mean = (WHITE | CORRELATED)[kind](SPARSE, rng)
    model, scaled = estimate(noisy), estimate(noisy * scale)
    levels = np.quantile(mean, [0.1, 0.5, 0.9])
    assert scaled.variance(levels * scale) / scale**2 == pytest.approx(model.variance(levels), 2e-3)
    assert scaled.autocorrelation(3) == pytest.approx(model.autocorrelation(3), abs=1e-3)
    assert estimate(noisy) == model


def test_each_channel_has_its_own_model(rng):
    image = np.stack([rng.normal(step(), 5), rng.normal(step(), 40), step()])
    sigmas = [model.sigma for model in pw.estimate_noise(image, axes="CYX")]
    assert sigmas == pytest.approx([5, 40, 0], rel=0.05)


@pytest.mark.parametrize("seed", range(150))
def test_any_data_gives_a_usable_model(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 5), *rng.choice([1, 3, 8, 9, 20, 33, 64, 90], 2))
    scene = ndimage.gaussian_filter(rng.random(shape), rng.choice([0, 1, 4]))
    scene = scene * 10 ** rng.uniform(-2, 4) + rng.choice([0, 0.02, 100])
    image = rng.choice([scene, rng.poisson(scene), rng.normal(scene), rng.standard_cauchy(shape)])
    image = ndimage.gaussian_filter(image, rng.choice([0, 0, 1]))
    if rng.random() < 0.3:
        image = image.clip(*np.quantile(image, np.sort(rng.random(2))))
    image = np.pad(
        image * 10 ** rng.uniform(-20, 20), rng.choice([0, 0, 11]) * np.tri(3, 2, -1, int)
    )
    image[rng.random(image.shape) < rng.choice([0, 0, 0.001, 0.3])] = np.nan
    model = estimate(image)
    values = image[np.isfinite(image)]
    assert model.sigma <= 3 * np.ptp(np.r_[values, 0])
    assert np.isfinite(Stabiliser(model).inverse(Stabiliser(model).forward(values))).all()
