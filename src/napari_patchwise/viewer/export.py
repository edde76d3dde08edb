"""Repeat a run outside napari: as a script, or as a command."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from napari_patchwise.io import command_line
from napari_patchwise.io.paths import split_suffix
from napari_patchwise.pipeline.fitted import Recipe
from napari_patchwise.pipeline.settings import CameraReference
from napari_patchwise.viewer.geometry import Region
from napari_patchwise.viewer.output import file_stem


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


def command_for(recipe: Recipe, file: Path | None, region: Region | None = None) -> str:
    if region:
        raise ValueError("The command denoises whole files. Copy a limited run as Python.")
    output = (
        f"{file_stem(split_suffix(file)[0]) if file else 'image'}_{recipe.method.command}.ome.tif"
    )
    return command_line(recipe, [str(file or "image.tif")], output)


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
