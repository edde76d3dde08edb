"""The fields of a recipe: the settings of a run, complete enough to repeat it."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    RootModel,
    field_validator,
    model_validator,
)

from napari_patchwise.methods import METHODS, Method
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.axes import Layout, channel_order

FORMAT = 1


@cache
def installed_version() -> str:
    return version("napari-patchwise")


def _named_method(value: Any) -> Any:
    if isinstance(value, Method):
        return value
    settings = dict(value) if isinstance(value, dict) else {"name": value}
    name = settings.pop("name", None)
    command = name.lower().replace("-", "") if isinstance(name, str) else None
    if command not in METHODS:
        raise ValueError(f"name must be one of {', '.join(METHODS)}")
    words = {key: text.lower() for key, text in settings.items() if isinstance(text, str)}
    return METHODS[command].model_validate(settings | words)


def _model_or_sigma(value: Any) -> Any:
    if isinstance(value, dict) and set(value) == {"sigma"}:
        value = value["sigma"]
    if not isinstance(value, str | int | float):
        return value
    try:
        sigma = float(value)
    except ValueError:
        raise ValueError(f"must be a σ such as 2.5, a model, or null; got {value!r}") from None
    return NoiseModel.gaussian(sigma)


NamedMethod = Annotated[
    Method,
    BeforeValidator(_named_method),
    PlainSerializer(lambda method: {"name": method.command, **method.model_dump(mode="json")}),
]
_OneNoise = Annotated[NoiseModel | None, BeforeValidator(_model_or_sigma)]


class Resolved(BaseModel):
    """The settings and the noise that a run used for channels denoised together."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    channels: tuple[int, ...]
    method: NamedMethod
    noise: tuple[NoiseModel, ...]


class Settings(BaseModel):
    """What was asked for, and in `resolved` a record of what the automatic settings became."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = Field(default=FORMAT, ge=1)
    version: str = Field(default_factory=installed_version)
    method: NamedMethod
    axes: str | None = None
    span: str | None = None
    spacing: dict[str, float] | None = None
    noise: NoiseModel | tuple[NoiseModel | None, ...] | None = None
    seed: int = Field(default=0, ge=0, lt=2**63)
    channel_names: tuple[str, ...] = ()
    resolved: tuple[Resolved, ...] = ()

    @field_validator("format")
    @classmethod
    def _known_format(cls, number: int) -> int:
        if number > FORMAT:
            raise ValueError(f"{number} is from a later napari-patchwise; upgrade to read it")
        return number

    @field_validator("noise", mode="before")
    @classmethod
    def _noise_models(cls, value: Any) -> Any:
        # Validated apart, as the errors of a union list every alternative.
        if value is None or isinstance(value, NoiseModel):
            return value
        if isinstance(value, list | tuple):
            return RootModel[tuple[_OneNoise, ...]].model_validate(value).root
        return RootModel[_OneNoise].model_validate(value).root

    @field_validator("axes", "span")
    @classmethod
    def _upper_case(cls, letters: str | None) -> str | None:
        return letters.strip().upper() or None if letters else None

    @field_validator("spacing")
    @classmethod
    def _upper_case_keys(cls, steps: dict[str, float] | None) -> dict[str, float] | None:
        return steps and {axis.upper(): step for axis, step in steps.items()}

    @model_validator(mode="after")
    def _possible_layout(self) -> Self:
        axes = self.axes or "CTQZYX"
        Layout.of((1,) * max(len(axes), 2), axes, self.span, self.spacing, method=self.method)
        return self

    def as_asked(self) -> Self:
        """The settings alone. A 3D run that knew no spacing keeps the equal steps that it used."""
        spacing = self.spacing
        if self.resolved and "Z" in (self.span or "") and not spacing:
            spacing = dict.fromkeys("ZYX", 1.0)
        return self.model_copy(update={"spacing": spacing, "resolved": ()})

    def for_channels(self, names: Sequence[str]) -> Self:
        """These settings for an image with these channels, with the noise matched by name."""
        if not isinstance(self.noise, tuple) or len(self.noise) != len(self.channel_names):
            return self
        order = channel_order(self.channel_names, names)
        noise = self.noise if order is None else tuple(self.noise[index] for index in order)
        return self.model_copy(update={"noise": noise, "channel_names": tuple(names)})
