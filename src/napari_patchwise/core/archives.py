"""Files of plain arrays: written whole or not at all, and read without running anything."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.errors import OVERWRITE, OutputExistsError

_MOST_BYTES = 2**32


@contextmanager
def written_whole(path: str | os.PathLike[str], overwrite: bool) -> Iterator[Path]:
    """Yield a file to write, which takes the name `path` once that has succeeded."""
    path = Path(path)
    if path.exists() and not overwrite:
        raise OutputExistsError(f"{path} exists.", "choose another name", OVERWRITE)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


def save_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Any], overwrite: bool) -> None:
    with written_whole(path, overwrite) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def load_arrays(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        assert archive.zip
        if sum(member.file_size for member in archive.zip.infolist()) > _MOST_BYTES:
            raise ValueError("it claims more than 4 GiB")
        return dict(archive)
