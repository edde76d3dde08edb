"""Pair the files, folders and globs of a batch with the names of their outputs."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_patchwise.io.names import SUFFIXES, TIFF_SUFFIXES, images_in, is_zarr, split_suffix
from napari_patchwise.io.outputs import is_zarr_output

Format = Literal["tif", "ome.tif", "ome.zarr"]


@dataclass(frozen=True)
class Item:
    """One file, or the planes of one stack, and where its result goes."""

    name: str
    sources: tuple[Path, ...]
    output: Path


def names_one_file(output: Path) -> bool:
    """Whether the output is meant as an image, and not as a folder for images."""
    if output.suffix.lower() not in (*SUFFIXES, ".jpg", ".jpeg", ".h5"):
        return False
    is_zarr_output(output)  # refuses the kinds that are only read
    return True


def find_inputs(inputs: Sequence[Path], output: Path) -> tuple[list[Path], dict[Path, OSError]]:
    """The images that the inputs stand for, each once, and the inputs that stand for none."""
    found: dict[Path, Path] = {}
    failures = {}
    for source in inputs:
        if source.is_dir() and not is_zarr(source) and source.resolve() == output.resolve():
            raise ValueError(f"{output} is the folder of the inputs. Choose another output.")
        try:
            images = images_in(source)
        except OSError as error:
            failures[source] = error
            continue
        for image in images:
            # A second run must not take the first one's results for inputs.
            if "**" not in str(source) or not image.resolve().is_relative_to(output.resolve()):
                found.setdefault(image.resolve(), image)
    return list(found.values()), failures


def pair(images: list[Path], output: Path, format: Format | None, planes: bool) -> list[Item]:
    """Outputs keep their inputs' names."""
    if not images:
        return []
    if names_one_file(output):
        if format and format.replace("ome.zarr", "zarr") not in split_suffix(output)[1].lower():
            raise ValueError(f"--format is for a folder of outputs. {output} names its own format.")
        name = images[0] if len(images) == 1 else images[0].parent
        return [Item(str(name), tuple(images), output)]
    places = [Path(os.path.abspath(image)) for image in images]  # noqa: PTH100 - keeps links
    groups: dict[Path, list[Path]] = {}
    for place, image in zip(places, images, strict=True):
        groups.setdefault(place.parent if planes else place, []).append(image)
    # Inputs of one name from several folders keep the subfolders that tell them apart.
    is_flat = len({place.name.lower() for place in groups}) == len(groups)
    root = None if is_flat else os.path.commonpath([place.parent for place in groups])

    def target(place: Path, keep_suffix: bool) -> Path:
        folder = output / place.parent.relative_to(root) if root else output
        stem = place.name if keep_suffix or planes else split_suffix(place)[0]
        return folder / (stem + _suffix(groups[place][0], format))

    # a.png and a.tif would both become a.tif.
    uses = Counter(target(place, False) for place in groups)
    return [
        Item(
            str(sources[0].parent if planes else sources[0]),
            tuple(sources),
            target(place, uses[target(place, False)] > 1),
        )
        for place, sources in groups.items()
    ]


def _suffix(source: Path, format: Format | None) -> str:
    if format:
        return f".{format}"
    if source.suffix.lower() in (*TIFF_SUFFIXES, ".zarr"):
        return split_suffix(source)[1]
    return ".ome.zarr" if source.is_dir() else ".tif"


def series_path(output: Path, series: int) -> Path:
    stem, suffix = split_suffix(output)
    return output.with_name(f"{stem}_s{series}{suffix}")
