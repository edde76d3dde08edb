"""What is known about the noise of one channel."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, model_serializer, model_validator

from napari_patchwise.noise.field import NoiseField, Position

# The frequencies at which a correlation must have power of 0 or more.
_CHECKED = np.linspace(0, 0.5, 33)
WHY_NO_NOISE = "If the image should have some, it was compressed, deconvolved or already denoised."


class NoiseModel(BaseModel):
    """The noise of one channel: its variance at each intensity, and its spatial correlation.

    The variance is ``gain * (level - offset) + read_noise**2``, or follows ``curve`` where there
    is one. Everything is in image units. One image cannot tell offset from read noise, so an
    estimate gives a pair with the right variance, which need not be the camera's own.

    Parameters
    ----------
    gain, offset, read_noise
        The counts that one photon gives; the intensity, and its σ, with no light.
    curve
        (level, variance) points that replace the straight noise level function.
    typical_level
        The intensity at which `sigma` is quoted.
    correlation, row_share, column_share
        The correlation of near pixels, and the shares of the variance that are stripes.
    plane_correlation
        Of planes 1, 2 and more apart along Z, as after interpolation.
    waves
        The (Y, X) frequencies of periodic interference, in cycles a pixel.
    fixed_share
        The variance of a camera's fixed pattern, over the noise's.
    field
        A `NoiseField`, if the noise differs by plane or by place.

    Raises
    ------
    ValueError
        If no noise can have these values.

    References
    ----------
    .. [1] A. Foi, M. Trimeche, V. Katkovnik and K. Egiazarian, Practical Poissonian-Gaussian
       Noise Modeling and Fitting for Single-Image Raw-Data, IEEE Transactions on Image
       Processing 17, 2008.

    Examples
    --------
    >>> import napari_patchwise as pw
    >>> camera = pw.NoiseModel.poisson_gaussian(gain=2, offset=100, read_noise=3)
    >>> float(camera.variance(150))
    109.0
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    gain: float = Field(default=0.0, ge=0)
    """Variance added by each unit of intensity: the counts that one photon gives."""
    offset: float = 0.0
    """The intensity with no light."""
    read_noise: float = Field(default=0.0, ge=0)
    """The standard deviation with no light."""
    curve: tuple[tuple[float, float], ...] = ()
    """(level, variance) points that replace the line. Past the last, variance rises by ``gain``."""
    typical_level: float | None = None
    """The intensity at which ``sigma`` is quoted; 100 photons if not given."""
    correlation: tuple[tuple[float, ...], ...] = ((1.0,),)
    """Correlation of pixels ``[|dy|][|dx|]`` apart, without the row and column offsets."""
    row_share: float = Field(default=0.0, ge=0, lt=1)
    """The share of ``sigma**2`` that is a random offset of each row."""
    column_share: float = Field(default=0.0, ge=0, lt=1)
    """The share of ``sigma**2`` that is a random offset of each column."""
    plane_correlation: tuple[float, ...] = ()
    """Correlation of planes 1, 2 and more apart along Z."""
    waves: tuple[tuple[float, float], ...] = ()
    """The (Y, X) frequencies of interference. It is subtracted, and is no part of the variance."""
    fixed_share: float = Field(default=0.0, ge=0, lt=1)
    """The variance of a pattern that is the same in every frame, over the noise's."""
    field: NoiseField | None = None
    """How the noise differs by plane and by place, if it does."""

    @model_serializer(mode="wrap")
    def _without_empty_fields(self, serialize: Any) -> Any:
        """Digests of stored fits must not change."""
        rare = ("plane_correlation", "waves", "fixed_share", "field")
        return {name: own for name, own in serialize(self).items() if own or name not in rare}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(low >= high for (low, _), (high, _) in pairwise(self.curve)):
            raise ValueError("The levels of curve must increase.")
        if any(variance <= 0 for _, variance in self.curve):
            raise ValueError("The variances of curve must be above 0.")
        if self.row_share + self.column_share >= 1:
            raise ValueError("row_share and column_share must add up to less than 1.")
        widths = {len(row) for row in self.correlation}
        if len(widths) != 1 or widths == {0} or self.correlation[0][0] != 1:
            raise ValueError("correlation must be a rectangular table that starts with 1.")
        if self.correlation != ((1,),) and self.power_spectrum(_CHECKED, _CHECKED).min() < -1e-6:
            raise ValueError(
                "No noise has this correlation: its power spectrum is negative somewhere. "
                "Lower the values, or list more distant pixels too."
            )
        lags = np.arange(1, len(self.plane_correlation) + 1)
        if (
            np.cos(2 * np.pi * np.outer(_CHECKED, lags)) @ self.plane_correlation
        ).min() < -0.5 - 1e-6:
            raise ValueError("No noise has this plane_correlation. Lower its values.")
        return self

    @classmethod
    def gaussian(cls, sigma: float) -> Self:
        """White noise with one standard deviation at every intensity."""
        if not 0 <= sigma < np.inf:
            raise ValueError(f"The noise's sigma must be finite and 0 or more, not {sigma}.")
        return cls(read_noise=float(sigma))

    @classmethod
    def poisson_gaussian(cls, gain: float, offset: float = 0.0, read_noise: float = 0.0) -> Self:
        """A camera that gives ``gain`` counts a photon, with offset and read noise in counts."""
        return cls(gain=float(gain), offset=float(offset), read_noise=float(read_noise))

    def variance(self, level: ArrayLike, at: tuple[int, int, int] | None = None) -> Any:
        """The noise variance at an intensity, or at an array of them, in image units.

        With a `field`, `at` is the (plane, y, x) at which `level`, a (Y, X) array, starts.
        """
        level = np.asarray(level, np.float64)
        if self.field and at is not None:
            scale, offset = self.field.line(Position(*at), level.shape)
            return self.variance((level - offset) / scale) * scale**2
        levels, variances = np.array(self.curve or [(self.offset, self.read_noise**2)]).T
        return np.interp(level, levels, variances) + self.gain * np.maximum(level - levels[-1], 0)

    def variance_line(self) -> NDArray[np.float64]:
        """The variance roughly, for kernels: a slope, an intercept, and a floor above 0."""
        (start, least), slope = (self.offset, self.read_noise**2), self.gain
        if self.curve:
            (start, least), (top, most) = self.curve[0], max(self.curve, key=lambda own: own[1])
            slope = (most - least) / (top - start) if top > start else 0
        return np.array([slope, least - slope * start, max(least, 1e-4 * self.sigma**2)])

    def evened(self, plane: NDArray[Any], at: Position) -> NDArray[Any]:
        """A (Y, X) array without the field, so that its noise is the same everywhere."""
        if self.field is None:
            return plane
        scale, offset = self.field.line(at, plane.shape)
        return (plane - offset) / scale

    @property
    def sigma(self) -> float:
        """The standard deviation at a typical intensity."""
        return float(np.sqrt(self.variance(self._quoted_level)))

    @property
    def is_noiseless(self) -> bool:
        """Whether there is nothing to remove."""
        return self.gain == 0 and self.read_noise == 0 and not self.curve

    @property
    def is_white(self) -> bool:
        """Whether each pixel's noise is independent of the others'."""
        return bool(np.count_nonzero(self.correlation) == 1) and not (
            self.row_share or self.column_share or self.plane_correlation
        )

    @property
    def is_wide(self) -> bool:
        """Whether the noise is correlated along both Y and X."""
        return min(np.shape(self.correlation)) > 1

    @property
    def area(self) -> float:
        """How many pixels of a plane it takes to make one independent value: 1 for white noise."""
        return float(np.square(self.autocorrelation(3)).sum())

    def scaled(self, factor: float) -> Self:
        """The same noise with its standard deviation multiplied by ``factor``."""
        return self.replace(
            gain=self.gain * factor**2,
            read_noise=self.read_noise * factor,
            curve=[(level, variance * factor**2) for level, variance in self.curve if factor],
            typical_level=self._quoted_level if self.gain else self.typical_level,
        )

    def shifted(self, added: float) -> Self:
        """The noise of the image plus a constant."""
        if not added:
            return self
        if self.field:
            raise ValueError(
                "A noise field cannot go with so large an offset. Subtract that first."
            )
        return self.replace(
            offset=self.offset + added * bool(self.gain),
            curve=[(level + added, variance) for level, variance in self.curve],
            typical_level=None if self.typical_level is None else self.typical_level + added,
        )

    def replace(self, **fields: Any) -> Self:
        """A checked copy with some fields changed."""
        return self.model_validate(self.model_dump() | fields)

    def autocorrelation(self, radius: int) -> NDArray[np.float64]:
        """The correlation at each lag (dy, dx) up to ``radius``, with 1 at the centre."""
        distance = np.abs(np.arange(-radius, radius + 1))
        table = np.pad(np.array(self.correlation), (0, radius))
        lags = table[np.ix_(distance, distance)] * (1 - self.row_share - self.column_share)
        lags[radius, :] += self.row_share
        lags[:, radius] += self.column_share
        lags[radius, radius] = 1
        return lags

    def power_spectrum(self, along_y: ArrayLike, along_x: ArrayLike) -> NDArray[np.float64]:
        """The power of `correlation` on a grid of frequencies in cycles a pixel: 1 if white."""
        table = np.array(self.correlation)
        table[1:] *= 2
        table[:, 1:] *= 2
        rows, columns = (
            np.cos(2 * np.pi * np.outer(np.asarray(frequencies), np.arange(lags)))
            for frequencies, lags in zip((along_y, along_x), table.shape, strict=True)
        )
        return rows @ table @ columns.T

    def describe(self) -> str:
        """The model in plain words."""
        if self.is_noiseless:
            return f"No noise. {WHY_NO_NOISE}"
        size = f"σ = {_figure(self.sigma)} at intensity {_figure(self._quoted_level)}"
        if self.curve:
            words = f"Noise that follows a measured curve, as after clipping or gamma: {size}."
        elif self.gain:
            words = f"Photon noise with a gain of {_figure(self.gain)} counts a photon: {size}."
        else:
            words = f"Gaussian noise: σ = {_figure(self.sigma)} at every intensity."
        if self.field:
            words += f" {self.field.describe()}"
        for wave in self.waves:
            words += (
                f" Interference with a period of {1 / np.hypot(*wave):.3g} pixels is subtracted."
            )
        if self.is_white:
            return f"{words} Pixels are independent."
        if self.plane_correlation:
            words += f" Planes correlate at {self.plane_correlation[0]:.2f}."
        table = np.pad(np.array(self.correlation), (0, 1))
        if np.count_nonzero(table) > 1:
            words += (
                f" Neighbours correlate at {table[0, 1]:.2f} along X and {table[1, 0]:.2f} along Y."
            )
        for name, share in (("Row", self.row_share), ("Column", self.column_share)):
            if share:
                words += f" {name} offsets make {share:.0%} of the variance."
        return words

    @property
    def _quoted_level(self) -> float:
        return self.offset + 100 * self.gain if self.typical_level is None else self.typical_level


def _figure(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
