"""The settings of a run, complete enough to repeat it."""

from functools import cache
from importlib.metadata import version
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from napari_patchwise.methods import METHODS, Method
from napari_patchwise.noise.model import NoiseModel


def _named_method(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    settings = dict(value)
    name = settings.pop("name", None)
    if name not in METHODS:
        raise ValueError(f"name must be one of {', '.join(METHODS)}; got {name!r}")
    return METHODS[name](**settings)


NamedMethod = Annotated[
    Method,
    BeforeValidator(_named_method),
    PlainSerializer(lambda method: {"name": method.command, **method.model_dump(mode="json")}),
]


class Resolved(BaseModel):
    """The settings and the noise that a run used for channels denoised together."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    channels: tuple[int, ...]
    method: NamedMethod
    noise: tuple[NoiseModel, ...]


class Recipe(BaseModel):
    """What was asked for, and in `resolved` a record of what the automatic settings became."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    version: str = Field(default_factory=cache(lambda: version("napari-patchwise")))
    method: NamedMethod
    axes: str | None = None
    span: str | None = None
    spacing: dict[str, float] | None = None
    noise: NoiseModel | tuple[NoiseModel | None, ...] | None = None
    seed: int = 0
    resolved: tuple[Resolved, ...] = ()
