"""Describe the noise of an image."""

import json
from pathlib import Path

from napari_patchwise.cli.options import Reading
from napari_patchwise.io.read import open_image
from napari_patchwise.pipeline.measure import estimate_noise


def describe_noise(source: Path, reading: Reading, as_json: bool) -> str:
    stack = open_image(source, reading.series, reading.axes)
    models = estimate_noise(stack.data, stack.axes if "Y" in stack.axes else None)
    is_named = len(stack.channel_names) == len(models)
    named = list(zip(stack.channel_names if is_named else [""] * len(models), models, strict=True))
    if as_json:
        channels = [
            {"name": name, "sigma": model.sigma, "model": model.model_dump(mode="json")}
            for name, model in named
        ]
        return json.dumps({"format": 1, "axes": stack.axes, "channels": channels}, indent=2)
    return "\n".join(
        f"Channel {index}{f' ({name})' if name else ''}: {model.describe()}"
        for index, (name, model) in enumerate(named)
    )
