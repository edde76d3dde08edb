"""An HDMI mixture as users look at it: groups by cluster number, and patches as images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.core.box import Shape
from napari_patchwise.methods import HDMI
from napari_patchwise.methods.hdmi.mixture import Mixture
from napari_patchwise.pipeline.channel_fit import ChannelFit

_MIDDLE_GREY, _LAB_REACH = np.array([58, 0, 0]), np.array([32, 70, 70])
# Groups that differ by less than a quarter of the noise do not fill the range of colours.
_LEAST_SPREAD = 0.25


@dataclass(frozen=True, eq=False)
class MixtureView:
    """The groups of one channel. Clusters count from 1, as in the cluster map.

    Arrays over groups hold cluster c at index c − 1. A patch has shape (Z, Y, X, samples).
    """

    _fit: ChannelFit
    _mixture: Mixture
    _patch: Shape

    @classmethod
    def of(cls, fit: ChannelFit) -> "MixtureView":
        if not isinstance(fit.method, HDMI):
            raise TypeError(f"{fit.method.title} learns no mixture. Use HDMI.")
        if not fit.state:
            raise ValueError("This channel has no noise, so no mixture was learned for it.")
        return cls(fit, Mixture.of(fit.state), fit.method.grid.patch)

    @property
    def shares(self) -> Doubles:
        """Each group's share of the patches."""
        return self._mixture.shares

    @property
    def dimensions(self) -> NDArray[np.int64]:
        """Each group's intrinsic dimension."""
        return self._mixture.dimensions

    @property
    def log_likelihoods(self) -> Doubles:
        """The mean log-likelihood of a training patch at each EM iteration."""
        return self._fit.state["likelihoods"]

    @property
    def bic_curve(self) -> Doubles:
        """Rows of σ, in image units, and its BIC. Empty without `select_sigma`."""
        preprocessor = self._fit.preprocessor
        return self._fit.state["bic"] * (preprocessor.noise[preprocessor.noisy_samples[0]].sigma, 1)

    @cached_property
    def colours(self) -> Doubles:
        """Red, green and blue from 0 to 1 for each group, alike where the groups are alike.

        The groups are placed in CIELAB by classical scaling of the distances between their means
        and between the square roots of their covariances.
        """
        from skimage.color import lab2rgb  # slow to import

        mixture, features = self._mixture, []
        for index, mean in enumerate(mixture.means @ mixture.whitening):
            basis = mixture.bases[slice(*mixture.bounds[index : index + 2])]
            signal = np.maximum(mixture.eigenvalues[index, : len(basis)] - mixture.sigma**2, 0)
            features.append(np.append(mean, (basis.T * np.sqrt(signal)) @ basis))
        products = np.inner(features, features)
        squares = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
        # Against a patch's noise, and compressed: else one bright group would take all the range.
        distances = np.log1p(np.sqrt(squares.clip(0) / len(mean)) / mixture.sigma)
        centring = np.eye(len(features)) - 1 / len(features)
        values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
        places = np.pad(vectors * np.sqrt(values.clip(0)), ((0, 0), (2, 0)))[:, :-4:-1]
        places *= np.where(mixture.means.mean(axis=1) @ places < 0, -1, 1)  # bright is light
        places /= max(np.abs(places).max(), _LEAST_SPREAD)
        return lab2rgb(_MIDDLE_GREY + places * _LAB_REACH)

    def eigenvalues(self, cluster: int) -> Doubles:
        """The eigenvalues of a group's covariance over σ², largest first: noise alone gives 1."""
        return self._mixture.eigenvalues[self._index(cluster)] / self._mixture.sigma**2

    def mean_patch(self, cluster: int) -> Floats:
        """A group's mean, in image units."""
        return self._in_image_units(self._mixture.means[self._index(cluster), None])[0]

    def basis(self, cluster: int) -> Floats:
        """The patches that span a group's subspace, strongest first, in arbitrary units."""
        return self._as_patches(self._directions(self._index(cluster)))

    def draw(self, cluster: int, count: int = 8, seed: int = 0) -> Floats:
        """Noise-free patches drawn from a group's model, in image units."""
        mixture, index = self._mixture, self._index(cluster)
        directions = self._directions(index)
        variances = np.maximum(mixture.eigenvalues[index, : len(directions)] - mixture.sigma**2, 0)
        draws = np.random.default_rng(seed).normal(0, np.sqrt(variances), (count, len(variances)))
        return self._in_image_units(mixture.means[index] + draws @ directions)

    def _index(self, cluster: int) -> int:
        if not 1 <= cluster <= len(self.shares):
            raise ValueError(f"Clusters run from 1 to {len(self.shares)}; got {cluster}.")
        return cluster - 1

    def _directions(self, index: int) -> Doubles:
        start, stop = self._mixture.bounds[index : index + 2]
        return self._mixture.bases[start:stop] @ self._mixture.colouring

    def _as_patches(self, rows: Doubles) -> Floats:
        patches = np.zeros((len(rows), *self._patch, len(self._fit.channels)), np.float32)
        samples = self._fit.preprocessor.noisy_samples
        patches[..., samples] = np.moveaxis(rows.reshape(-1, len(samples), *self._patch), 1, -1)
        return self._with_copies(patches)

    def _in_image_units(self, rows: Doubles) -> Floats:
        preprocessor, patches = self._fit.preprocessor, self._as_patches(rows)
        for index, stabiliser, offset in zip(
            preprocessor.noisy_samples,
            preprocessor.stabilisers,
            self._fit.state["offsets"],
            strict=True,
        ):
            patches[..., index] = stabiliser.inverse(patches[..., index] + offset)
        return self._with_copies(patches)

    def _with_copies(self, patches: Floats) -> Floats:
        for copy, source in self._fit.preprocessor.copies:
            patches[..., copy] = patches[..., source]
        return patches
