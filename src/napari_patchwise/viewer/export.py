"""Take a run away: as calibrated files, a script, or a sentence for a paper."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Layer
from pydantic import BaseModel

from napari_patchwise.io import Stack
from napari_patchwise.io.formats.colours import through_polynomial
from napari_patchwise.io.paths import split_suffix
from napari_patchwise.pipeline.fitted import Recipe
from napari_patchwise.pipeline.settings import CameraReference
from napari_patchwise.viewer.calibration import read_layer, value_line
from napari_patchwise.viewer.geometry import Region
from napari_patchwise.viewer.lineage import LINEAGE
from napari_patchwise.viewer.output import file_stem

_SPANNED = {"C": "channels", "T": "frames", "Q": "planes", "Z": "depth"}


def files_for(layers: Sequence[Layer], path: Path) -> dict[Path, tuple[Stack, Recipe | None]]:
    """What to write where: one layer to `path`, or several to `path` with their names added."""
    stem, suffix = split_suffix(path)
    files = {}
    for layer in layers:
        target = path.with_name(f"{stem}_{file_stem(layer.name)}{suffix}") if layers[1:] else path
        if target in files:
            raise ValueError(f"Two layers would both be saved as {target.name}. Rename one.")
        stack, made = read_layer(layer), LINEAGE.get(layer)
        if made:  # the axes of the run, which the user may have typed
            stack = replace(read_layer(layer, made.stack.axes), files=made.stack.files)
        if line := value_line(layer):
            stack = through_polynomial(stack, list(line), np.float32, "stored values")
        files[target] = stack, made.fitted.recipe if made and made.fitted else None
    return files


def python_script(recipe: Recipe, file: Path | None, region: Region | None = None) -> str:
    """A script that repeats the run, from file to file."""
    stem = split_suffix(file)[0] if file else "image"
    given = {"spacing": recipe.spacing, "span": recipe.span, "noise": recipe.noise}
    options = "".join(f"    {name}={_code(value)},\n" for name, value in given.items() if value)
    chosen = recipe.model_dump(include={"hot_pixels", "strength"})
    options += "".join(f"    {name}={value!r},\n" for name, value in chosen.items())
    if recipe.camera:
        options += f"    camera={_camera_code(recipe.camera)},\n"
    source = repr(str(file)) if file else '"image.tif"'
    output = f"{stem}_{recipe.method.command}.ome.tif"
    if region:
        last = (
            f"region = {region!r}\n"
            "result = fitted.apply(stack.data, region=region)\n"
            f"write_image({output!r}, stack.with_crop(result.image, region), result.recipe)\n"
        )
    else:
        last = f"stream(fitted, stack, {output!r})\n"
    return (
        "import napari_patchwise as pw\n"
        f"from napari_patchwise.io import open_image, {'write_image' if region else 'stream'}\n\n"
        f"stack = open_image({source}, axes={recipe.axes!r})\n"
        f"fitted = pw.fit(\n    stack.data,\n    {_code(recipe.method)},\n    axes=stack.axes,\n"
        f"{options}    seed={recipe.seed},\n)\n{last}"
    )


def spanned_in_words(span: str) -> str:
    return " and ".join(_SPANNED[axis] for axis in span[:-2])


def span_in_words(span: str) -> str:
    return {"YX": "plane by plane", "ZYX": "in 3D"}.get(span, f"across {spanned_in_words(span)}")


def methods_sentence(recipe: Recipe) -> str:
    """What was done, with the resolved settings and the papers to cite."""
    method, several = recipe.method, len(recipe.resolved) > 1
    details = []
    for resolved in recipe.resolved:
        settings = ", ".join(
            f"{name.replace('_', ' ')} {value}"
            for name, value in resolved.method.model_dump(exclude_none=True).items()
        )
        noise = " ".join(model.describe() for model in resolved.noise)
        channel = f" for channel {', '.join(map(str, resolved.channels))}" if several else ""
        details.append(f"Settings{channel}: {settings}. {noise}")
    origin = "estimated from the data" if recipe.noise is None else "supplied by the user"
    if recipe.camera:
        details.append("Each pixel was corrected with the camera's calibration.")
    if recipe.hot_pixels == "remove":
        details.append("Hot and dead pixels were replaced by the mean of their neighbours.")
    if recipe.strength < 1:
        details.append(f"The result is the input plus {recipe.strength:.0%} of the change.")
    papers = method.citation.split("; ")
    numbers = ", ".join(str(number) for number in range(1, len(papers) + 1))
    return (
        f"Images were denoised {span_in_words(recipe.span or 'YX')} with the {method.title} method "
        f"[{numbers}] of napari-patchwise {recipe.version} (seed {recipe.seed}), using a noise "
        f"model {origin}. {' '.join(details)}\n\n"
    ) + "".join(f"[{number}] {paper.rstrip('.')}.\n" for number, paper in enumerate(papers, 1))


def _camera_code(camera: CameraReference) -> str:
    if camera.digest and not camera.file:
        raise ValueError("A script needs the camera as a file. Save the camera first.")
    made = f"pw.Camera.load({camera.file!r})" if camera.file else f"pw.Camera(**{camera.numbers!r})"
    return made + (f".crop{camera.corner!r}" if camera.corner else "")


def _code(value: Any) -> str:
    if isinstance(value, BaseModel):
        fields = value.model_dump(exclude_defaults=True).items()
        return f"pw.{type(value).__name__}({', '.join(f'{k}={v!r}' for k, v in fields)})"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_code, value))}]"
    return repr(value)
