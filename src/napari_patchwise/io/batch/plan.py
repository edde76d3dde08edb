"""Find the images of a batch, and pair them with the names of their outputs."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from napari_patchwise.core.errors import OTHER_OUTPUT, InputError
from napari_patchwise.io.formats.table import SUFFIXES, TIFF_SUFFIXES, is_image, is_zarr
from napari_patchwise.io.paths import expand, split_suffix
from napari_patchwise.io.streaming.parts import is_zarr_output, stored_record

Format = Literal["tif", "ome.tif", "ome.zarr"]


@dataclass(frozen=True)
class Item:
    """One file, or the planes of one stack, and where its result goes."""

    name: str
    sources: tuple[Path, ...]
    output: Path


@dataclass
class Plan:
    """What the inputs of a batch stand for, from their names alone."""

    to_one_file: bool
    images: list[Path] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    failed: dict[Path, OSError] = field(default_factory=dict)
    skipped: dict[Path, str] = field(default_factory=dict)
    """With the reason for each."""

    @classmethod
    def of(
        cls, inputs: Sequence[Path], output: Path, format: Format | None, planes: bool = False
    ) -> "Plan":
        plan = _find_inputs(inputs, output)
        plan.items = _pair(plan.images, output, format, planes)
        if plan.failed and plan.to_one_file:  # a stack that lacks planes must not be written
            plan.skipped |= dict.fromkeys(plan.images, "other planes of its stack are missing")
            plan.items = []
        return plan


def names_one_file(output: Path) -> bool:
    """Whether the output is meant as an image, and not as a folder for images."""
    if output.suffix.lower() not in SUFFIXES:
        return False
    is_zarr_output(output)  # refuses the kinds that are only read
    return True


def _find_inputs(inputs: Sequence[Path], output: Path) -> Plan:
    found, destination = Plan(names_one_file(output)), output.resolve()
    by_place: dict[Path, Path] = {}
    for source in inputs:
        if source.is_dir() and not is_zarr(source) and source.resolve() == destination:
            raise InputError(f"{output} is the folder of the inputs.", OTHER_OUTPUT)
        try:
            images, others = expand(source)
        except OSError as error:
            found.failed[source] = error
            continue
        for image in images:
            if (first := by_place.setdefault(image.resolve(), image)).name != image.name:
                found.skipped[image] = f"the same file as {first}"
        found.skipped |= {own: _why_not(own) for own in others if own.resolve() != destination}
    named = {source.resolve() for source in inputs}
    found.skipped = {
        path: reason
        for path, reason in found.skipped.items()
        if reason.startswith("the same")
        or not (path.resolve() in named or path.resolve() in by_place)
    }
    # A second run must not take the first one's results for inputs, unless it has no others.
    results = {place for place in by_place if _is_result_in(destination, place)}
    if len(results) == len(by_place):
        results = set()
    found.skipped |= {
        own: "an earlier result" for place, own in by_place.items() if place in results
    }
    found.images = [own for place, own in by_place.items() if place not in results]
    return found


def _why_not(path: Path) -> str:
    if is_image(path):
        return "a hidden file"
    return "a folder, which ** in a glob reaches" if path.is_dir() else "not of a known kind"


def _is_result_in(output: Path, path: Path) -> bool:
    if names_one_file(output):
        is_there = path.parent == output.parent and path.name.startswith(split_suffix(output)[0])
    else:
        is_there = path.is_relative_to(output)
    return is_there and "request" in stored_record(path)


def _pair(images: list[Path], output: Path, format: Format | None, planes: bool) -> list[Item]:
    """Outputs keep their inputs' names."""
    if not images:
        return []
    if names_one_file(output):
        if format and format.replace("ome.zarr", "zarr") not in split_suffix(output)[1].lower():
            raise InputError(f"A format is for a folder of outputs. {output} names its own format.")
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
