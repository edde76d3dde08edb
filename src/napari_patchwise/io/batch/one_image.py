"""Write the parts of one image's result that earlier runs have not made."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_patchwise.core.digest import digest
from napari_patchwise.core.errors import OTHER_OUTPUT, OVERWRITE, OutputExistsError
from napari_patchwise.core.progress import Cancelled, Progress, portion
from napari_patchwise.diagnostics.residual import examine_sample
from napari_patchwise.io.batch.outcome import Outcome, failure
from napari_patchwise.io.batch.recipes import as_recipe_sees, fit_stack
from napari_patchwise.io.batch.thumbnails import thumbnails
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


@dataclass(frozen=True)
class Task:
    """One image of a batch. It can be sent to another process, which reads the pixels itself."""

    name: str
    stack: Stack
    axes: str
    """To denoise it along."""
    series: int
    output: Path
    warnings: tuple[str, ...] = ()
    """From opening it."""


@dataclass
class ImageWriter:
    """The settings of a batch."""

    settings: Recipe | Fitted
    storage: Storage
    axes: str | None
    tile: int | None
    _identity: dict[tuple[Path, ...], str] = field(default_factory=dict)

    @property
    def recipe(self) -> Recipe:
        return self.settings.recipe if isinstance(self.settings, Fitted) else self.settings

    def task(self, name: str, stack: Stack, series: int, output: Path) -> Task:
        return Task(name, *as_recipe_sees(self.recipe, stack, self.axes), series, output)

    def paths(self, task: Task) -> dict[str, Path]:
        return part_paths(task.output, self._parts(task))

    def write(
        self,
        task: Task,
        inputs: protection.Inputs,
        workers: int | None,
        client: Any,
        progress: Progress,
    ) -> Outcome:
        """Raises only to cancel."""
        try:
            outcome = self._write(task, inputs, workers, client, progress)
        except Cancelled:
            raise
        except Exception as error:
            outcome = failure(task.name, task.output, error)
        return replace(outcome, warnings=task.warnings + outcome.warnings)

    def _parts(self, task: Task) -> dict[str, Stack]:
        return describe_parts(task.stack, self.recipe.method, self.storage)

    def _write(
        self,
        task: Task,
        inputs: protection.Inputs,
        workers: int | None,
        client: Any,
        progress: Progress,
    ) -> Outcome:
        recipe, stack, axes, output = self.recipe, task.stack, task.axes, task.output
        parts, request = self._parts(task), self._request(task)
        missing = self._missing(part_paths(output, parts), request, progress)
        if not missing:
            staging.tidy(output)
            return Outcome(task.name, output, "skipped", "already done", request=request)
        if not partial_path(output).exists():
            needed = protection.least_bytes(output, {part: parts[part] for part in missing})
            protection.check_space(output, needed)
        given = self.settings if isinstance(self.settings, Fitted) else None
        fitted, share = given or earlier_fit(output, request), 0.0
        if fitted is None:
            share = fit_share(recipe.method, stack.data.shape)
            fitted = fit_stack(recipe, stack, axes, workers, portion(progress, 0, share))
        denoising = Denoising(fitted, stack, axes, self.storage, self.tile, request)
        fitted = denoising.adapted(workers)
        denoising = replace(denoising, fitted=fitted, made=frozenset(parts) - missing)
        warning = denoising.write(output, workers, client, portion(progress, share, 1), inputs)
        measured = None if given or recipe.noise is not None else fitted.noise
        result = Result(_as_stored(output, stack.axes), checked_image(stack.data), {}, fitted, None)
        return Outcome(
            task.name,
            output,
            "written",
            evidence=examine_sample(result, axes, _EXAMINED_PIXELS, measured),
            noise=fitted.noise,
            channel_names=stack.channel_names,
            thumbnails=thumbnails(result, axes),
            warnings=(warning,) if warning else (),
            request=request,
        )

    def _request(self, task: Task) -> str:
        """A digest of the input and of all that was asked of it."""
        if isinstance(self.settings, Fitted):
            settings: Any = digest_of_fit(self.settings)
        else:
            # Without defaults, so that a release with a new setting knows its earlier outputs.
            recipe, method = self.recipe.as_asked(), self.recipe.method
            shared = recipe.model_dump(exclude={"version", "method"}, exclude_defaults=True)
            settings = method.command, method.model_dump(exclude_defaults=True), shared
        form = self.storage.model_dump(include={"dtype", "compress", "zarr_version"})
        files, known = task.stack.files, self._identity
        if files not in known:  # the series of a file follow each other
            known = self._identity = {files: identify_files(files)}
        return digest(known[files], task.series, task.axes, settings, form)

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
