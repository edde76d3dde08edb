"""Denoise many files. Each input ends as an output, a named skip or a named failure."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from napari_patchwise.core.errors import InputError, Use, explain
from napari_patchwise.core.progress import Cancelled, Progress, portion
from napari_patchwise.diagnostics.residual import Evidence
from napari_patchwise.io.batch import plan
from napari_patchwise.io.batch.one_image import ImageWriter
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.paths import PathArgument, files_under, split_suffix
from napari_patchwise.io.read import all_series, choose_series
from napari_patchwise.io.streaming.options import Storage
from napari_patchwise.io.streaming.parts import beside
from napari_patchwise.io.streaming.protection import Inputs
from napari_patchwise.pipeline.fitted import Fitted, Recipe


@dataclass(frozen=True)
class Outcome:
    """What became of one input of a batch.

    Attributes
    ----------
    source : str
        The file, with its series if it has several.
    output : Path or None
        Where its result is, or was to go.
    status : {"written", "skipped", "failed"}
    cause : str
        Why it was skipped, or why it failed.
    error : Exception or None
        What a failure raised.
    evidence : tuple of Evidence
        For each channel of an image that was written, as from `examine`.

    Examples
    --------
    >>> import napari_patchwise as pw
    >>> from napari_patchwise import io
    >>> (outcome,) = io.denoise_files(pw.Recipe(method=pw.Auto()), "absent.tif", "denoised")
    >>> outcome.status, outcome.cause
    ('failed', 'absent.tif does not exist.')
    """

    source: str
    output: Path | None
    status: Literal["written", "skipped", "failed"]
    cause: str = ""
    error: Exception | None = field(default=None, compare=False, repr=False)
    evidence: tuple[Evidence, ...] = field(default=(), compare=False, repr=False)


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
        As for `stream`. Raise `Cancelled` from `progress` to stop the batch.
    report : callable, optional
        Called with each outcome as soon as it is known.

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
    output = Path(output)
    found, to_one_file = plan.find_inputs(sources, output), plan.names_one_file(output)
    items = plan.pair(found.images, output, format, planes)
    if found.failed and to_one_file:  # a stack that lacks some of its planes must not be written
        found.skipped |= dict.fromkeys(found.images, "other planes of its stack are missing")
        items = []
    writer = ImageWriter(
        recipe, storage or Storage(), Inputs(found.images), axes, tile, workers, client
    )
    results = []
    for outcome in _Batch(writer, items, series, to_one_file).outcomes(found, progress):
        results.append(outcome)
        if report:
            report(outcome)
    if progress:
        progress(1.0, "Done")
    return results


class _Batch:
    """Opens each file once, and each image once, however many files hold it."""

    def __init__(
        self, writer: ImageWriter, items: list[plan.Item], series: int | None, to_one_file: bool
    ) -> None:
        self._writer, self._series, self._to_one_file = writer, series, to_one_file
        self._items = {item.sources[0].resolve(): item for item in items}
        self._part_of: dict[Path, str] = {}
        self._reported: set[str] = set()

    def outcomes(self, found: plan.Found, progress: Progress | None) -> Iterator[Outcome]:
        for source, error in found.failed.items():
            yield _failure(str(source), None, error)
        sizes = [_size(item) if len(self._items) > 1 else 1 for item in self._items.values()]
        total, done = sum(sizes), 0
        for (place, item), size in zip(self._items.items(), sizes, strict=True):
            if place not in self._part_of:
                yield from self._each_series(
                    item, portion(progress, done / total, (done + size) / total)
                )
            elif item.name not in self._reported:
                yield Outcome(item.name, None, "skipped", f"part of {self._part_of[place]}")
            done += size
        for path, reason in found.skipped.items():
            owner = not reason.startswith("the same") and self._part_of.get(path.resolve())
            yield Outcome(str(path), None, "skipped", f"part of {owner}" if owner else reason)

    def _each_series(self, item: plan.Item, progress: Progress) -> Iterator[Outcome]:
        try:
            found = all_series(item.sources)
            files = dict.fromkeys((file for series in found for file in series.files), item.name)
            self._part_of |= files
            self._writer.inputs.add(files)
            if self._series is not None:
                chosen: Sequence[int] = [choose_series(found, self._series)]
            elif len(found) > 1 and self._to_one_file:
                raise InputError(
                    f"It holds {len(found)} series.",
                    Use("series", None, f"to choose one, from 0 to {len(found) - 1}"),
                    "give a folder as the output, to denoise them all",
                )
            else:
                chosen = range(len(found))
        except Exception as error:
            yield _failure(item.name, None, error)
            return
        series_in = Counter(series.files[0] for series in found)
        for done, index in enumerate(chosen):
            series = found[index]
            has_own_file = len(series_in) > 1 and series_in[series.files[0]] == 1
            name, output = self._names(item, series, index, len(found), has_own_file)
            self._reported.add(name)
            step = portion(progress, done / len(chosen), (done + 1) / len(chosen))
            try:
                evidence = self._writer.write(name, series.open(), index, output, step)
            except Cancelled:
                raise
            except Exception as error:
                yield _failure(name, output, error)
            else:
                skipped = Outcome(name, output, "skipped", "already done")
                yield (
                    skipped
                    if evidence is None
                    else Outcome(name, output, "written", evidence=evidence)
                )

    def _names(
        self, item: plan.Item, series: Series, index: int, count: int, has_own_file: bool
    ) -> tuple[str, Path]:
        """What to call a series, and its output. A position in a file of its own takes its name."""
        if count == 1 and self._series is None:
            return item.name, item.output
        numbered, file = f"{item.name} (series {index})", series.files[0]
        if self._to_one_file:
            return numbered, item.output
        if not has_own_file or file.is_dir():
            return numbered, beside(item.output, f"s{index}")
        if own := self._items.get(file):
            return own.name, own.output
        return str(file), item.output.with_name(
            split_suffix(file)[0] + split_suffix(item.output)[1]
        )


def _failure(name: str, output: Path | None, error: Exception) -> Outcome:
    # The traceback would keep every failed image in memory.
    return Outcome(name, output, "failed", explain(error), error.with_traceback(None))


def _size(item: plan.Item) -> int:
    return 1 + sum(file.stat().st_size for file in files_under(item.sources) if file.exists())
