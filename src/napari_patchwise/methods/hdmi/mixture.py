"""The HDMI model: Gaussian groups of patches, each in a subspace of its own, plus noise."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.kernels.mixture import LANES, remove_signal, weigh_groups

BATCH = 6 * LANES
"""Patches in each matrix product, whose result then stays in the cache."""


def row_length(values: int) -> int:
    """Columns in a matrix of patches of `values` values, with the spare ones."""
    return -(-(values + 8) // LANES) * LANES


class Scored(NamedTuple):
    """The E-step's results for a batch of patches."""

    responsibilities: Floats
    """Shape (groups, patches)."""
    best: NDArray[np.int32]
    distances: Floats
    """Squared Mahalanobis distance from the likeliest group."""
    likelihoods: Floats
    scores: Floats
    whitened: Floats


@dataclass(frozen=True, eq=False)
class Mixture:
    """K groups of patches of p values. Whitened noise has variance `sigma`² in every direction."""

    shares: Doubles
    """The mixing weights π, shape (K,). Stored fits hold them under this name."""
    means: Doubles
    """μ before whitening, shape (K, p)."""
    eigenvalues: Doubles
    """Of each group's whitened covariance, largest first, shape (K, p)."""
    dimensions: NDArray[np.int64]
    """d, shape (K,)."""
    bases: Floats
    """The d leading eigenvectors of each group in turn, shape (Σd, p)."""
    whitening: Doubles
    """The symmetric matrix that makes the noise of a patch white, shape (p, p)."""
    sigma: float

    @classmethod
    def of(cls, state: dict[str, NDArray[Any]]) -> "Mixture":
        arrays: dict[str, Any] = {field.name: state[field.name] for field in fields(cls)}
        arrays["sigma"] = float(state["sigma"])
        return cls(**arrays)

    def state(self) -> dict[str, NDArray[Any]]:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    def check(self, values: int) -> None:
        """Raise unless the arrays make a mixture of patches of this many values."""
        groups, dimensions = len(self.shares), self.dimensions
        if not (
            0 < groups < 256
            and self.means.shape == self.eigenvalues.shape == (groups, values)
            and self.shares.shape == dimensions.shape == (groups,)
            and dimensions.dtype.kind == "i"
            and dimensions.min() >= 0
            and self.bases.shape == (dimensions.sum(), values)
            and self.whitening.shape == (values, values)
        ):
            raise ValueError("the arrays of its mixture do not fit together")

    @property
    def parameters(self) -> float:
        return _parameters(self.dimensions, len(self.whitening))

    @cached_property
    def bounds(self) -> NDArray[np.int64]:
        """Where each group's rows of `bases` start, and the last ones end."""
        return np.cumsum(np.r_[0, self.dimensions])

    @cached_property
    def errors(self) -> Floats:
        """The expected squared error of a denoised patch in each group, over σ²."""
        kept = 1 - 1 / np.maximum(self.eigenvalues / self.sigma**2, 1)
        in_subspace = np.arange(kept.shape[1]) < self.dimensions[:, None]
        return np.sum(kept, axis=1, where=in_subspace).astype(np.float32)

    @cached_property
    def colouring(self) -> NDArray[np.floating]:
        return np.linalg.inv(self.whitening) if self._coloured else self.whitening

    def score(self, shapes: Floats, levels: Floats) -> Scored:
        """The E-step, for `BATCH` patches split into shape and level."""
        filters, constants = self._scoring
        groups, values = self.means.shape
        white = self._transformed(shapes, self._to_white)
        scores = filters[:, :values] @ white[:, :values].T
        responsibilities, best = np.empty((groups, BATCH), np.float32), np.empty(BATCH, np.int32)
        distances, likelihoods = np.empty((2, BATCH), np.float32)
        weigh_groups(
            scores,
            white,
            levels,
            self.bounds,
            constants,
            responsibilities,
            best,
            distances,
            likelihoods,
        )
        return Scored(responsibilities, best, distances, likelihoods, scores, white)

    def expected_noise(self, scored: Scored, levels: Floats) -> Floats:
        """y − E[X | Y = y] for each patch of a batch."""
        filters, constants = self._scoring
        noise = scored.whitened
        remove_signal(
            scored.scores, levels, self.bounds, constants, filters, scored.responsibilities, noise
        )
        return self._transformed(noise, self._from_white)

    @staticmethod
    def _transformed(rows: Floats, transform: Floats) -> Floats:
        return rows * transform if transform.ndim == 0 else rows[:, : len(transform)] @ transform

    @cached_property
    def _to_white(self) -> Floats:
        return self._as_transform(self.whitening / self.sigma)

    @cached_property
    def _from_white(self) -> Floats:
        return self._as_transform(self.colouring * self.sigma)

    @cached_property
    def _coloured(self) -> bool:
        return not np.array_equal(self.whitening, np.eye(len(self.whitening)))

    def _as_transform(self, matrix: NDArray[np.floating]) -> Floats:
        """A matrix that keeps the spare columns, or just a number for white noise."""
        if not self._coloured:
            return np.array(matrix[0, 0], np.float32)
        spare = row_length(len(matrix)) - len(matrix)
        return np.pad(matrix, ((0, 0), (0, spare))).astype(np.float32)

    @cached_property
    def _scoring(self) -> tuple[Floats, Floats]:
        """The rows of the E-step's matrix product, and each group's constants."""
        groups, values = self.means.shape
        to_white = self.whitening / self.sigma
        levels = self.means.mean(axis=1).astype(np.float32)
        shapes, flat = (self.means - levels[:, None]) @ to_white, to_white.sum(axis=0)
        filters = np.zeros((self.bounds[-1] + 2 * groups, row_length(values)), np.float32)
        constants = np.empty((groups, 5), np.float32)
        for group, (start, stop) in enumerate(zip(self.bounds, self.bounds[1:], strict=False)):
            variances = np.maximum(self.eigenvalues[group, : stop - start] / self.sigma**2, 1)
            scaled = self.bases[start:stop] * np.sqrt(1 - 1 / variances)[:, None]
            vectors = np.array([shapes[group], flat])
            solved = vectors - vectors @ scaled.T @ scaled  # Σ⁻¹ = I − scaledᵀ scaled
            filters[start:stop, :values] = scaled
            filters[self.bounds[-1] + group :: groups, :values] = solved
            products = solved @ vectors.T
            volume = np.log(variances).sum() + values * math.log(2 * math.pi * self.sigma**2)
            peak = math.log(self.shares[group]) - volume / 2
            # Rounding in the basis must not let a distant level look likelier than a near one.
            on_flat = max(products[1, 1], 1e-6 * flat @ flat)
            constants[group] = levels[group], products[0, 0], products[0, 1], on_flat, peak
        return filters, constants


def intrinsic_dimensions(eigenvalues: Doubles, sigma: float) -> NDArray[np.int64]:
    """For each group, the d whose remaining eigenvalues average nearest to σ²."""
    return np.argmin(np.abs(_tail_means(eigenvalues) - sigma**2), axis=1)


def bic(shares: Doubles, eigenvalues: Doubles, sigma: float, patches: int) -> float:
    """The BIC of the model with this σ, with the groups' responsibilities held as they are.

    The log-likelihood then follows from the eigenvalues, up to a term that is the same for all σ.
    """
    values = eigenvalues.shape[1]
    dimensions = intrinsic_dimensions(eigenvalues, sigma)
    in_subspace = np.arange(values) < dimensions[:, None]
    variances = np.maximum(eigenvalues * in_subspace, sigma**2)
    costs = (np.log(2 * np.pi * variances) + eigenvalues / variances).sum(axis=1) / 2
    likelihood = patches * shares @ (np.log(shares) - costs)
    return float(likelihood - _parameters(dimensions, values) / 2 * math.log(patches))


def _parameters(dimensions: NDArray[np.int64], values: int) -> float:
    """Shares, means, bases and their variances, and σ."""
    return float((values + 1 + dimensions * (values - (dimensions - 1) / 2)).sum())


def _tail_means(eigenvalues: Doubles) -> Doubles:
    rising = eigenvalues[:, ::-1]
    return (np.cumsum(rising, axis=1) / np.arange(1, rising.shape[1] + 1))[:, ::-1]
