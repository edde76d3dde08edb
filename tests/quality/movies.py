"""Generated movies, in photons, and a camera for them."""

import numpy as np
from quality.scenes import specimen
from scipy.ndimage import fourier_shift
from scipy.signal import lfilter

SIDE = 64


def recorded(photons, seed=0):
    """The raw counts and their expectation."""
    rng, photons = np.random.default_rng(seed), np.maximum(photons, 0)
    raw = 2 * rng.poisson(photons) + rng.normal(100, 2, photons.shape)
    return raw.round().astype(np.uint16), 2 * photons + 100


def still(frames, side=SIDE, seed=0):
    return np.repeat(15 * specimen((side, side), seed)[None], frames, 0)


def moved(frames, shifts):
    spectra = map(fourier_shift, np.fft.fft2(frames), shifts)
    return np.fft.ifft2(list(spectra)).real


def spots(places, side=SIDE, width=1.3):
    """A frame with spots of height 1."""
    rows, columns = (
        np.exp(-((np.arange(side)[:, None] - at) ** 2) / 2 / width**2) for at in places.T
    )
    return rows @ columns.T


def discs(count, radius, side=SIDE):
    """Masks on a square grid."""
    centres = (np.argwhere(np.ones((count, count))) + 0.5) * side / count
    return np.hypot(*(np.indices((side, side)) - centres[..., None, None]).swapaxes(0, 1)) < radius


def calcium(frames, cells, seed=0):
    """Each cell's spikes, and its brightness from 1, as (frames, cells)."""
    spikes = np.random.default_rng(seed).random((frames, cells)) < 0.015
    return spikes, 1 + lfilter([1.2], [1, -0.88], spikes, axis=0)


def traces(movie, masks):
    return np.transpose([movie[:, mask].mean(axis=1) for mask in masks])


def gain_db(estimate, other, truth, axis=None):
    errors = (np.mean((own - truth) ** 2, axis=axis) for own in (other, estimate))
    return 10 * np.log10(np.divide(*errors))
