"""A synthetic specimen, and the ways in which microscopes make it noisy.

Each kind takes a scene of about 0 to 1 and a generator, and returns the noisy image and its mean.
None uses the package, so that the estimator is not tested against its own assumptions.
"""

from functools import partial

import numpy as np
from scipy import ndimage, signal


def specimen(side=256, seed=0, *, crowded=False):
    """Textured cells with fibres and spots. If `crowded`, there is no background at all."""
    rng = np.random.default_rng(seed)

    def field(width):
        return blurred_noise(rng, (side, side), width)

    cells = ndimage.gaussian_filter(1.0 * (crowded | (field(side / 20) > 0.3)), 2)
    fibres = ndimage.gaussian_filter(np.exp(-((8 * field(7)) ** 2)), 1) * (1 + np.tanh(field(12)))
    spots = ndimage.gaussian_filter(15.0 * (rng.random((side, side)) < 4e-4), 1.3)
    scene = 0.08 + cells * (0.35 * np.exp(0.3 * field(2.5)) + 0.8 * fibres) + spots
    return scene / np.quantile(scene, 0.99)


def step(side=64):
    return np.tile(np.where(np.arange(side) < side // 2, 500.0, 800.0), (side, 1))


def blurred_noise(rng, shape, width):
    """Unit variance, blurred within each plane."""
    noise = ndimage.gaussian_filter(rng.standard_normal(shape), width, axes=(-2, -1))
    return noise / noise.std()


def gaussian(scene, rng, width=0.0):
    return np.round(200 * scene + 20 * blurred_noise(rng, scene.shape, width)), 200 * scene


def counting(scene, rng, photons):
    return 1.0 * rng.poisson(photons * scene), photons * scene


def camera(scene, rng, photons=30, then=lambda image: image):
    """Gain 2, offset 100 and read noise 3, `then` linear processing."""
    counts = 2 * rng.poisson(photons * scene) + 100 + 3 * rng.standard_normal(scene.shape)
    return then(counts), then(2 * photons * scene + 100)


def multiplier(scene, rng, photons=5):
    """A photomultiplier or EMCCD: each photon's pulse has an exponential height."""
    pulses = 8 * rng.gamma(rng.poisson(photons * scene) + 1e-12)
    return np.round(pulses + 10 + rng.standard_normal(scene.shape)), 8 * photons * scene + 10


def offsets(scene, rng, axis, size):
    noisy, mean = camera(scene, rng, 10)
    return noisy + size * np.expand_dims(rng.standard_normal(scene.shape[axis]), 1 - axis), mean


def hot_pixels(scene, rng):
    noisy, mean = camera(scene, rng)
    hot = rng.random(scene.shape) < 0.003
    noisy[hot] = mean[hot] = rng.uniform(300, 4000, hot.sum())
    return noisy, mean


def exported(scene, rng, photons, read_noise, export):
    """A nonlinear export, whose mean at each level is found by many more draws."""

    def draw(levels):
        return export(rng.poisson(photons * levels) + rng.normal(0, read_noise, levels.shape))

    levels = np.linspace(0, scene.max(), 200)
    return draw(scene), np.interp(scene, levels, draw(np.tile(levels, (3000, 1))).mean(axis=0))


def _demosaic(image, green):
    sites = np.zeros(image.shape)
    sites[::2, ::2], sites[1::2, 1::2] = 1, green
    kernel = [[0, 1, 0], [1, 4, 1], [0, 1, 0]] if green else [[1, 2, 1], [2, 4, 2], [1, 2, 1]]
    return ndimage.convolve(image * sites, np.divide(kernel, 4), mode="mirror")


def _upsample(image, order):
    corner = image[: image.shape[0] // 2, : image.shape[1] // 2]
    return ndimage.zoom(corner, 2, order=order, grid_mode=True, mode="reflect")


def _scan(image, memory):
    return signal.lfilter([1 - memory], [1, -memory], image - 100, axis=1) + 100


def _processed(process, **settings):
    return partial(camera, then=partial(process, **settings))


WHITE = {
    "Gaussian": gaussian,
    **{f"counting, {n} photons": partial(counting, photons=n) for n in (0.5, 5, 500)},
    **{f"camera, {n} photons": partial(camera, photons=n) for n in (2, 30, 500)},
    "photomultiplier": multiplier,
    "hot pixels": hot_pixels,
    "clipped at zero": partial(
        exported, photons=20, read_noise=4, export=lambda v: np.maximum(v - 3, 0)
    ),
    "stretched to 8 bits": partial(
        exported, photons=30, read_noise=1, export=lambda v: np.clip(8 * v - 16, 0, 255).round()
    ),
    "gamma, 8 bits": partial(
        exported,
        photons=50,
        read_noise=1,
        export=lambda v: np.round(255 * np.clip(v / 70, 0, 1) ** 0.45),
    ),
}
CORRELATED = {
    "row offsets": partial(offsets, axis=0, size=3),
    "column offsets": partial(offsets, axis=1, size=1.5),
    **{f"scan line, memory {m}": _processed(_scan, memory=m) for m in (0.2, 0.6)},
    **{f"Gaussian, blurred by {w}": partial(gaussian, width=w) for w in (0.5, 0.7, 1, 1.5)},
    "camera, blurred by 0.8": _processed(ndimage.gaussian_filter, sigma=0.8),
    "3×3 mean": _processed(ndimage.uniform_filter, size=3),
    "demosaicked green": _processed(_demosaic, green=True),
    "demosaicked red": _processed(_demosaic, green=False),
    **{
        f"upsampled, {name}": _processed(_upsample, order=order)
        for name, order in (("nearest", 0), ("linear", 1), ("cubic", 3))
    },
}
KINDS = WHITE | CORRELATED


def variance_ratios(model, noisy, mean):
    """The model's variance over the true one, in the dark, middle and bright pixels."""
    limits = np.quantile(mean, [[0, 0.3], [0.4, 0.7], [0.8, 0.95]])
    bands = ((mean >= low) & (mean <= high) for low, high in limits)
    return np.array([model.variance(mean[b]).mean() / (noisy - mean)[b].var() for b in bands])


def power_ratios(model, noisy, mean):
    """The model's power over the true one at low, middle and high frequencies."""
    variance = model.variance(mean)
    scale = np.sqrt(variance + 0.4 * model.gain**2)
    true = np.abs(np.fft.fft2((noisy - mean) / scale)) ** 2 / np.sum(variance / scale**2)
    radius = (min(mean.shape) - 1) // 2
    lags = np.zeros(mean.shape)
    lags[: 2 * radius + 1, : 2 * radius + 1] = model.autocorrelation(radius)
    modelled = np.abs(np.fft.fft2(lags))
    frequency = np.hypot.outer(*map(np.fft.fftfreq, mean.shape))
    limits = ((0.02, 0.1), (0.1, 0.2), (0.2, 0.35))
    bands = ((frequency > low) & (frequency <= high) for low, high in limits)
    return np.array([modelled[band].mean() / true[band].mean() for band in bands])
