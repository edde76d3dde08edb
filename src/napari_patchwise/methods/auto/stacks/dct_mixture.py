"""The pilot of a change: Wiener shrinkage under a Gaussian mixture, learned from the change itself.

It is HDMI's model with the DCT as every group's basis, so that a group is just a power spectrum.
Each band of a Haar transform along time has its own mixture.
"""

import math

import numpy as np
from scipy.special import softmax

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.courses import GROUPS, shrink_patches
from napari_patchwise.kernels.haar import haar_weights
from napari_patchwise.methods.auto.stacks.change import Change, Patches

# More groups, samples or iterations gained under 0.05 dB on simulated movies.
_ITERATIONS, _SAMPLES = 3, 2**14
# EM starts from groups of rising energy, each this much rarer than the one before.
_RARER = 0.45
# Power counts as signal from 3 standard errors, and a frequency differs from its ring's from 2.
_SIGNAL_ERRORS, _ANISOTROPY_ERRORS = 3, 2
# A real detector's noise power differs from its model's by up to this much at some frequencies.
_MODEL_ERROR = 0.25


def shrink(change: Change, patches: Patches, levels: int, team: Team) -> tuple[Floats, Floats]:
    """The estimate, and its risk in each (Z, Y, X) patch and frame.

    That is its posterior variance over the noise's. With no `levels`, frames stay apart.
    """
    frame, frames = change.values.shape[:3], change.values.shape[3]
    sigmas = patches.dct_sigmas(change.lags)
    transforms = np.array([patches.dct / sigmas[:, None], patches.dct.T * sigmas])
    windows = haar_weights(frames, levels)
    inputs = change.values.reshape(-1, frames), change.noise.reshape(-1, 2)
    out = np.zeros(change.values.shape, np.float32)
    risks = np.empty((*patches.counts, frames), np.float32)

    def run(grid: Patches, row: tuple[int, int], mixture: Floats, energies: Floats) -> None:
        targets = out.reshape(-1, frames), risks[row], energies
        shrink_patches(*inputs, *grid.row(*row), transforms, windows, mixture, *targets)

    apart = Patches.of(frame, patches.shape, 1)
    count = int(np.clip(_SAMPLES // math.prod(apart.counts), 1, frames))

    def sample(row: tuple[int, int]) -> Floats:
        energies = np.empty((levels + 1, apart.counts[2], count, apart.size), np.float32)
        run(apart, row, np.empty((0, 0, 0), np.float32), energies)
        return energies

    rows = list(np.ndindex(apart.counts[:2]))
    energies = np.concatenate(list(team.part(0.1).map(sample, rows)), axis=1)

    def learn(band: int) -> Floats:
        # Samples whose windows overlap repeat each other.
        repeats = max(2 ** min(band, levels) * count / frames, 1)
        return _fit_mixture(energies[band].reshape(-1, apart.size), apart, repeats)

    mixture = np.array(list(team.part(0.05).map(learn, range(levels + 1))), np.float32, order="C")
    nothing = np.empty((0, 0, 0, 0), np.float32)
    patches.each_row(lambda row: run(patches, row, mixture, nothing), team.part(0.85))
    return out, risks


def _fit_mixture(energies: Floats, patches: Patches, repeats: float) -> Floats:
    """EM on (n, size) squared coefficients of unit noise. Returns what `shrink_patches` takes."""
    depth, rows, columns = patches.frequencies.T
    radius = np.hypot(rows, columns)
    rings = np.round(1.5 * radius) + depth * patches.size
    ring_sizes = (same_ring := rings[:, None] == rings).sum(axis=1)
    ring_mean = same_ring / ring_sizes

    power = np.maximum(energies.mean(axis=0) @ ring_mean - 1, 0) + 0.02 / (1 + radius + depth) ** 2
    strengths = energies @ (power / (power + np.sort(power)[-3:][0])).astype(np.float32)
    rarity = 1 - np.argsort(np.argsort(strengths)) / len(strengths)
    groups = np.minimum(np.log(rarity) // np.log(_RARER), GROUPS - 1)
    responsibilities = (groups == np.arange(GROUPS)[:, None]).astype(np.float32)
    for iteration in range(_ITERATIONS):
        counts = responsibilities.sum(axis=1, keepdims=True) + 1e-3
        means = responsibilities @ energies / counts
        of_ring = means @ ring_mean
        squared_error = 2 * np.maximum(of_ring, 1) ** 2 * repeats / counts
        power = _beyond(np.maximum(of_ring - 1, 0), _SIGNAL_ERRORS**2 * squared_error / ring_sizes)
        power = np.maximum(
            power + _beyond(means - of_ring, _ANISOTROPY_ERRORS**2 * squared_error), 0
        )
        power = _beyond(power, _MODEL_ERROR**2)
        gains = (power / (power + 1)).astype(np.float32)
        offsets = np.log(counts) - np.log1p(power).sum(axis=1, keepdims=True) / 2
        if iteration + 1 < _ITERATIONS:
            scores = gains @ energies.T / 2 + offsets.astype(np.float32)
            responsibilities = softmax(scores, axis=0) + np.float32(1e-20)  # no denormal numbers
    return np.hstack([gains, offsets / np.log(2)]).T


def _beyond(values: Floats, threshold_squared: Floats | float) -> Floats:
    """The non-negative garrote: zero below the threshold, and nearly unchanged far above it."""
    return values * np.maximum(1 - threshold_squared / (values**2 + 1e-12), 0)
