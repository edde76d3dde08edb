"""Split the spectrum of the flattest blocks into noise and what is left of the specimen.

Optics make a specimen's power fall steeply and end on the noise's plateau. Processing that
correlates noise does the opposite: its power is level at low frequencies and then falls away.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from napari_patchwise.core.arrays import Doubles
from napari_patchwise.noise.estimate.dct_blocks import (
    ALONG_X,
    ALONG_Y,
    DCT,
    FREQUENCY,
    HIGH,
    OBLIQUE,
)
from napari_patchwise.noise.estimate.lattice import SIDE
from napari_patchwise.noise.quantiles import quantile

_LAGS = np.arange(11)
# The variance of each DCT coefficient that a correlation of 1 at each lag contributes.
_RESPONSE = np.einsum(
    "ki,kj,ijd->kd",
    DCT,
    DCT,
    np.abs(np.subtract.outer(np.arange(SIDE), np.arange(SIDE)))[..., None] == _LAGS,
)
_WHITE = (_LAGS == 0).astype(np.float64)
# Correlations along a scan line: none, a pixel shared with the next, and two slow amplifiers.
_ALONG_LINE = np.array(
    [_WHITE, _WHITE + 0.499 * (_LAGS == 1), 0.4**_LAGS, 0.8**_LAGS * (1 - _LAGS / _LAGS.size)]
)
_PROFILES = np.c_[np.eye(SIDE)[ALONG_Y], np.eye(SIDE)[ALONG_X]]
_CORNER = FREQUENCY > 0.5
# Misfits are χ² with about 55 degrees of freedom.
_WORST_MISFIT, _CLEARLY = 110, 14
# Blurred, demosaicked and upsampled noise falls by 1.4 or more between the last two rings.
_STEEP, _LEVEL = 3, 1.25


@dataclass(frozen=True)
class NoiseShape:
    """A spatial correlation, and how well it explains a measured spectrum."""

    correlation: Doubles
    """By [|dy|, |dx|], 1 at the origin."""
    spectrum: Doubles
    """The variance of each coefficient when each pixel's is 1."""
    purity: Doubles
    """The share of each coefficient's measured power that is noise."""
    fits: bool


def block_spectrum(correlation: Doubles) -> Doubles:
    """The variance of a block's 64 coefficients under a correlation given by [|dy|, |dx|]."""
    height, width = correlation.shape
    return (_RESPONSE[:, :height] @ correlation @ _RESPONSE[:, :width].T).ravel()


def plateau_shape(measured: Doubles, count: float, *, may_correlate: bool) -> NoiseShape:
    """Explain `measured`, a mean of `count` blocks, as structure plus white or scan-line noise."""
    laws, blurs = _structure_spectra()
    structure = np.c_[laws, blurs]
    # Structure is least predictable at low frequencies and along the axes.
    slack = np.hypot(0.04, 0.3 / (1 + (FREQUENCY / 0.17) ** 4) + 0.25 * ~OBLIQUE)
    # A large excess along an axis may be stripes or edges, and says nothing about the rest.
    heeded = (FREQUENCY > 0) & (measured < 1.5 * _beside_axes(measured))
    fit = partial(_unmix, measured, heeded / np.hypot(np.sqrt(2 / count), slack))

    flat = np.ones((SIDE * SIDE, 1))
    best = white = fit(flat, structure)
    correlation = np.ones((1, 1))
    for along, shape in ((ALONG_X, (1, -1)), (ALONG_Y, (-1, 1))) if may_correlate else ():
        scan = fit((_RESPONSE @ _ALONG_LINE.T)[along], structure)
        line = scan.amounts @ _ALONG_LINE
        if scan.misfit < min(best.misfit, white.misfit - _CLEARLY) and line[1] > 0.04 * line[0]:
            best, correlation = scan, (line / line[0]).reshape(shape)
    # A blurred texture counts as structure only where it is seen to end on a plateau.
    ends = best.purity[_CORNER].mean() > 0.6 or fit(flat, laws).misfit < _WORST_MISFIT
    blurred = may_correlate and fit(_slight_blurs(), structure).misfit < best.misfit - _CLEARLY
    if best.misfit < _WORST_MISFIT and ends and not blurred:
        return NoiseShape(correlation, block_spectrum(correlation), best.purity, fits=True)
    # White noise is no stronger than the weakest coefficients.
    purity = np.minimum(white.purity, np.sort(measured[1:])[:4].mean() / measured)
    return NoiseShape(np.ones((1, 1)), flat[:, 0], purity, fits=False)


def ends_level(measured: Doubles) -> bool:
    """Whether the power falls steeply, and is then the same at all of the highest frequencies."""
    rings = np.digitize(FREQUENCY[OBLIQUE], (0.2, 0.3, 0.4, 0.5, 0.56))
    _, middle, _, high, higher, last = np.bincount(rings, measured[OBLIQUE]) / np.bincount(rings)
    is_level = 1 / _LEVEL < higher / last < _LEVEL and np.log(measured[_CORNER]).std() < _LEVEL - 1
    return bool(middle > _STEEP * last and high > higher and is_level)


class _Mixture(NamedTuple):
    amounts: Doubles
    purity: Doubles
    misfit: float


def _unmix(measured: Doubles, precision: Doubles, noise: Doubles, structure: Doubles) -> _Mixture:
    """Fit a positive sum of the columns of `noise` and `structure`, on relative errors."""
    design, expected = np.concatenate([noise, structure], axis=1), measured
    for _ in range(2):
        weight = precision / expected
        weighted = design * weight[:, None]
        norms = weighted.max(axis=0)
        amounts = nnls(weighted / norms, measured * weight, maxiter=2000)[0] / norms
        expected = design @ amounts + 1e-12
    misfit = float(precision**2 @ np.log(measured / expected) ** 2)
    amounts = amounts[: noise.shape[1]]
    return _Mixture(amounts, noise @ amounts / expected, misfit)


def free_shape(measured: Doubles, count: float, *, striped: bool, exact: bool) -> NoiseShape:
    """Take `measured` for noise, but unless `exact` no further than its upper part bears out."""
    power = np.minimum(measured, _beside_axes(measured) * (1 if striped else 2))
    if not exact:
        power = np.minimum(power, _ceiling(power, count))
    power = _smoothed(power, count).reshape(SIDE, SIDE)

    # Richardson-Lucy keeps every band's power positive, so the result is a true correlation.
    bands = _bands()
    response = _RESPONSE @ bands.T
    nearest = np.minimum(np.arange(SIDE + 1), SIDE - 1)
    amounts = power[np.ix_(nearest, nearest)] / (SIDE + 1) ** 2
    for _ in range(60):
        expected = response @ amounts @ response.T
        amounts *= (response.T @ (power / expected**2) @ response) / (
            response.T @ (1 / expected) @ response
        )
    correlation = bands.T @ amounts @ bands
    variance = correlation[0, 0]
    # A trace of white noise keeps every method's covariance matrices invertible.
    correlation[0, 0] *= 1.001
    spectrum = np.maximum(measured, 1e-9) / variance
    return NoiseShape(correlation / correlation[0, 0], spectrum, np.ones(SIDE * SIDE), fits=True)


def _beside_axes(power: Doubles) -> Doubles:
    """`power`, with the values on the axes continued from their oblique neighbours."""
    grid = power.reshape(SIDE, SIDE).copy()
    for view in (grid, grid.T):
        rise = quantile(view[1:, 1] / view[1:, 2], 0.5) ** (1 / 3)
        view[1:, 0] = view[1:, 1] * rise
    return grid.ravel()


def _ceiling(power: Doubles, count: float) -> Doubles:
    """The most that is noise at low frequencies, judged from higher ones that hold no specimen."""
    design = np.c_[np.ones(SIDE * SIDE), ALONG_Y**2, ALONG_X**2]
    middle = (FREQUENCY > 0.17) & (FREQUENCY < 0.3)
    bell = np.exp(design @ np.linalg.lstsq(design[middle], np.log(power[middle]))[0])
    error = np.hypot(np.sqrt(2 / count), 0.05)
    product = _product_form(power, error)
    if product is None:
        # Colour cameras' noise rises about this far above a Gaussian bell.
        return np.where(FREQUENCY < 0.17, (1.4 + error) * bell, np.inf)
    return np.where(FREQUENCY < 0.2, (1 + error) * np.maximum(product, 0.7 * bell), np.inf)


def _product_form(power: Doubles, error: float) -> Doubles | None:
    """A profile along Y times one along X, plus a floor, if that fits the upper frequencies.

    Most blurs and interpolations give this form. A coefficient that is low on both axes then
    follows from those that are high on one.
    """
    upper = FREQUENCY > 0.2
    for floor in np.array([0, 0.5, 0.8, 0.95]) * np.sort(power[1:])[:3].mean():
        above = np.maximum(power - floor, 0.05 * power)
        weight = upper * above / power
        terms = np.linalg.lstsq(_PROFILES * weight[:, None], np.log(above) * weight)[0]
        product = np.exp(_PROFILES @ terms) + floor
        if np.mean(np.log(product / power)[upper] ** 2) < 1.8 * error**2:
            return product
    return None


def _smoothed(power: Doubles, count: float) -> Doubles:
    """Shrink toward a product of two profiles as far as chance explains the difference."""
    logs = np.log(power[1:])
    product = _PROFILES @ np.linalg.lstsq(_PROFILES[1:], logs)[0]
    rest = logs - product[1:]
    kept = max(0.0, 1 - 48 * 2 / count / (rest @ rest + 1e-12))
    smooth = np.exp(np.r_[0, product[1:] + kept * rest])
    # The block's mean cannot be told from the specimen's, so its variance is continued.
    smooth[0] = max(smooth[1], smooth[SIDE]) * np.clip(
        min(smooth[1], smooth[SIDE]) / smooth[SIDE + 1], 1, 2
    )
    return smooth


@cache
def _bands() -> Doubles:
    """(9, lags): correlations whose spectra are smooth bumps from frequency 0 to 1/2."""
    taps = (
        np.exp(-((_LAGS - _LAGS.mean()) ** 2) / (2 * 2.3**2))
        * np.hanning(_LAGS.size + 6)[3:-3] ** 0.5
    )
    window = np.correlate(taps, taps, "full")[_LAGS.size - 1 :] / (taps @ taps)
    bands = window * np.cos(np.outer(np.arange(SIDE + 1), _LAGS) * np.pi / SIDE)
    bands[[0, -1]] /= 2
    return bands


@cache
def _slight_blurs() -> Doubles:
    """(64, m) block spectra of noise that is blurred by less than a pixel."""
    lines = (near ** (_LAGS**power) for near, power in ((0.2, 3), (0.4, 2.2), (0.6, 2)))
    return np.array([block_spectrum(np.outer(line, line)) for line in lines]).T


@cache
def _structure_spectra() -> tuple[Doubles, Doubles]:
    """(64, m) block spectra of power laws, and of textures as fine as a microscope resolves."""
    frequencies = (np.arange(48) + 0.5) / 96
    radius = np.hypot.outer(frequencies, frequencies)
    waves = np.cos(2 * np.pi * np.outer(_LAGS, frequencies))
    laws = [
        (radius**2 + knee**2) ** -power for power, knee in ((1, 0), (1.5, 0), (2, 0), (2, 0.08))
    ]
    blurs = [np.exp(-((2 * np.pi * width * radius) ** 2)) for width in (1, 1.4, 2, 4)]
    spectra = np.array([block_spectrum(waves @ s @ waves.T) for s in laws + blurs]).T
    spectra /= spectra[HIGH].mean(axis=0)
    return spectra[:, : len(laws)], spectra[:, len(laws) :]
