"""The files that a path, a folder or a glob stands for. Nothing here opens an image."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from napari_patchwise.io.formats.table import SUFFIXES, is_image

PathArgument = str | PathLike[str]

REPORT = "patchwise-report"
"""Begins the names of the files in which a batch describes itself."""

_LITTER = (".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", ".directory", "@eadir", "icon\r")
# Folders whose files are parts of one image, or of an unfinished one.
_CONTAINERS = (".zarr", ".partial", ".oif.files")


def is_litter(name: str) -> bool:
    """Whether a file manager left this, as macOS leaves "._name.tif" on a shared drive."""
    return name.lower() in _LITTER or name.startswith("._")


def split_suffix(path: Path) -> tuple[str, str]:
    """A name and its suffix, where ".ome.tif" counts as one."""
    length = len(path.suffix) + (4 if path.stem.lower().endswith(".ome") else 0)
    return path.name[: len(path.name) - length], path.name[len(path.name) - length :]


def natural_key(path: Path) -> list[tuple[int, str]]:
    """Sorts plane2 before plane10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [(int(piece) if at % 2 else 0, piece) for at, piece in enumerate(pieces)]


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(name for name in subfolders if not is_litter(name))
            yield from (Path(folder, name) for name in sorted(names) if not is_litter(name))


def expand(source: Path) -> tuple[list[Path], list[Path]]:
    """The images that a file, a folder or a glob stands for, and what else it holds or matches."""
    if source.is_dir() and not is_image(source):
        found = list(source.iterdir())
    elif source.exists():
        return [source], []
    elif any(wildcard in str(source) for wildcard in "*?["):
        found = list(_matches(source))
    else:
        raise FileNotFoundError(f"{source} does not exist.")
    images: list[Path] = []
    others: list[Path] = []
    for path in sorted(found, key=natural_key):
        is_ours = path.suffix == ".partial" or path.name.lstrip(".").startswith(REPORT)
        if not (is_litter(path.name) or is_ours):
            (images if is_image(path) and not path.name.startswith(".") else others).append(path)
    if not images:
        raise FileNotFoundError(f"{source} has no image of a known kind ({', '.join(SUFFIXES)}).")
    return images, others


def _matches(pattern: Path) -> Iterator[Path]:
    # A folder that exists is meant as it is spelt, with any brackets in its name.
    base = next(filter(Path.is_dir, pattern.parents))
    rest = str(pattern.relative_to(base))
    for name in dict.fromkeys(glob.glob(rest, root_dir=base, recursive=True)):  # noqa: PTH207
        path = base / name
        is_inside = any(part.lower().endswith(_CONTAINERS) for part in Path(name).parts[:-1])
        is_searched = "**" in rest and path.is_dir() and not is_image(path)
        if not (is_inside or is_searched):
            yield path
