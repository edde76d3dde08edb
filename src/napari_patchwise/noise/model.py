"""What is known about the noise of one channel."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field


class NoiseModel(BaseModel):
    """Noise whose variance is ``gain * level + intercept``, in image units."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    gain: float = Field(0.0, ge=0)
    intercept: float = 0.0
    typical_level: float = 0.0

    @classmethod
    def gaussian(cls, sigma: float) -> Self:
        """White noise of one standard deviation at every intensity."""
        if not 0 <= sigma < np.inf:
            raise ValueError(f"The noise's sigma must be finite and 0 or more, not {sigma}.")
        return cls(intercept=float(sigma) ** 2)

    @classmethod
    def poisson_gaussian(cls, gain: float, offset: float = 0.0, read_noise: float = 0.0) -> Self:
        """A camera: ``gain`` counts a photon, plus ``offset`` and read noise in counts."""
        return cls(gain=gain, intercept=read_noise**2 - gain * offset, typical_level=offset + gain)

    def variance(self, level: ArrayLike) -> Any:
        """The noise variance at an intensity, in image units."""
        return np.maximum(self.gain * np.asarray(level, np.float64) + self.intercept, 0.0)

    @property
    def sigma(self) -> float:
        """The standard deviation at a typical intensity."""
        return float(np.sqrt(self.variance(self.typical_level)))

    @property
    def is_noiseless(self) -> bool:
        return self.gain == 0 and self.intercept <= 0

    @property
    def is_white(self) -> bool:
        return True

    def scaled(self, factor: float) -> Self:
        """The same noise with its standard deviation multiplied by ``factor``."""
        update = {"gain": self.gain * factor**2, "intercept": self.intercept * factor**2}
        return self.model_copy(update=update)

    def autocorrelation(self, radius: int) -> NDArray[np.float64]:
        """The correlation at each lag (dy, dx) up to ``radius``, with 1 at the centre."""
        lags = np.zeros((2 * radius + 1, 2 * radius + 1))
        lags[radius, radius] = 1
        return lags

    def describe(self) -> str:
        """The model in plain words."""
        return f"σ = {self.sigma:.3g}, gain {self.gain:.3g}"
