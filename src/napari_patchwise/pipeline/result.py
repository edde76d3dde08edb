"""What a run returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.recipe import Recipe
from napari_patchwise.pipeline.source import Image, is_lazy

if TYPE_CHECKING:
    from napari_patchwise.pipeline.fitted import Fitted


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A denoised image, with all that is needed to judge it and to make it again."""

    image: Any
    """float32, in the shape and units of the input. A dask array if the input was one."""
    source: Image
    """The input, not copied."""
    maps: dict[str, Any]
    """The method's maps, in the shape of the input without its S axis."""
    fitted: "Fitted"
    non_finite: int | None
    """How many input values were NaN or infinite, and stayed so. None while the result is lazy."""

    @property
    def residual(self) -> Any:
        """The input minus the image: what was removed."""
        source = self.source if is_lazy(self.source) else np.asarray(self.source[...])
        with np.errstate(invalid="ignore"):  # infinity minus itself
            return source.astype(np.float32) - self.image

    @property
    def noise(self) -> tuple[NoiseModel, ...]:
        """The noise model of each channel."""
        return self.fitted.noise

    @property
    def recipe(self) -> Recipe:
        """Every setting, as asked and as resolved, with the seed and the version."""
        return self.fitted.recipe

    def __repr__(self) -> str:
        maps = f", maps {', '.join(self.maps)}" if self.maps else ""
        return f"<Result of {self.recipe.method.title}, shape {self.image.shape}{maps}>"
