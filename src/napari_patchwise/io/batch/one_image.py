"""Write the parts of one image's result that earlier runs have not made."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_patchwise.core.digest import digest
from napari_patchwise.core.errors import OTHER_OUTPUT, OVERWRITE, OutputExistsError
from napari_patchwise.core.progress import Progress, portion
from napari_patchwise.diagnostics.residual import Evidence, examine_sample
from napari_patchwise.io.batch.recipes import as_recipe_sees, fit_stack
from napari_patchwise.io.lazy_arrays import Transposed
from napari_patchwise.io.read import open_image
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.streaming import checksum, protection, staging
from napari_patchwise.io.streaming.identity import identify_files
from napari_patchwise.io.streaming.options import Storage
from napari_patchwise.io.streaming.parts import IMAGE, part_paths, partial_path, stored_record
from napari_patchwise.io.streaming.stream import Denoising, describe_parts, earlier_fit
from napari_patchwise.pipeline.fitted import Fitted, Recipe, Result, digest_of_fit
from napari_patchwise.pipeline.fitting import fit_share
from napari_patchwise.pipeline.settings import installed_version
from napari_patchwise.pipeline.source import checked_image

_EXAMINED_PIXELS = 2**17


@dataclass
class ImageWriter:
    """The settings of a batch."""

    recipe: Recipe | Fitted
    storage: Storage
    inputs: protection.Inputs
    axes: str | None
    tile: int | None
    workers: int | None
    client: Any
    _owners: dict[Path, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._identify = lru_cache(1)(identify_files)  # the series of a file follow each other

    def write(
        self, name: str, stack: Stack, series: int, output: Path, progress: Progress
    ) -> tuple[Evidence, ...] | None:
        """Returns the evidence for each channel, or None if all of it was there already."""
        recipe = self.recipe.recipe if isinstance(self.recipe, Fitted) else self.recipe
        stack, axes = as_recipe_sees(recipe, stack, self.axes)
        parts = describe_parts(stack, recipe.method, self.storage)
        paths = part_paths(output, parts)
        for path in paths.values():
            self.inputs.protect(path)
            if (owner := self._owners.setdefault(path, name)) != name:
                raise OutputExistsError(f"{path} is already the output for {owner}.")
        request = self._request(stack, series, axes)
        missing = self._missing(paths, request, progress)
        if not missing:
            staging.tidy(output)
            return None
        if not partial_path(output).exists():
            needed = protection.least_bytes(output, {part: parts[part] for part in missing})
            protection.check_space(output, needed)
        fitted = self.recipe if isinstance(self.recipe, Fitted) else earlier_fit(output, request)
        share = 0.0
        if fitted is None:
            share = fit_share(recipe.method, stack.data.shape)
            fitted = fit_stack(recipe, stack, axes, self.workers, portion(progress, 0, share))
        denoising = Denoising(fitted, stack, axes, self.storage, self.tile, request)
        fitted = denoising.adapted(self.workers)
        denoising = replace(denoising, fitted=fitted, made=frozenset(parts) - missing)
        denoising.write(output, self.workers, self.client, portion(progress, share, 1), self.inputs)
        is_measured = isinstance(self.recipe, Recipe) and recipe.noise is None
        result = Result(_as_stored(output, stack.axes), checked_image(stack.data), {}, fitted, None)
        return examine_sample(result, axes, _EXAMINED_PIXELS, fitted.noise if is_measured else None)

    def _request(self, stack: Stack, series: int, axes: str) -> str:
        """A digest of the input and of all that was asked of it."""
        if isinstance(self.recipe, Fitted):
            settings: Any = digest_of_fit(self.recipe)
        else:
            # Without defaults, so that a release with a new setting knows its earlier outputs.
            recipe, method = self.recipe.as_asked(), self.recipe.method
            shared = recipe.model_dump(exclude={"version", "method"}, exclude_defaults=True)
            settings = method.command, method.model_dump(exclude_defaults=True), shared
        form = self.storage.model_dump(include={"dtype", "compress", "zarr_version"})
        return digest(self._identify(stack.files), series, axes, settings, form)

    def _missing(self, paths: Mapping[str, Path], request: str, progress: Progress) -> set[str]:
        """The parts to write. Raises if something else has the name of one."""
        records = {name: stored_record(path) for name, path in paths.items()}
        made = {name for name, record in records.items() if record.get("request") == request}
        # Another release may give other pixels, which a new residual would not match.
        current = {
            name for name in made if records[name]["recipe"]["version"] == installed_version()
        }
        if self.storage.overwrite:
            made = {
                name
                for name in current
                if checksum.is_intact(paths[name], lambda: progress(0, "Checking"))
            }
        if IMAGE not in made:  # its labels go with it
            made = {name for name in made if paths[IMAGE] not in paths[name].parents}
        missing = set(paths) - made
        for path in (paths[name] for name in sorted(missing, key=IMAGE.__ne__)):
            protection.check_free(path, overwrite=True)
            if path.exists() and not self.storage.overwrite:
                cause = f"{path} exists, and was not made from this input with this recipe."
                raise OutputExistsError(cause, OTHER_OUTPUT, OVERWRITE)
        if missing and made - current:
            cause = (
                f"{paths[min(made - current)]} is from another release, so no part can be added."
            )
            raise OutputExistsError(cause, OTHER_OUTPUT, OVERWRITE)
        return missing


def _as_stored(output: Path, axes: str) -> Any:
    """An output's pixels in the order of its input, which a TIFF may not have kept."""
    stored = open_image(output)
    if stored.axes == axes:
        return stored.data
    ours, theirs = (
        np.argsort(list(own.replace("S", "C")), kind="stable") for own in (axes, stored.axes)
    )
    return Transposed(stored.data, theirs[np.argsort(ours)].tolist(), output)
