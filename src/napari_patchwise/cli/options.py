"""The flags that the commands share."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators
from yaml import YAMLError

from napari_patchwise.core.errors import Use
from napari_patchwise.noise.camera import Camera
from napari_patchwise.pipeline.recipe_file import parse_yaml
from napari_patchwise.pipeline.settings import HotPixels

METHOD = Group("The method", sort_key=1)
IMAGE = Group("The image", sort_key=2)
OUTPUT = Group("The output", sort_key=3)
RUNNING = Group("Running", sort_key=4)

Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]


@Parameter(name="*", group=IMAGE, negative=())
@dataclass(frozen=True)
class Reading:
    axes: str | None = None
    """One letter an axis, in place of the file's: T, C, Z, Y, X, S for RGB, Q for other."""
    series: int | None = None
    """The one series to take from a file that holds several, counted from 0."""


@Parameter(name="*", group=IMAGE)
@dataclass(frozen=True)
class Fitting:
    span: str | None = None
    """The axes that a pixel may draw on, such as YX, ZYX or TYX; for auto also TZYX, CYX and CZYX.
    By default Z where it is named, and for auto time too."""
    spacing: str | None = None
    """The voxel size that 3D patches follow, in place of the file's: Z=0.3,Y=0.1,X=0.1. Z alone is
    in the file's unit."""
    noise: str | None = None
    """The noise, in place of an estimate: a σ; one for each channel, as 20,35; a camera, as
    gain=2,offset=100,read_noise=3; or a file from `noise --json`."""
    camera: Path | None = None
    """A camera's calibration, from the command `camera`."""
    camera_corner: Annotated[str | None, Parameter(metavar="Y,X")] = None
    """The pixel of the sensor at which the images start, if they show only a part of it."""
    hot_pixels: HotPixels = "keep"
    """Whether to remove hot and dead pixels and cosmic rays."""
    strength: float = 1
    """From 0 to 1: the result is the input plus this share of the change."""
    seed: int = 0
    """Seeds the sample that is fitted."""

    def fields(self) -> dict[str, Any]:
        """These flags as fields of a recipe, which checks them."""
        spacing = _pairs(self.spacing, "--spacing") if self.spacing else None
        noise = _noise(self.noise.strip()) if self.noise else {}
        plain = {name: getattr(self, name) for name in ("span", "hot_pixels", "strength", "seed")}
        return {
            **plain,
            "spacing": spacing,
            "camera": _camera(self.camera, self.camera_corner),
            **noise,
        }


@Parameter(name="*", group=OUTPUT, negative=())
@dataclass(frozen=True)
class Batch:
    output: Annotated[Path, Parameter(alias="-o")]
    """A folder, or one image: .tif, .ome.tif or .ome.zarr."""
    format: Literal["tif", "ome.tif", "ome.zarr"] | None = None
    """The kind of the outputs in a folder. By default Zarr for Zarr, and TIFF for the rest."""
    save_recipe: Path | None = None
    """Save the settings as YAML, for `run`."""
    save_fit: Path | None = None
    """Fit the first input alone, use that fit for all, and save it for `run`."""
    planes: Annotated[bool, Parameter(group=IMAGE)] = False
    """Take the files of each folder as the numbered planes of one stack."""
    workers: Annotated[Count, Parameter(group=RUNNING)] = None
    """The number of cores to use; all by default."""
    tile: Annotated[Count, Parameter(group=RUNNING)] = None
    """The side of a tile in pixels. It bounds memory, and does not change the result."""
    scheduler: Annotated[str | None, Parameter(group=RUNNING, metavar="ADDRESS")] = None
    """Run on the dask cluster with this scheduler. Its workers must see the same files."""
    dry_run: Annotated[bool, Parameter(group=RUNNING)] = False
    """List the inputs with their outputs, and write nothing."""
    quiet: Annotated[bool, Parameter(alias="-q", group=RUNNING)] = False
    """Print failures and warnings alone."""


def _pairs(text: str, flag: str) -> dict[str, str]:
    pairs = [re.split("[=:]", pair) for pair in text.split(",")]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"{flag} takes name=value pairs between commas; got {text!r}.")
    return {name.strip().replace("-", "_"): value.strip() for name, value in pairs}


def _camera(path: Path | None, corner: str | None) -> Camera | None:
    if corner is None:
        return Camera.load(path) if path else None
    if not path or not (found := re.fullmatch(r"\s*(\d+)\s*,\s*(\d+)\s*", corner)):
        raise ValueError(f"--camera-corner needs --camera, and a pixel as Y,X; got {corner!r}.")
    return Camera.load(path).crop(int(found[1]), int(found[2]))


def _noise(text: str) -> dict[str, Any]:
    is_inline = text.startswith(("[", "{"))
    if not (is_inline or text.lower().endswith(".json") or os.path.isfile(text)):  # noqa: PTH113
        if "=" in text:
            return {"noise": _pairs(text, "--noise")}
        return {"noise": text.split(",") if "," in text else text}
    try:
        noise = parse_yaml(text) if is_inline else json.loads(Path(text).read_bytes())
    except (ValueError, YAMLError) as error:
        raise ValueError(f"--noise {text} is not valid JSON: {error}") from error
    if isinstance(noise, dict) and "channels" in noise:
        from napari_patchwise.cli.noise import fields_of_report

        return fields_of_report(noise, text)
    return {"noise": noise}


def as_flag(use: Use) -> str:
    """Word a remedy for the command."""
    value = "" if use.value in (None, True) else f" {use.value}"
    return f"pass --{use.option.replace('_', '-')}{value}"
