"""The second estimate of a change: in each patch, a few footprints times their traces.

A patch's frames lie in a small subspace, as HDMI's patches do. PCA of the pilot finds it. Each
trace is then smoothed as a decay with sudden steps, which keeps rises and spikes in their frames.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_patchwise.core.arrays import Doubles, Floats, Ints
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.courses import LEAST_VARIANCE, add_patches
from napari_patchwise.kernels.kalman import smooth_traces
from napari_patchwise.methods.auto.stacks.change import Change, Patches

# These were chosen on simulated neurons, spots and moving scenes. Energies are in σ².
_RANK = 8
_HALF_TRUSTED_ENERGY, _LEAST_TRUST = 18, 0.02
# What a pilot's footprint missed is put back where its power, over nearby frequencies, passes this.
_MISSED_POWER, _NEARBY_FREQUENCIES = 1.3, 2
# The part of a pilot outside the subspace is mostly noise, unless it has this energy in a frame.
_REST_KEPT, _REST_ENERGY = 0.25, 4
_BATCH_VALUES = 2**18


def project(change: Change, pilot: Floats, patches: Patches, team: Team) -> Floats:
    frames, out = pilot.shape[3], np.zeros(pilot.shape, np.float32)
    model, step = _Subspaces(change, patches), max(_BATCH_VALUES // (patches.size * frames), 1)

    def work(row: tuple[int, int]) -> None:
        pixels, weights = patches.row(*row)
        for part in (slice(first, first + step) for first in range(0, len(pixels), step)):
            estimates = model.estimate(pilot.reshape(-1, frames)[pixels[part]], pixels[part])
            add_patches(estimates, pixels[part], weights[part], out.reshape(-1, frames))

    patches.each_row(work, team)
    return out


@dataclass(frozen=True)
class _Subspaces:
    """Arrays are batches of matrices: (pixels, frames), (rank, pixels) or (rank, frames)."""

    change: Change
    patches: Patches

    def estimate(self, pilot: Floats, pixels: Ints) -> Floats:
        """From `pilot`, which it overwrites."""
        noisy = self.change.values.reshape(-1, pilot.shape[2])[pixels]
        noise = self.change.noise.reshape(-1, 2)[pixels]
        floors, slopes = noise[..., :1], noise[..., 1:].mT
        level = floors.mean(axis=1, keepdims=True) + slopes @ pilot / self.patches.size
        level = np.maximum(level, LEAST_VARIANCE)
        footprints = self._footprints(pilot, noisy, level)

        guesses, traces, squares = footprints @ pilot, footprints @ noisy, footprints**2
        variances = np.maximum(squares @ floors + (squares * slopes) @ pilot, LEAST_VARIANCE)
        variances *= np.maximum(np.vecdot(footprints @ self._covariance, footprints), 1e-3)[
            ..., None
        ]
        powers = guesses**2
        odds = ((powers / variances).sum(axis=2) / _HALF_TRUSTED_ENERGY) ** 2
        is_real = odds > _LEAST_TRUST
        trust = (is_real * odds / (1 + odds))[..., None]
        real = traces[is_real]
        smooth_traces(real, variances[is_real], guesses[is_real])
        traces[is_real] = real

        rest = np.einsum("npt,npt->nt", pilot, pilot)[:, None] - trust.mT @ powers
        rest = np.maximum(rest, 0) / level
        kept = (rest + _REST_KEPT * _REST_ENERGY) / (rest + _REST_ENERGY)
        pilot *= kept
        pilot += footprints.mT @ (trust * (traces - kept * guesses))
        return pilot

    def _footprints(self, pilot: Floats, noisy: Floats, level: Floats) -> Floats:
        """Subspace iteration on the pilot. The noisy frames then sharpen what it had blurred."""
        dct, slowest = self.patches.dct, self._slowest[: pilot.shape[2]]
        traces = _orthonormal(_orthonormal(_orthonormal(slowest @ pilot) @ pilot.mT) @ pilot).mT
        blurred = pilot @ traces
        missed = dct @ (noisy @ traces - blurred)
        variances = self._dct_variances * (level @ traces**2) + 1e-9
        power = np.maximum(self._nearby @ (missed**2 / variances) - _MISSED_POWER, 0)
        return _orthonormal((blurred + dct.T @ (missed * power / (power + 1))).mT)

    @cached_property
    def _slowest(self) -> Floats:
        order = np.argsort((self.patches.frequencies**2).sum(axis=1), kind="stable")
        return self.patches.dct[order[:_RANK]]

    @cached_property
    def _nearby(self) -> Floats:
        distances = ((self.patches.frequencies[:, None] - self.patches.frequencies) ** 2).sum(
            axis=2
        )
        weights = np.exp(-np.minimum(distances / (2 * _NEARBY_FREQUENCIES**2), 30))
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    @cached_property
    def _covariance(self) -> Floats:
        return self.patches.covariance(self.change.lags)

    @cached_property
    def _dct_variances(self) -> Floats:
        return self.patches.dct_sigmas(self.change.lags)[:, None] ** 2


def _orthonormal(rows: Floats) -> Floats:
    """For each matrix, the principal directions of its rows. Those that it lacks are zero."""
    exact: Doubles = rows.astype(np.float64)
    energies, turns = np.linalg.eigh(exact @ exact.mT)
    is_real = energies > 1e-12 * energies[..., -1:] + 1e-12
    scales = is_real / np.sqrt(np.where(is_real, energies, 1))
    return (scales[..., None] * turns.mT @ exact).astype(np.float32)
