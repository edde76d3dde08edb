"""The file of a fit: a NumPy .npz archive of one JSON header and plain arrays."""

import os
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from napari_patchwise.core.errors import OVERWRITE, OutputExistsError
from napari_patchwise.pipeline.channel_fit import ChannelFit
from napari_patchwise.pipeline.preprocess import Preprocessor
from napari_patchwise.pipeline.settings import Settings

_MOST_BYTES = 2**32


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    format: Literal[1] = 1
    recipe: Settings
    conditioners: tuple[Preprocessor, ...]
    q_holds_channels: bool


def save_fit(
    path: str | os.PathLike[str],
    recipe: Settings,
    fits: Sequence[ChannelFit],
    q_holds_channels: bool,
    overwrite: bool,
) -> None:
    path = Path(path)
    if path.exists() and not overwrite:
        raise OutputExistsError(f"{path} exists.", "choose another name", OVERWRITE)
    conditioners = tuple(fit.preprocessor for fit in fits)
    header = _Header(recipe=recipe, conditioners=conditioners, q_holds_channels=q_holds_channels)
    arrays: dict[str, Any] = {"header": np.frombuffer(header.model_dump_json().encode(), np.uint8)}
    for index, fit in enumerate(fits):
        arrays |= {f"{index}/{name}": values for name, values in fit.state.items()}
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder, "fit.npz")
        np.savez(partial, **arrays)
        partial.replace(path)


def load_fit(path: str | os.PathLike[str]) -> tuple[Settings, tuple[ChannelFit, ...], bool]:
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                assert archive.zip
                if sum(member.file_size for member in archive.zip.infolist()) > _MOST_BYTES:
                    raise ValueError("it claims more than 4 GiB")
                arrays = dict(archive)
            header = _Header.model_validate_json(arrays.pop("header").tobytes())
            fits = tuple(
                ChannelFit(
                    resolved.channels,
                    preprocessor,
                    resolved.method,
                    {
                        name.partition("/")[2]: values
                        for name, values in arrays.items()
                        if name.startswith(f"{index}/")
                    },
                )
                for index, (resolved, preprocessor) in enumerate(
                    zip(header.recipe.resolved, header.conditioners, strict=True)
                )
            )
            for name, values in arrays.items():
                if values.dtype.kind == "f" and not np.isfinite(values).all():
                    raise ValueError(f"its array {name} holds NaN or infinity")
            for fit in fits:
                if not np.isfinite(fit.preprocessor.levels).all():
                    raise ValueError("its typical levels hold NaN or infinity")
                if samples := len(fit.preprocessor.noisy_samples):
                    fit.method.check(fit.state, samples)
        except (
            ValueError,
            KeyError,
            TypeError,
            EOFError,
            MemoryError,
            zipfile.BadZipFile,
        ) as error:
            raise ValueError(
                f"{path} is not a fit saved by this or an earlier napari-patchwise: {error}"
            ) from error
    return header.recipe, fits, header.q_holds_channels
