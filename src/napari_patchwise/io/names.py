"""What a path is, judged by its name and without opening an image."""

from __future__ import annotations

import glob
import re
from pathlib import Path

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
#: The module that reads each suffix. It is imported on first use, to keep the start quick.
READERS = {
    **dict.fromkeys((*TIFF_SUFFIXES, ".lsm", ".stk"), "read_tiff"),
    ".zarr": "read_zarr",
    ".png": "read_plain",
    ".npy": "read_plain",
    ".nd2": "read_nd2",
    ".czi": "read_czi",
}
SUFFIXES = tuple(READERS)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in READERS or (is_zarr(path) and path.suffix != ".partial")


def split_suffix(path: Path) -> tuple[str, str]:
    """A name and its suffix, where ".ome.tif" counts as one."""
    length = len(path.suffix) + (4 if path.stem.lower().endswith(".ome") else 0)
    return path.name[: len(path.name) - length], path.name[len(path.name) - length :]


def natural_key(path: Path) -> list[tuple[int, str]]:
    """Sorts plane2 before plane10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [(int(piece) if at % 2 else 0, piece) for at, piece in enumerate(pieces)]


def images_in(source: Path) -> list[Path]:
    """The images that a file, a folder or a glob stands for, in natural order."""
    if source.is_dir() and not is_image(source):
        found = list(source.iterdir())
    elif source.exists():
        return [source]
    elif any(wildcard in str(source) for wildcard in "*?["):
        found = list(map(Path, glob.glob(str(source), recursive=True)))  # noqa: PTH207
        # Not the levels of a Zarr, nor unfinished outputs.
        stores = (".zarr", ".partial")
        found = [path for path in found if not any(up.suffix in stores for up in path.parents)]
    else:
        raise FileNotFoundError(f"{source} does not exist.")
    # macOS leaves a hidden "._name.tif" beside each file on a shared drive.
    images = [path for path in found if is_image(path) and not path.name.startswith(".")]
    if not images:
        raise FileNotFoundError(f"{source} has no image of a known kind ({', '.join(SUFFIXES)}).")
    return sorted(images, key=natural_key)
