"""Denoise many files. One that fails is named, and the others go on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from napari_patchwise.io import plan
from napari_patchwise.io.identity import files_under, identify_files
from napari_patchwise.io.outputs import final_paths, part_paths
from napari_patchwise.io.read import PathArgument, list_series, open_image
from napari_patchwise.io.recipes import axes_for, fit_stack
from napari_patchwise.io.saving import least_bytes
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.staging import Inputs, check_free, check_space, partial_path
from napari_patchwise.io.storage import Storage
from napari_patchwise.io.streaming import describe_parts, earlier_fit, write_result
from napari_patchwise.pipeline.digest import digest, digest_of_fit
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.pipeline.recipe import Recipe, installed_version
from napari_patchwise.pipeline.recipe_file import explain
from napari_patchwise.team import Cancelled, Progress


@dataclass(frozen=True)
class Outcome:
    """What became of one image of a batch."""

    source: str
    output: Path | None
    status: Literal["written", "skipped", "failed"]
    cause: str = ""


def denoise_files(
    recipe: Recipe | Fitted,
    inputs: PathArgument | Sequence[PathArgument],
    output: PathArgument,
    storage: Storage | None = None,
    *,
    axes: str | None = None,
    series: int | None = None,
    planes: bool = False,
    format: plan.Format | None = None,
    tile: int | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: Progress | None = None,
    report: Callable[[Outcome], object] | None = None,
) -> list[Outcome]:
    """Denoise files, folders and globs. Running it again does only what is left.

    Parameters
    ----------
    recipe
        A `Recipe` is fitted afresh to each image; a `Fitted` is applied as it is.
    output
        A folder; or the name of one image, for one file or for the numbered planes of one stack.
    axes
        In place of the files' and the recipe's.
    series
        The one series to take from each file. By default each series gets its own output.
    planes
        Take the files of each folder as the numbered planes of one stack.
    format
        The kind of the outputs in a folder. By default Zarr for Zarr, and TIFF for the rest.
    progress
        As for `denoise`. Raise `Cancelled` from it to stop the batch.
    report
        Called with each outcome as soon as it is known.
    """
    sources = [Path(inputs)] if isinstance(inputs, str | PathLike) else list(map(Path, inputs))
    output = Path(output)
    images, absent = plan.find_inputs(sources, output)
    # A stack that lacks some of its planes must not be written.
    is_incomplete = absent and plan.names_one_file(output)
    items = [] if is_incomplete else plan.pair(images, output, format, planes)
    batch = _Batch(recipe, storage or Storage(), Inputs(images), axes, tile, workers, client)

    def outcomes() -> Iterator[Outcome]:
        for source, error in absent.items():
            yield Outcome(str(source), None, "failed", explain(error))
        sizes = [_size(item) if len(items) > 1 else 1 for item in items]
        total, done = sum(sizes), 0
        for item, size in zip(items, sizes, strict=True):
            own = _part(progress, done / total, size / total)
            yield from batch.each_series(item, series, plan.names_one_file(output), own)
            done += size

    results = []
    for outcome in outcomes():
        results.append(outcome)
        if report:
            report(outcome)
    if progress:
        progress(1.0, "Done")
    return results


def _size(item: plan.Item) -> int:
    return 1 + sum(file.stat().st_size for file in files_under(item.sources) if file.exists())


def _part(progress: Progress | None, start: float, share: float) -> Progress | None:
    return progress and (lambda fraction, stage: progress(start + share * fraction, stage))


@dataclass
class _Batch:
    recipe: Recipe | Fitted
    storage: Storage
    inputs: Inputs
    axes: str | None
    tile: int | None
    workers: int | None
    client: Any
    #: The input that each output, and each set of files that hold one image, belongs to.
    owners: dict[object, str] = field(default_factory=dict)

    def each_series(
        self, item: plan.Item, series: int | None, to_one_file: bool, progress: Progress | None
    ) -> Iterator[Outcome]:
        try:
            names = list_series(item.sources[0]) if series is None else [""]
            count = len(names)
            if count > 1 and (to_one_file or len(item.sources) > 1):
                raise ValueError(
                    f"It holds {count} series. Choose one with --series, from 0 to {count - 1}, "
                    "or give a folder as the output to denoise them all."
                )
        except (OSError, ValueError) as error:
            yield Outcome(item.name, None, "failed", explain(error))
            return
        for index in range(count):
            chosen = index if count > 1 else series
            name = item.name if chosen is None else f"{item.name} (series {chosen})"
            is_named = chosen is None or to_one_file
            output = item.output if is_named else plan.series_path(item.output, chosen or 0)
            try:
                if count > 1 and item.sources[0].is_dir():
                    # By its own folder, or a plate's wells would all be listed again for each.
                    stack = open_image(item.sources[0] / names[index], None, self.axes)
                else:
                    stack = open_image(item.sources, chosen, self.axes)
                own = _part(progress, index / count, 1 / count)
                outcome = self._denoise(name, stack, chosen or 0, output, own)
            except Cancelled:
                raise
            except Exception as error:
                outcome = Outcome(name, output, "failed", explain(error))
            yield outcome

    def _denoise(
        self, name: str, stack: Stack, series: int, output: Path, progress: Progress | None
    ) -> Outcome:
        # Each file of a multi-file OME-TIFF opens as the whole.
        if (owner := self.owners.setdefault((frozenset(stack.files), series), name)) != name:
            return Outcome(name, None, "skipped", f"part of {owner}")
        recipe = self.recipe.recipe if isinstance(self.recipe, Fitted) else self.recipe
        axes, named = (stack.axes, stack.axes) if self.axes else axes_for(recipe, stack)
        stack = replace(stack, axes=named)
        parts = describe_parts(stack, recipe.method, self.storage, {})
        finals = final_paths(output, parts).values()
        for final in finals:
            self.inputs.protect(final)
            if (owner := self.owners.setdefault(final, name)) != name:
                raise FileExistsError(f"{final} is already the output for {owner}.")
        request = self._request(stack, series, axes)
        made = {path: self._is_made(path, request) for path in part_paths(output, parts).values()}
        if all(made.values()):
            return Outcome(name, output, "skipped", "already done")
        for final in finals:
            if final.exists() and not (made[final] or self.storage.overwrite):
                raise FileExistsError(
                    f"{final} exists, and was not made from this input with this recipe. "
                    "Choose another output, or pass --overwrite."
                )
            check_free(final, overwrite=True)
        if not partial_path(output).exists():
            check_space(output, least_bytes(output, parts))
        fitted = self.recipe if isinstance(self.recipe, Fitted) else earlier_fit(output, request)
        share = 0.0
        if fitted is None:
            share = recipe.method.fit_share / max(math.prod(stack.data.shape) / 512**2, 1)
            fitted = fit_stack(recipe, stack, axes, self.workers, _part(progress, 0, share))
        # What is there is this very result, short of a part that is now asked for.
        replaces = self.storage.overwrite or any(made.values())
        write_result(
            fitted,
            stack,
            axes,
            output,
            self.storage.model_copy(update={"overwrite": replaces}),
            self.tile,
            self.workers,
            self.client,
            _part(progress, share, 1 - share),
            request,
        )
        return Outcome(name, output, "written")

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
        return digest(identify_files(list(stack.files)), series, axes, settings, form)

    def _is_made(self, path: Path, request: str) -> bool:
        """Whether this is the result asked for. --overwrite redoes those of other releases."""
        try:
            record = open_image(path).record if path.exists() else {}
        except (OSError, ValueError):
            return False
        return record.get("request") == request and (
            not self.storage.overwrite or record["recipe"]["version"] == installed_version()
        )
