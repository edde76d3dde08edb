"""The declaration that every denoiser shares."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.jit import Floats
from napari_patchwise.methods.tile import Tile, TileNoise

State = dict[str, NDArray[Any]]
"""What a method learned from the sample. Plain arrays, so that it can be saved."""


def expert(default: Any, hints: dict[str, Any] | None = None, **bounds: Any) -> Any:
    """Declare a setting that forms fold away."""
    return Field(default, json_schema_extra={"expert": True, **(hints or {})}, **bounds)


def odd(width: int | None) -> int | None:
    """Validate the width of a window that is centred on a pixel."""
    if width is not None and width % 2 == 0:
        raise ValueError(f"a centred window has an odd width: use {width - 1} or {width + 1}")
    return width


@dataclass(frozen=True)
class Scene:
    """The facts about an image that automatic settings follow."""

    shape: Shape
    """(Z, Y, X), with Z = 1 for 2D patches."""
    samples: int
    plane_step: float
    """The distance between planes, in pixel widths."""
    best_blur: Callable[[], float]
    """Measures the width of the Gaussian blur of least risk. More noise or less detail widen it."""
    noise: TileNoise

    def planes(self, length: float, most: int | None = None) -> int:
        """How many planes cover `length` pixel widths, as far as the image has them."""
        return max(1, min(round(length / self.plane_step), self.shape[0], most or self.shape[0]))


@dataclass(frozen=True)
class Sample:
    """Crops of the whole image to learn from."""

    crops: list[Tile]
    usable: list[NDArray[np.bool_]]
    """For each crop, the (Z, Y, X) pixels that hold signal and noise, unlike padding or NaN."""
    seed: int


@dataclass(frozen=True)
class Estimate:
    """A method's output for a box: values of shape (samples, Z, Y, X), maps of shape (Z, Y, X)."""

    values: Floats
    maps: dict[str, NDArray[Any]] = field(default_factory=dict)


class Method(BaseModel):
    """A denoiser: its settings, and its work on one tile of unit-variance noise.

    The widget's form, the command's flags, the docs' tables and the recipe all derive from the
    fields. A setting left at None is chosen from the image by `resolve`.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    title: ClassVar[str]
    command: ClassVar[str]
    citation: ClassVar[str]
    map_names: ClassVar[tuple[str, ...]] = ()
    is_linear: ClassVar[bool] = False
    """Whether the method is a fixed average, which needs no even noise and keeps means as is."""
    fit_share: ClassVar[float] = 0.05
    """Roughly how much of a run on one 512×512 image goes into fitting, for the progress bar."""

    @property
    def noise_left(self) -> float:
        """The share of the noise's variance that stays in flat regions, if it is not small."""
        return 0.0

    def map_types(self) -> dict[str, np.dtype[Any]]:
        """The maps that `apply` returns. Those of floats are standard deviations."""
        return {}

    @abstractmethod
    def resolve(self, scene: Scene) -> Self:
        """Return these settings with the automatic ones chosen. The rest need resolved ones."""

    def sample_pixels(self, samples: int) -> int | None:
        """How many pixels `fit` wants, of an image with so many colour samples. None is all."""
        return 0

    def fit(self, sample: Sample, team: Team) -> State:
        """Learn from crops of the whole image."""
        return {}

    def overfit(self, state: State) -> float:
        """The share of the sample's noise variance that comes through by way of what was learned.

        A probe that holds the fit still cannot see it.
        """
        return 0.0

    def check(self, state: State, samples: int) -> None:
        """Raise if a loaded state does not suit these settings: kernels check no bounds."""

    @abstractmethod
    def halo(self, state: State) -> Shape:
        """How far from a pixel, along (Z, Y, X), the input can affect it."""

    @abstractmethod
    def apply(self, tile: Tile, box: Box, state: State, team: Team) -> Estimate:
        """Denoise `box`. The tile holds it and its halo, as far as the image reaches."""

    def local_kernel(self, tile: Tile, pixel: Shape, state: State) -> tuple[Box, Floats]:
        """The search window of a pixel, and the weight of the patch around each of its pixels."""
        raise TypeError(f"{self.title} has no local kernel. Use NL-Means or PAC-Bayes.")

    def _with_defaults(self, **automatic: Any) -> Self:
        chosen = {name: value for name, value in automatic.items() if getattr(self, name) is None}
        return self.model_copy(update=chosen)

    def _resolved(self, *names: str) -> list[Any]:
        values = [getattr(self, name) for name in names]
        assert None not in values, "resolve() comes first"
        return values
