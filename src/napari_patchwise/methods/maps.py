"""How a method declares the maps that it returns beside the image."""

from typing import Any, Literal, NamedTuple

import numpy as np


class Map(NamedTuple):
    """The pipeline converts, stores and draws a map by this declaration alone."""

    name: str
    kind: Literal["labels", "counts", "sigma", "ratio"]
    """Unordered labels from 1; ordered whole numbers from 0; standard deviations, in the tile's
    units and converted to the image's; or floats with no unit."""
    dtype: str
    title: str = ""
    """Ends the name of its layer, if `name` is not to."""
    has_samples: bool = False
    """Whether each colour sample has its own value. Joined channels always keep their axis."""
    is_total: bool = False
    """Whether a σ is the result's whole error, and so includes noise that is left on request."""

    def axes(self, of_image: str) -> str:
        return of_image if self.has_samples else of_image.replace("S", "")

    def shape(self, shape: tuple[int, ...], axes: str) -> tuple[int, ...]:
        return tuple(n for n, axis in zip(shape, axes, strict=True) if axis in self.axes(axes))

    def without_noise(self, shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
        """Its values where there was nothing to remove: one label, or zero."""
        return np.full(shape, self.kind == "labels", self.dtype)
