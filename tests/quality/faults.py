"""Data as people really have it. Each function returns the image, its truth and its axes."""

import numpy as np
from quality.scenes import specimen
from scipy import ndimage

SIDE = 192
SCENE = ndimage.gaussian_filter(specimen((SIDE, SIDE), 3), 0.7)
Y, X = np.indices(SCENE.shape) / (SIDE / 2) - 1


def counts(photons, rng):
    return 2 * rng.poisson(photons) + rng.normal(0, 2.5, photons.shape)


def frames(count, photons=20):
    return np.repeat(photons * SCENE[None], count, 0)


def divided(light, photons, rng):
    return counts(photons * light, rng) / light, 2 * photons, "TYX"[-photons.ndim :]


def two_detectors(rng):
    photons = np.stack([frames(5, 3), frames(5, 30).mT], axis=1).reshape(10, SIDE, SIDE)
    gain, offset = np.tile([[40, -50], [3, 200]], (5, 1)).T[..., None, None]
    return gain * counts(photons, rng) + offset, 2 * gain * photons + offset, "QYX"


def bleach_corrected(rng):
    return divided(np.geomspace(1, 0.15, 10)[:, None, None], frames(10), rng)


def quiet_frames(rng):
    truth = np.array([np.roll(200 * SCENE, 23 * n, (0, 1)) for n in range(10)])
    return rng.normal(truth, np.where(np.arange(10) < 2, 2, 20)[:, None, None]), truth, "QYX"


def flat_fielded(rng):
    return divided(0.2 ** ((Y**2 + X**2) / 2), 20 * SCENE, rng)


def stitched(rng):
    return divided(np.where(X * Y > 0, 1, 0.3), 20 * SCENE, rng)


def background_subtracted(rng):
    glow = 20 * (Y + 1) ** 2
    return counts(8 * SCENE + glow, rng) - 2 * glow, 16 * SCENE, "YX"


def resampled_in_z(rng):
    photons = 10 * ndimage.gaussian_filter(specimen((10, 96, 96)), (0.5, 1, 1))
    return *(
        ndimage.zoom(own, (3, 1, 1), order=1) for own in (counts(photons, rng), 2 * photons)
    ), "ZYX"


def enlarged(rng):
    photons = 20 * SCENE[:110, :110]
    return *(ndimage.zoom(own, 3, order=1) for own in (counts(photons, rng), 2 * photons)), "YX"


def interference(rng, count=4):
    wave = 7 * np.sin(90 * X - 47 * Y + rng.uniform(0, 7, (count, 1, 1)))
    return counts(frames(count), rng) + wave, 2 * frames(count), "TYX"


def interference_in_one_frame(rng):
    return interference(rng, 1)


FAULTS = (
    two_detectors,
    bleach_corrected,
    quiet_frames,
    flat_fielded,
    stitched,
    background_subtracted,
    resampled_in_z,
    enlarged,
    interference,
    interference_in_one_frame,
)


def scmos(photons, rng):
    """Frames, their truth, the same from an even camera, and the maps."""
    shape = photons.shape[-2:]
    offset, gain = rng.normal(100, 0.6, shape), rng.normal(2, 0.05, shape)
    variance = 4 * np.exp(rng.exponential(1.6, shape) * (rng.random(shape) < 0.15)).clip(max=400)
    uneven, even = (
        g * rng.poisson(photons) + rng.normal(o, np.sqrt(v), photons.shape)
        for o, v, g in ((offset, variance, gain), (100, 4, 2))
    )
    return uneven, 2 * photons + 100, even, (offset, variance, gain)


def rmse(image, truth):
    return np.sqrt(np.mean((image - truth) ** 2, axis=(-2, -1)))


def best_blur(raw, truth):
    """The least error of each plane."""
    widths = (0, 0.6, 0.8, 1, 1.3, 1.6, 2, 2.5, 3, 4, 5)
    blurs = (ndimage.gaussian_filter(raw, width, axes=(-2, -1)) for width in widths)
    return np.min([rmse(own, truth) for own in blurs], axis=0)
