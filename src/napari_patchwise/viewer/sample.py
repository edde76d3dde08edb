"""A generated stack and a generated movie with camera noise, and their truths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

Layers = list[tuple[NDArray[Any], dict[str, Any], str]]

SHAPE = (16, 256, 256)
VOXEL_MICRONS = (0.3, 0.1, 0.1)
GAIN, OFFSET, READ_NOISE = 2.0, 100.0, 3.0
MOVIE_SHAPE = (300, 128, 128)
_NEURONS, _DECAY_FRAMES = 36, 8
_BACKGROUND_PHOTONS = 3.0
_NUCLEUS_CENTRES = ((62, 70), (84, 190), (186, 112), (208, 222))


def cells(seed: int = 0) -> tuple[NDArray[np.uint16], NDArray[np.float32]]:
    """A (Z, Y, X) stack of nuclei, filaments and vesicles: as recorded, and without noise.

    Parameters
    ----------
    seed
        Seeds the specimen and its noise.

    Returns
    -------
    raw, truth
        Camera counts as uint16, and their expectation as float32.

    Examples
    --------
    >>> from napari_patchwise.viewer.sample import cells
    >>> raw, truth = cells()
    >>> raw.shape == truth.shape
    True
    """
    random = np.random.default_rng(seed)
    specimen = 26 * _nuclei(random) + 75 * _filaments(random) + 2200 * _vesicles(random)
    photons = gaussian_filter(specimen, (1.3, 1.2, 1.2)) + _BACKGROUND_PHOTONS
    return _recorded(photons, random)


def neurons(seed: int = 0) -> tuple[NDArray[np.uint16], NDArray[np.float32]]:
    """A (T, Y, X) calcium movie of firing neurons: as recorded, and without noise.

    Parameters
    ----------
    seed
        Seeds the cells, their spikes and the noise.

    Returns
    -------
    raw, truth
        Camera counts as uint16, and their expectation as float32.

    Examples
    --------
    >>> from napari_patchwise.viewer.sample import neurons
    >>> neurons()[0].shape
    (300, 128, 128)
    """
    random, (frames, *field) = np.random.default_rng(seed), MOVIE_SHAPE
    centres = random.uniform(6, np.subtract(field, 6), (_NEURONS, 2))[..., None, None]
    radii = np.hypot(*(np.indices(field) - centres).swapaxes(0, 1))
    radii /= random.uniform(3.5, 5.5, (_NEURONS, 1, 1))
    bodies = np.exp(-(radii**6)) * (1 - 0.6 * np.exp(-((2 * radii) ** 4)))  # nuclei are dark
    spikes = random.exponential(1.5, (frames, _NEURONS)) * (
        random.random((frames, _NEURONS)) < 0.012
    )
    delays = np.subtract.outer(np.arange(frames), np.arange(frames))
    calcium = 1 + np.tril(np.exp(-np.abs(delays) / _DECAY_FRAMES)) @ spikes
    neuropil = np.exp(2 * gaussian_filter(random.standard_normal(field), 1.5))
    return _recorded(neuropil + 3 * np.tensordot(calcium, bodies, 1), random)


def _recorded(
    photons: NDArray[np.float64], random: np.random.Generator
) -> tuple[NDArray[np.uint16], NDArray[np.float32]]:
    counts = OFFSET + GAIN * random.poisson(photons) + random.normal(0, READ_NOISE, photons.shape)
    return counts.round().astype(np.uint16), (OFFSET + GAIN * photons).astype(np.float32)


def movie_layers() -> Layers:
    """The movie for napari's File > Open Sample menu, above its hidden truth."""
    return _layers("neurons", *neurons(), "TYX", (0.1, 1, 1), ("s", "µm", "µm"))


def sample_layers() -> Layers:
    """The stack for napari's File > Open Sample menu, above its hidden truth."""
    return _layers("cells", *cells(), "ZYX", VOXEL_MICRONS, ("µm",) * 3)


def _layers(
    name: str, noisy: NDArray[Any], truth: NDArray[Any], axes: str, scale: Any, units: Any
) -> Layers:
    shared = {
        "axis_labels": tuple(axes),
        "scale": scale,
        "units": units,
        "contrast_limits": (OFFSET - READ_NOISE, float(np.percentile(noisy, 99.9))),
    }
    return [
        (truth, {"name": f"{name} truth", "visible": False, **shared}, "image"),
        (noisy, {"name": name, **shared}, "image"),
    ]


def _nuclei(random: np.random.Generator) -> NDArray[np.float64]:
    z, y, x = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
    inside = np.zeros(SHAPE, bool)
    for row, column in _NUCLEUS_CENTRES:
        height, width = random.uniform(24, 38, 2)
        inside |= ((z - 7.5) / 8) ** 2 + ((y - row) / height) ** 2 + ((x - column) / width) ** 2 < 1
    chromatin = gaussian_filter(random.standard_normal(SHAPE), (1.5, 3, 3))
    return inside * np.exp(0.3 * chromatin / chromatin.std())


def _filaments(random: np.random.Generator, count: int = 44) -> NDArray[np.float64]:
    """Gently bending lines that leave the nuclei, drawn in half-pixel steps."""
    steps = 300
    heading = random.uniform(0, 2 * np.pi, (count, 1))
    heading = heading + random.normal(0, 0.02, (count, steps)).cumsum(axis=1)
    direction = np.stack([np.sin(heading), np.cos(heading)])
    start = random.choice(_NUCLEUS_CENTRES, count).T[..., None] + 34 * direction[..., :1]
    y, x = start + 0.5 * direction.cumsum(axis=2)
    z = random.uniform(3, 13, (count, 1)) + random.normal(0, 0.04, (count, steps)).cumsum(axis=1)
    points = np.stack([z, y, x], axis=-1).reshape(-1, 3)
    return np.histogramdd(points, SHAPE, [(0, length) for length in SHAPE])[0]


def _vesicles(random: np.random.Generator, count: int = 110) -> NDArray[np.float64]:
    spots = np.zeros(SHAPE)
    spots[tuple(random.integers(0, SHAPE, (count, 3)).T)] = random.uniform(0.3, 1, count)
    return spots
