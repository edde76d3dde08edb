"""The HDMI model: Gaussian groups of patches, each in a subspace of its own, plus noise."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles, Floats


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
        return self.whitening if self.is_white else np.linalg.inv(self.whitening)

    @cached_property
    def is_white(self) -> bool:
        return np.array_equal(self.whitening, np.eye(len(self.whitening)))

    def subspace(self, group: int) -> tuple[Floats, Doubles]:
        """A group's basis, and its variance along each vector over σ²."""
        basis = self.bases[self.bounds[group] : self.bounds[group + 1]]
        return basis, np.maximum(self.eigenvalues[group, : len(basis)] / self.sigma**2, 1)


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
