"""The variance-stabilising transform (VST), and its unbiased inverse."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlogy

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.kernels.vst import restore, stabilise
from napari_patchwise.noise.model import NoiseModel

# Anscombe's 3/8 of a photon, added to the variance.
_ADDED_PHOTONS = 0.375
# Below this many photons, and below the offset, the transform is a straight line. A root would
# magnify read noise there, and its bias would depend on details that an image does not reveal.
_STRAIGHT_PHOTONS = 1.0
_NODES = 192
_STEPS = np.arange(_NODES) / _NODES
_NORMAL, _NORMAL_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


class Stabiliser:
    """The generalised Anscombe transform, extended to any variance curve and to low counts.

    The inverse maps the mean of the transformed noise back to the intensity that gives it, as
    Mäkitalo and Foi propose. That mean is integrated numerically from the model.
    """

    def __init__(self, model: NoiseModel) -> None:
        self.model = model
        self._is_linear = not (model.gain or model.curve)
        self._sigma = np.float32(model.read_noise or 1)

    def forward(self, values: ArrayLike) -> Floats:
        """Image values to values whose noise has unit variance."""
        values = np.asarray(values, np.float32, order="C")
        if self._is_linear:
            return values / self._sigma
        out = np.empty_like(values)
        stabilise(values.reshape(-1), self._pieces.astype(np.float32), out.reshape(-1))
        return out

    def inverse(self, estimate: ArrayLike, noise_left: float = 0) -> Floats:
        """A denoised stabilised image back to image units, without bias.

        Only the noise that was averaged causes bias: `noise_left` is the share of its variance
        that was not.
        """
        estimate = np.asarray(estimate, np.float32, order="C")
        if self._is_linear:
            return estimate * self._sigma
        out = np.empty_like(estimate)
        pieces = self._pieces.astype(np.float32)
        shifts, darkest, reach = self._bias
        shifts = shifts * np.float32(1 - noise_left)
        restore(estimate.reshape(-1), pieces, shifts, darkest, reach, out.reshape(-1))
        return out

    def step(self, values: Floats) -> Doubles:
        """The change in image units that one stabilised unit makes, at these intensities."""
        if self._is_linear:
            return np.full(values.shape, self._sigma, float)
        starts, _, sigmas, slopes = self._pieces
        above = sigmas[-1] * slopes[-1] * np.maximum(values - starts[-1], 0)
        return np.sqrt(np.interp(values, starts[1:], sigmas[1:] ** 2) + above)

    def remaining_variance(self, stabilised_level: ArrayLike) -> Doubles:
        """The variance of ``forward(y)`` where its mean is the given level."""
        if self._is_linear:
            return np.ones(np.shape(stabilised_level))
        means, variances, _ = self._moments
        return np.interp(np.asarray(stabilised_level, np.float64), means, variances)

    @cached_property
    def _pieces(self) -> Doubles:
        """The variance that the transform divides by, laid out for the kernels."""
        model = self.model
        if model.curve:
            levels, variances = np.array(model.curve).T
            photon = np.abs(self._slope(levels)) ** 2
            variances = np.maximum(variances + _ADDED_PHOTONS * photon, _STRAIGHT_PHOTONS * photon)
        else:
            lowest = max(_STRAIGHT_PHOTONS * model.gain**2, model.read_noise**2)
            dark = model.read_noise**2 + _ADDED_PHOTONS * model.gain**2
            # With a negligible gain the knee would lie too far away for float32 to resolve σ.
            knee = max((lowest - dark) / model.gain, -100 * model.read_noise - model.gain)
            levels = np.array([model.offset + knee])
            variances = np.array([dark + model.gain * knee])
        sigmas = np.sqrt(variances)
        values = np.append(0, np.cumsum(2 * np.diff(levels) / (sigmas[1:] + sigmas[:-1])))
        slopes = np.append(np.diff(variances) / np.diff(levels), model.gain) / sigmas
        pieces = np.array([levels, values, sigmas, slopes])
        return np.hstack([pieces[:, :1] * [[1], [1], [1], [0]], pieces])

    def _slope(self, levels: Doubles) -> Doubles:
        """The slope of the variance: the size of one photon at each level."""
        if len(self.model.curve) < 2:
            return np.full_like(levels, self.model.gain)
        knots, variances = np.array(self.model.curve).T
        return np.interp(levels, knots, np.gradient(variances, knots))

    @cached_property
    def _moments(self) -> tuple[Doubles, Doubles, Doubles]:
        """Mean and variance of the transformed noise, and the transformed truth, at many levels."""
        model = self.model
        darkest = model.curve[0][0] if model.curve else model.offset
        heights = self._reach * _STEPS / (1 - _STEPS)
        sigma = self._pieces[2, 0]
        levels = self._unshifted_inverse(self._exact_forward(np.array([darkest])) + heights)
        levels[0] = darkest

        # The noise is a scaled Poisson count plus Gaussian read noise.
        read_noise = 0.0 if model.curve else model.read_noise
        shot = np.maximum(model.variance(levels) - read_noise**2, 0)
        slope = self._slope(levels)
        photon = np.copysign(np.maximum(np.abs(slope), 1e-3 * np.sqrt(shot) + 1e-9 * sigma), slope)
        mean = (shot / photon**2)[:, None]
        stride = np.ceil(np.sqrt(mean + 1) / 3)
        counts = np.maximum(np.round(mean) - 16 * stride, 0) + stride * np.arange(36)
        weights = np.exp(xlogy(counts, mean) - mean - gammaln(counts + 1))
        weights /= weights.sum(axis=1, keepdims=True)
        normal, normal_weights = (
            (_NORMAL, _NORMAL_WEIGHTS) if read_noise else (np.zeros(1), np.ones(1))
        )
        normal_weights = normal_weights / normal_weights.sum()
        noisy = levels[:, None] + photon[:, None] * (counts - mean)
        truth = self._exact_forward(levels)
        errors = self._exact_forward(noisy[..., None] + read_noise * normal) - truth[:, None, None]
        bias, square = ((errors**n @ normal_weights * weights).sum(axis=1) for n in (1, 2))
        return np.maximum.accumulate(truth + bias), square - bias**2, truth

    @property
    def _reach(self) -> float:
        """The stabilised height below which half of the tabulated levels lie."""
        return max(4.0, float(self._pieces[1, -1]) / 2)

    @cached_property
    def _bias(self) -> tuple[Floats, float, float]:
        means, _, truth = self._moments
        shifts = np.interp(means[0] + self._reach * _STEPS / (1 - _STEPS), means, truth - means)
        return np.append(shifts, (0, 0)).astype(np.float32), float(means[0]), self._reach

    def _exact_forward(self, values: Doubles) -> Doubles:
        out = np.empty_like(values)
        stabilise(values.reshape(-1), self._pieces, out.reshape(-1))
        return out

    def _unshifted_inverse(self, values: Doubles) -> Doubles:
        start, value, sigma, slope = self._pieces[:, np.searchsorted(self._pieces[1, 1:], values)]
        return start + sigma * (values - value) * (1 + slope * (values - value) / 4)
