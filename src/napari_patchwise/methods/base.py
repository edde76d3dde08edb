"""The declaration that every denoiser shares."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.methods.common.local_blocks import LocalBlocks
from napari_patchwise.methods.common.tile import Tile, TileNoise
from napari_patchwise.methods.maps import Map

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
    """Over `axes`. For 2D patches it starts with 1."""
    samples: int
    plane_step: float
    """The distance between planes, in pixel widths."""
    best_blur: Callable[[], float]
    """Measures the width of the Gaussian blur of least risk. More noise or less detail widen it."""
    noise: TileNoise
    axes: str = "ZYX"
    """Those of the tiles."""
    joins_channels: bool = False
    """Whether the samples are channels that the span joins, and not colours."""

    def planes(self, length: float, most: int | None = None) -> int:
        """How many planes cover `length` pixel widths, as far as the image has them."""
        return max(1, min(round(length / self.plane_step), self.shape[-3], most or self.shape[-3]))


@dataclass(frozen=True)
class Sample:
    """Crops of the whole image to learn from. Each has its place in it."""

    crops: list[Tile]
    usable: list[NDArray[np.bool_]]
    """For each crop, the pixels that hold signal and noise, unlike padding or NaN."""
    seed: int


@dataclass(frozen=True)
class Estimate:
    """A method's output for a box: values of shape (samples, *box.shape), and its maps."""

    values: Floats
    maps: dict[str, NDArray[Any]] = field(default_factory=dict)


class Method(BaseModel):
    """A denoiser: its settings, and its work on one tile of unit-variance noise.

    The widget's form, the command's flags, the docs' tables and the recipe all derive from the
    fields. A setting left at None is chosen from the image by `resolve`. `docs/architecture.md`
    shows how to write one.

    Examples
    --------
    >>> import napari_patchwise as pw
    >>> isinstance(pw.HDMI(), pw.Method)
    True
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
    possible_maps: ClassVar[tuple[Map, ...]] = ()
    spans: ClassVar[tuple[str, ...]] = ("YX", "ZYX", "TYX")
    """The spans that it can work on. C joins the channels as samples. An unnamed axis counts as T,
    or beside T as Z."""
    uses_time: ClassVar[bool] = False
    """Whether the default span includes time."""
    fit_share: ClassVar[float] = 0.05
    """Roughly how much of a run on one 512×512 image goes into fitting, for the progress bar."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        """Complete the docstring from the declaration, so that each setting is described once."""
        summary, heading, examples = inspect.cleandoc(cls.__doc__ or "").partition("Examples\n")
        fields = cls.model_fields.items()
        settings = "".join(f"{name}\n    {own.description}\n" for name, own in fields)
        sources = getattr(cls, "citation", "").split("; ")
        references = "".join(f".. [{n}] {source}\n" for n, source in enumerate(sources, 1))
        cls.__doc__ = (
            f"{summary.strip()}\n\nParameters\n----------\n{settings}\n"
            "Raises\n------\nValueError\n    If a setting is unknown or out of bounds.\n\n"
            f"References\n----------\n{references}\n{heading}{examples}"
        )

    @property
    def noise_left(self) -> float:
        """The share of the noise's variance that stays in flat regions, if it is not small."""
        return 0.0

    @property
    def maps(self) -> tuple[Map, ...]:
        """The maps that `apply` returns with these settings."""
        return self.possible_maps

    @property
    def needs_vst(self) -> bool:
        """Whether tiles come with noise of unit variance, and not in image units."""
        return True

    @property
    def keeps_light(self) -> bool:
        """Whether the estimate has the input's local sums. If not, the pipeline restores them."""
        return not self.needs_vst

    def kernels(self, axes: str) -> set[Any]:
        """Those of `kernels.usual_calls` that tiles with these axes will need."""
        return set()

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

    def noise_scale(self, state: State) -> float:
        """The factor by which `fit` corrected the noise's σ."""
        return 1.0

    def label_features(self, name: str, state: State) -> dict[str, dict[int, Any]]:
        """For a map of integers: what to show on hover, by feature and label."""
        return {}

    def local_blocks(self, image: Box, samples: int, axes: str) -> LocalBlocks | None:
        """The blocks that `apply` learns from one by one, if it does.

        Each call then gets one whole block as its box, and always the same tile around it.
        """
        return None

    @abstractmethod
    def halo(self, state: State) -> Shape:
        """How far from a pixel, along the tile's axes, the input can affect it."""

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
