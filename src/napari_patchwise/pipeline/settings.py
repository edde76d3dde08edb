"""The fields of a recipe: the settings of a run, complete enough to repeat it."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PrivateAttr,
    RootModel,
    field_validator,
    model_serializer,
    model_validator,
)

from napari_patchwise.methods import METHODS, Method
from napari_patchwise.noise.camera import Camera
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.axes import Layout, channel_order

FORMAT = 1
HotPixels = Literal["keep", "remove"]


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


class CameraReference(BaseModel):
    """A camera as a recipe names it. Its file is read when it is first needed."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    file: str | None = None
    corner: tuple[NonNegativeInt, NonNegativeInt] | None = None
    digest: str | None = None
    """Of the maps, so that a file that has changed since is noticed."""
    numbers: dict[Literal["offset", "variance", "gain"], float] = {}
    """In place of a file, for a camera with no maps."""
    _held: list[Camera] = PrivateAttr(default_factory=list)

    @classmethod
    def to(cls, camera: Camera) -> Self:
        file = camera.file and str(camera.file)
        fields: dict[str, Any] = {"file": file, "corner": camera.corner, "digest": camera.digest}
        if not (camera.shape or file):
            fields = {"numbers": {name: float(own) for name, own in camera.arrays.items()}}
        return cls(**fields).holding(camera)

    def holding(self, camera: Camera) -> Self:
        self._held[:] = [camera]
        return self

    def open(self) -> Camera:
        if self._held:
            return self._held[0]
        if self.digest and not self.file:
            raise ValueError("The recipe's camera was never saved. Give the camera again.")
        camera = (
            Camera.load(self.file)
            if self.file
            else Camera(**{str(k): v for k, v in self.numbers.items()})
        )
        if self.digest not in (None, camera.digest):
            raise ValueError(
                f"{self.file} is no longer the recipe's camera. Give the camera again."
            )
        return self.holding(camera.crop(*self.corner) if self.corner else camera).open()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CameraReference) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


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
    camera: CameraReference | None = None
    hot_pixels: HotPixels = "keep"
    strength: float = Field(default=1, ge=0, le=1)
    seed: int = Field(default=0, ge=0, lt=2**63)
    channel_names: tuple[str, ...] = ()
    resolved: tuple[Resolved, ...] = ()

    @model_serializer(mode="wrap")
    def _without_unused_options(self, serialize: Any) -> Any:
        """Digests of stored fits must not change."""
        unused = {"camera": None, "hot_pixels": "keep", "strength": 1}.items()
        return {
            name: own for name, own in serialize(self).items() if (name, own) not in list(unused)
        }

    @field_validator("camera", mode="before")
    @classmethod
    def _camera_reference(cls, value: Any) -> Any:
        if isinstance(value, str | PathLike):
            return {"file": fspath(value)}
        return CameraReference.to(value) if isinstance(value, Camera) else value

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

    def open_camera(self) -> Camera | None:
        return self.camera.open() if self.camera else None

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
