"""Join numbered files into one stack."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_patchwise.io.arrays import Chunked
from napari_patchwise.io.stack import Stack

# The word before a number, as in "cells_t003_z12_ch1.tif".
_AXIS_WORDS = {
    **dict.fromkeys(("t", "tp", "time", "frame"), "T"),
    **dict.fromkeys(("z", "slice"), "Z"),
    **dict.fromkeys(("c", "ch", "channel", "w"), "C"),
}


def join_planes(paths: Sequence[Path], read: Callable[[Path], Stack]) -> Stack:
    """Each number that varies among the names becomes an axis. Only the first file is opened."""
    first = read(paths[0])
    axes, counts, ordered = _grid(paths)
    for axis in set(axes) - {"Q"}:
        if (axes + first.axes).count(axis) > 1:
            axes = axes.replace(axis, "Q")
    shape, dtype = first.data.shape, first.data.dtype
    load = _Plane(np.array(ordered, object).reshape(counts), shape, dtype, read)
    data = Chunked((*counts, *shape), dtype, (1,) * len(counts) + shape, load)
    files = tuple(path.resolve() for path in ordered)
    return replace(first, data=data, axes=axes + first.axes, coarser=(), record={}, files=files)


def _grid(paths: Sequence[Path]) -> tuple[str, list[int], list[Path]]:
    """The axes that the names spell, their lengths, and the files in C order."""
    pieces = [re.split(r"([0-9]+)", path.stem) for path in paths]
    words = pieces[0][::2]
    by_numbers: dict[tuple[int, ...], Path] = {}
    for path, parts in zip(paths, pieces, strict=True):
        numbers = tuple(map(int, parts[1::2]))
        if parts[::2] != words or numbers in by_numbers:
            raise ValueError(
                f"{by_numbers.get(numbers, paths[0])} and {path} are not planes of one stack: "
                "their names must differ in numbers, and in nothing else. "
                "To denoise them one by one, give a folder as the output."
            )
        by_numbers[numbers] = path
    values = [sorted(set(column)) for column in zip(*by_numbers, strict=True)]
    varying = [at for at, column in enumerate(values) if len(column) > 1]
    counts = [len(values[at]) for at in varying]
    if np.prod(counts, dtype=float) != len(paths):
        # Numbers that move together, such as a counter and a time stamp, make one axis.
        if all(count == len(paths) for count in counts[:1]):
            varying, counts = varying[:1], counts[:1]
        else:
            absent = next(key for key in itertools.product(*values) if key not in by_numbers)
            raise ValueError(f"The series of {paths[0]} lacks the plane numbered {absent}.")
    for at in varying:
        steps = np.diff(values[at])
        # An even step, or a time stamp, is no gap. A hole in 1, 2, 3 is.
        if steps.min() == 1 < steps.max():
            absent = (values[at][int(np.argmax(steps > 1))] + 1,)
            raise ValueError(f"The series of {paths[0]} lacks the plane numbered {absent[0]}.")
    last_words = [re.split(r"[^a-z]", words[at].lower().rstrip("_-= "))[-1] for at in varying]
    axes = "".join(_AXIS_WORDS.get(word, "Q") for word in last_words)
    return axes, counts, [by_numbers[numbers] for numbers in sorted(by_numbers)]


@dataclass
class _Plane:
    paths: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Path], Stack]

    def __call__(self, index: tuple[int, ...]) -> Any:
        path = self.paths[index[: self.paths.ndim]]
        data = self.read(path).data
        if (data.shape, data.dtype) != (self.shape, self.dtype):
            raise ValueError(
                f"{path} holds {data.dtype} of shape {data.shape}, "
                f"but the first of its series holds {self.dtype} of shape {self.shape}."
            )
        return _Leading(data, self.paths.ndim)


@dataclass
class _Leading:
    """A plane that is indexed as if it had leading axes of length 1."""

    data: Any
    count: int

    def __getitem__(self, box: tuple[slice, ...]) -> np.ndarray:
        return self.data[box[self.count :]]
