"""The mean intensities of regions, as ΔF/F, as rows and as CSV."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.archives import written_whole
from napari_patchwise.core.arrays import Doubles
from napari_patchwise.diagnostics.tables import csv_pieces

AXIS_NAMES = {"T": "frame", "Z": "plane", "C": "channel", "S": "colour", "Q": "index"}
_ROWS_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Traces:
    """What `measure_regions` found. Each array has the shape (regions, *axes).

    Attributes
    ----------
    regions : tuple
        The labels, or the names of the masks.
    axes : str
        The image's axes that remain.
    along : str
        The one of them that a trace runs along, or "" if there is none.
    pixels : ndarray
        How many finite pixels each mean is over. Where there are none, the values are NaN.
    raw, error : ndarray
        The mean of the raw data, and its standard error under the noise model.
    denoised : ndarray or None
        The mean of the result, if one was given.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> movie = np.repeat([110, 110, 120], 64).reshape(3, 8, 8)
    >>> traces = pw.measure_regions(movie, np.ones((8, 8), int), axes="TYX", noise=4)
    >>> traces.relative(slice(0, 2), dark=100).raw.tolist()
    [[0.0, 0.0, 1.0]]
    >>> traces.save("traces.csv")
    """

    regions: tuple[Any, ...]
    axes: str
    along: str
    pixels: Any
    raw: Doubles
    error: Doubles
    denoised: Doubles | None
    is_relative: bool = False
    scales: Mapping[str, tuple[str, Sequence[Any]]] = field(default_factory=dict)
    """For an axis: a heading, and the time, depth or name at each index."""

    @property
    def position(self) -> int:
        """Of `along` in the arrays. Of several unnamed axes, it is the longest."""
        if not self.along:
            raise ValueError("This needs an axis besides Y and X.")
        axes = (at for at, letter in enumerate(self.axes, 1) if letter == self.along)
        return max(axes, key=self.raw.shape.__getitem__)

    def relative(self, baseline: slice | None = None, dark: float = 0) -> Self:
        """These traces as ΔF/F: (F − F₀) / (F₀ − dark). The errors allow for that of F₀.

        Parameters
        ----------
        baseline
            The frames whose mean is F₀. By default F₀ is the median of each trace.
        dark
            The intensity with no light: the camera's offset, or the background.

        Returns
        -------
        Traces
            NaN for a region whose F₀ is not above `dark`.

        Raises
        ------
        ValueError
            If `baseline` holds no frame.
        """
        axis = self.position
        chosen = np.zeros(self.raw.shape, bool)
        np.moveaxis(chosen, axis, 0)[baseline or slice(None)] = True
        if not chosen.any():
            raise ValueError(f"The baseline holds none of the {self.raw.shape[axis]} frames.")
        chosen &= self.pixels > 0
        count = np.maximum(chosen.sum(axis, keepdims=True), 1)

        def over_baseline(values: Doubles) -> tuple[Doubles, Doubles]:
            average = np.ma.mean if baseline else np.ma.median
            level = average(np.ma.array(values - dark, mask=~chosen), axis, keepdims=True)
            level = np.where(level.filled(0) > 0, level, np.nan)
            return (values - dark) / level, level

        ratio, level = over_baseline(self.raw)
        variance = np.square(self.error)
        of_level = np.sum(variance, axis, where=chosen, keepdims=True) / count**2
        if baseline:  # its frames share their noise with F₀
            variance = variance * (1 - 2 * ratio * chosen / count) + ratio**2 * of_level
        else:  # a median has π/2 times the variance of a mean
            variance = variance + ratio**2 * of_level * np.pi / 2
        denoised = None if self.denoised is None else over_baseline(self.denoised)[0] - 1
        error = np.sqrt(variance.clip(0)) / level
        return replace(self, raw=ratio - 1, error=error, denoised=denoised, is_relative=True)

    def calibrated(self, stack: Any) -> Self:
        """These traces with the times, depths and channel names of an `io.Stack`."""
        lengths = dict(zip(self.axes, self.raw.shape[1:], strict=True))
        steps = {
            "T": ("time (s)", stack.frame_interval),
            "Z": (f"depth ({stack.unit})", stack.unit and stack.spacing.get("Z")),
        }
        scales: dict[str, tuple[str, Sequence[Any]]] = {
            axis: (heading, [float(f"{at * step:.9g}") for at in range(lengths[axis])])
            for axis, (heading, step) in steps.items()
            if step and axis in lengths
        }
        if stack.channel_names and "C" in lengths:
            scales["C"] = "channel name", stack.channel_names
        return replace(self, scales=scales)

    @property
    def header(self) -> list[str]:
        """The headings of `columns`."""
        places = []
        for axis in self.axes:
            places += [AXIS_NAMES[axis], *self.scales.get(axis, ())[:1]]
        kind = "dF/F" if self.is_relative else "mean"
        values = [f"raw {kind}", "standard error", f"denoised {kind}"]
        return ["region", *places, "pixels", *values[: 2 + (self.denoised is not None)]]

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        """The flat indices at which a region has pixels."""
        return np.flatnonzero(self.pixels)

    def columns(self, rows: slice) -> list[Any]:
        """Some rows of the table, as a column for each heading."""
        index = regions, *others = np.unravel_index(self.rows[rows], self.raw.shape)
        columns: list[Any] = [[self.regions[at] for at in regions.tolist()]]
        for axis, steps in zip(self.axes, others, strict=True):
            columns.append(steps)
            if axis in self.scales:
                columns.append([self.scales[axis][1][at] for at in steps.tolist()])
        arrays = (self.pixels, self.raw, self.error, self.denoised)
        return columns + [own[index] for own in arrays if own is not None]

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a CSV with a row for each region and index at which it has pixels.

        Parameters
        ----------
        path
            The file to write.
        overwrite
            Whether to replace a file of that name.

        Raises
        ------
        FileExistsError
            If the file exists and `overwrite` is false.
        """
        starts = range(0, len(self.rows), _ROWS_AT_ONCE)
        blocks = (self.columns(slice(start, start + _ROWS_AT_ONCE)) for start in starts)
        with written_whole(path, overwrite) as partial, partial.open("wb") as file:
            file.writelines(csv_pieces(self.header, blocks))
