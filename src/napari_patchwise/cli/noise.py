"""The noise report: print it, and read it back for --noise."""

import json
import math
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from napari_patchwise.core.errors import explain
from napari_patchwise.io.read import open_image
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.measure import estimate_noise

# A report that was rounded by hand or by a spreadsheet still agrees with itself.
_SIGMA_TOLERANCE = 0.005


class _Channel(BaseModel):
    name: str = ""
    sigma: float | None = None
    model: NoiseModel


class _Report(BaseModel):
    format: Literal[1] = 1
    axes: str = ""
    channels: list[_Channel]


def describe_noise(source: Path, series: int | None, axes: str | None, as_json: bool) -> str:
    stack = open_image(source, series, axes)
    models = estimate_noise(stack.data, stack.axes if "Y" in stack.axes else None)
    is_named = len(stack.channel_names) == len(models)
    named = list(zip(stack.channel_names if is_named else [""] * len(models), models, strict=True))
    if as_json:
        channels = [_Channel(name=name, sigma=model.sigma, model=model) for name, model in named]
        report = _Report(axes=stack.axes, channels=channels)
        return json.dumps(report.model_dump(mode="json"), indent=2)
    return "\n".join(
        f"Channel {index}{f' ({name})' if name else ''}: {model.describe()}"
        for index, (name, model) in enumerate(named)
    )


def fields_of_report(content: Any, source: str) -> dict[str, Any]:
    """A recipe's `noise` and `channel_names`."""
    try:
        channels = _Report.model_validate(content).channels
    except ValidationError as error:
        raise ValueError(f"{source} is not a valid noise report: {explain(error)}") from error
    for index, channel in enumerate(channels):
        stated, implied = channel.sigma, channel.model.sigma
        if stated is not None and not math.isclose(stated, implied, rel_tol=_SIGMA_TOLERANCE):
            raise ValueError(
                f"In {source}, channel {index} has sigma {stated:g}, but its model gives "
                f"{implied:g}. Edit the model and delete sigma, or pass the σ itself to --noise."
            )
    names = [channel.name for channel in channels]
    return {"noise": [own.model for own in channels], "channel_names": names if any(names) else ()}
