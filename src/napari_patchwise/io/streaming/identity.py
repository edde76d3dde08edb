"""Tell whether an input is still the one that an output was made from."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_patchwise.core.digest import digest
from napari_patchwise.io.paths import files_under
from napari_patchwise.io.sources import files_of
from napari_patchwise.io.stack import Stack
from napari_patchwise.pipeline.source import is_lazy

# Up to this size a copy is recognised by its content. Above it, reading would take too long.
_MOST_BYTES_TO_HASH = 64 << 20


def identify_files(paths: Sequence[Path]) -> str:
    """A digest of the content of small inputs, and of the places, sizes and dates of large ones."""
    listing, size = hashlib.sha256(), 0
    for file in files_under(paths):
        status = file.stat()
        size += status.st_size
        listing.update(os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns}\n"))
    if size > _MOST_BYTES_TO_HASH:
        return listing.hexdigest()
    contents = hashlib.sha256()
    for file in files_under(paths):
        with file.open("rb") as content:
            contents.update(hashlib.file_digest(content, "sha256").digest())
    return contents.hexdigest()


def identify(stack: Stack) -> str:
    """A digest of a stack's pixels: by its files if it has any, else by reading them."""
    data = stack.data
    files = files_of(stack)
    if isinstance(data, np.ndarray) and not files:
        pixels = hashlib.sha256()
        for piece in np.nditer(data, ["external_loop", "buffered"], order="C", buffersize=1 << 18):
            pixels.update(np.asarray(piece).tobytes())
        return digest(data.shape, data.dtype.str, pixels.hexdigest())
    # Files do not say which view of them this is, and a dask name says nothing of content.
    samples = hashlib.sha256()
    for fraction in (0, 0.5, 1):
        corner = [max(round(n * fraction) - 1, 0) for n in data.shape]
        sides = [
            slice(max(at - 63, 0), at + 64) if letter in "YXS" else at
            for at, letter in zip(corner, stack.axes, strict=True)
        ]
        samples.update(np.asarray(data[tuple(sides)]).tobytes())
    # A dask array of two layers only wraps its file, under a name that may be random.
    is_derived = is_lazy(data) and (not files or len(data.dask.layers) > 2)
    origin = identify_files(files), data.name if is_derived else None
    return digest(data.shape, data.dtype.str, origin, samples.hexdigest())
