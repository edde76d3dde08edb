"""The file of a fit: a NumPy .npz archive of one JSON header and plain arrays."""

import os
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from napari_patchwise.core.archives import load_arrays, save_arrays
from napari_patchwise.methods.base import State
from napari_patchwise.noise.camera import Camera
from napari_patchwise.pipeline.channel_fit import ChannelFit
from napari_patchwise.pipeline.preprocess import Preprocessor
from napari_patchwise.pipeline.settings import Settings

_GIVEN = "camera"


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
    conditioners = tuple(fit.preprocessor for fit in fits)
    header = _Header(recipe=recipe, conditioners=conditioners, q_holds_channels=q_holds_channels)
    arrays: dict[str, Any] = {"header": np.frombuffer(header.model_dump_json().encode(), np.uint8)}
    folders = {_GIVEN: recipe.camera.open().arrays} if recipe.camera else {}
    for index, fit in enumerate(fits):
        folders[str(index)] = fit.state
        for sample, camera in enumerate(() if recipe.camera else fit.preprocessor.cameras):
            folders[f"camera {index}.{sample}"] = camera.arrays if camera else {}
    for folder, own in folders.items():
        arrays |= {f"{folder}/{name}": values for name, values in own.items()}
    save_arrays(path, arrays, overwrite)


def load_fit(path: str | os.PathLike[str]) -> tuple[Settings, tuple[ChannelFit, ...], bool]:
    try:
        arrays = load_arrays(path)
        header = _Header.model_validate_json(arrays.pop("header").tobytes())
        folders: dict[str, State] = defaultdict(dict)
        for name, values in arrays.items():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise ValueError(f"its array {name} holds NaN or infinity")
            folders[name.partition("/")[0]][name.partition("/")[2]] = values
        fits = tuple(_channel_fits(header, folders))
    except (ValueError, KeyError, TypeError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path} is not a fit saved by this or an earlier napari-patchwise: {error}"
        ) from error
    return header.recipe, fits, header.q_holds_channels


def _channel_fits(header: _Header, folders: dict[str, State]) -> Iterator[ChannelFit]:
    recipe, given = header.recipe, None
    if reference := recipe.camera:
        given = Camera(**folders[_GIVEN])
        given = reference.holding(
            given.crop(*reference.corner) if reference.corner else given
        ).open()
    pairs = zip(recipe.resolved, header.conditioners, strict=True)
    for index, (resolved, preprocessor) in enumerate(pairs):
        learned = (folders[f"camera {index}.{n}"] for n in range(len(preprocessor.noise)))
        cameras = tuple(given or (Camera(**own) if own else None) for own in learned)
        preprocessor = replace(preprocessor, cameras=cameras if any(cameras) else ())
        if not np.isfinite(preprocessor.levels + preprocessor.origins).all():
            raise ValueError("its typical levels hold NaN or infinity")
        state = folders[str(index)]
        if samples := len(preprocessor.noisy_samples):
            resolved.method.check(state, samples)
        yield ChannelFit(resolved.channels, preprocessor, resolved.method, state, recipe.strength)
