"""Denoise many files. Each input ends as an output, a named skip or a named failure."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from napari_patchwise.core.errors import InputError, OutputExistsError, Use
from napari_patchwise.core.progress import Progress, silent
from napari_patchwise.io.batch import plan
from napari_patchwise.io.batch.dispatch import Step, carry_out
from napari_patchwise.io.batch.one_image import ImageWriter, Task
from napari_patchwise.io.batch.outcome import Outcome, failure
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.paths import PathArgument, files_under, split_suffix
from napari_patchwise.io.read import all_series, choose_series
from napari_patchwise.io.streaming.executors import current_client
from napari_patchwise.io.streaming.options import Storage
from napari_patchwise.io.streaming.parts import beside
from napari_patchwise.io.streaming.protection import Inputs
from napari_patchwise.pipeline.fitted import Fitted, Recipe

T = TypeVar("T")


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
    started: Callable[[str], object] | None = None,
) -> list[Outcome]:
    """Denoise files, folders and globs. Running it again does only what is left.

    Parameters
    ----------
    recipe : Recipe or Fitted
        A recipe is fitted afresh to each image. A fit is applied as it is.
    inputs : str, Path or list of them
        Files, folders and globs.
    output : str or Path
        A folder; or the name of one image, for one file or for the numbered planes of one stack.
    storage : Storage, optional
        What is saved, and in what form.
    axes : str, optional
        In place of the files' and the recipe's.
    series : int, optional
        The one series to take from each file. By default each series gets its own output.
    planes : bool, optional
        Take the files of each folder as the numbered planes of one stack.
    format : {"tif", "ome.tif", "ome.zarr"}, optional
        The kind of the outputs in a folder. By default Zarr for Zarr, and TIFF for the rest.
    tile, workers, client, progress
        As for `stream`. Many small images go whole to `workers` processes, or to the cluster's
        workers. Raise `Cancelled` from `progress` to stop the batch.
    report : callable, optional
        Called with each outcome as soon as it is known, such as `Report.add`.
    started : callable, optional
        Called with an outcome's `source` when the work on it begins.

    Returns
    -------
    list of Outcome
        One for each image, and for each input that is none. A failure does not stop the rest.

    Raises
    ------
    ValueError
        If `output` is the folder of the inputs, or names a format that is not written.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> from napari_patchwise import io
    >>> io.write_image("raw/a.tif", io.Stack(np.random.default_rng(0).poisson(20, (32, 32)), "YX"))
    >>> recipe = pw.Recipe(method=pw.Gaussian())
    >>> [outcome.status for outcome in io.denoise_files(recipe, "raw", "denoised")]
    ['written']
    """
    sources = [Path(inputs)] if isinstance(inputs, str | PathLike) else list(map(Path, inputs))
    planned = plan.Plan.of(sources, Path(output), format, planes)
    writer, protected = (
        ImageWriter(recipe, storage or Storage(), axes, tile),
        Inputs(planned.images),
    )
    steps = _Batch(writer, planned, protected, series).steps()
    client, progress, results = client or current_client(), progress or silent, []

    def finish(outcome: Outcome) -> None:
        results.append(outcome)
        for text in outcome.warnings:
            warnings.warn(text, stacklevel=1)
        if report:
            report(outcome)

    carry_out(steps, writer, protected, workers, client, progress, started or str, finish)
    progress(1.0, "Done")
    return results


class _Batch:
    """Opens each file once, and each image once, however many files hold it."""

    def __init__(
        self, writer: ImageWriter, planned: plan.Plan, inputs: Inputs, series: int | None
    ) -> None:
        self._writer, self._plan, self._inputs, self._series = writer, planned, inputs, series
        self._items = {item.sources[0].resolve(): item for item in planned.items}
        self._part_of: dict[Path, str] = {}
        self._owners: dict[Path, str] = {}
        self._reported: set[str] = set()

    def steps(self) -> Iterator[Step]:
        for source, error in self._plan.failed.items():
            yield Step(failure(str(source), None, error))
        sizes = [_size(item) if len(self._items) > 1 else 1 for item in self._items.values()]
        total = sum(sizes)
        for (place, item), size in zip(self._items.items(), sizes, strict=True):
            if place not in self._part_of:
                yield from self._each_series(item, size / total)
            elif item.name not in self._reported:
                skip = Outcome(item.name, None, "skipped", f"part of {self._part_of[place]}")
                yield Step(skip, size / total)
        for path, reason in self._plan.skipped.items():
            owner = not reason.startswith("the same") and self._part_of.get(path.resolve())
            yield Step(Outcome(str(path), None, "skipped", f"part of {owner}" if owner else reason))

    def _each_series(self, item: plan.Item, share: float) -> Iterator[Step]:
        try:
            found, noted = _noting_warnings(lambda: all_series(item.sources))
            files = dict.fromkeys((file for series in found for file in series.files), item.name)
            self._part_of |= files
            self._inputs.add(files)
            if self._series is not None:
                chosen: Sequence[int] = [choose_series(found, self._series)]
            elif len(found) > 1 and self._plan.to_one_file:
                raise InputError(
                    f"It holds {len(found)} series.",
                    Use("series", None, f"to choose one, from 0 to {len(found) - 1}"),
                    "give a folder as the output, to denoise them all",
                )
            else:
                chosen = range(len(found))
        except Exception as error:
            yield Step(failure(item.name, None, error), share)
            return
        series_in = Counter(series.files[0] for series in found)
        for index in chosen:
            series = found[index]
            has_own_file = len(series_in) > 1 and series_in[series.files[0]] == 1
            name, output = self._names(item, series, index, len(found), has_own_file)
            self._reported.add(name)
            work: Task | Outcome
            try:
                stack, more = _noting_warnings(series.open)
                work = replace(self._writer.task(name, stack, index, output), warnings=noted + more)
                self._claim(work)
            except Exception as error:
                work = failure(name, output, error)
            yield Step(work, share / len(chosen))

    def _claim(self, task: Task) -> None:
        for path in self._writer.paths(task).values():
            self._inputs.protect(path)
            if (owner := self._owners.setdefault(path, task.name)) != task.name:
                raise OutputExistsError(f"{path} is already the output for {owner}.")

    def _names(
        self, item: plan.Item, series: Series, index: int, count: int, has_own_file: bool
    ) -> tuple[str, Path]:
        """What to call a series, and its output. A position in a file of its own takes its name."""
        if count == 1 and self._series is None:
            return item.name, item.output
        numbered, file = f"{item.name} (series {index})", series.files[0]
        if self._plan.to_one_file:
            return numbered, item.output
        if not has_own_file or file.is_dir():
            return numbered, beside(item.output, f"s{index}")
        if own := self._items.get(file):
            return own.name, own.output
        return str(file), item.output.with_name(
            split_suffix(file)[0] + split_suffix(item.output)[1]
        )


def _noting_warnings(read: Callable[[], T]) -> tuple[T, tuple[str, ...]]:
    """A reader's warnings wait for its image's outcome, as other images may finish before it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        return read(), tuple(str(own.message) for own in caught)


def _size(item: plan.Item) -> int:
    return 1 + sum(file.stat().st_size for file in files_under(item.sources) if file.exists())
