"""Join numbered files into one stack."""

import itertools
import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_patchwise.core.axis_names import axis_letter
from napari_patchwise.core.errors import InputError
from napari_patchwise.io.lazy_arrays import Chunked
from napari_patchwise.io.stack import Stack

_DECIMAL, _WHOLE = r"(-?[0-9]+(?:\.[0-9]+)?)", r"(-?[0-9]+)"
# The word before a number, as in "cells_t003_z12_w1.tif". There s is a stage position.
_NAMED_OTHERWISE = {"w": "C", "s": "Q", "plane": "Q", "planes": "Q"}

_Grid = tuple[str, list[int], list[Path]]


def join_planes(paths: Sequence[Path], first: Stack, read: Callable[[Path], Stack]) -> Stack:
    """Each number that varies among the names becomes an axis. `first` is of the first path."""
    axes, counts, ordered = _grid(paths)
    for axis in set(axes) - {"Q"}:
        if (axes + first.axes).count(axis) > 1:
            axes = axes.replace(axis, "Q")
    files = tuple(path.resolve() for path in ordered)
    shape, dtype = first.data.shape, first.data.dtype
    load = partial(_open_plane, files, counts, (shape, dtype), read)
    data = Chunked((*counts, *shape), dtype, (1,) * len(counts) + shape, load)
    data.chunks = (1,) * len(counts) + (getattr(first.data, "chunks", None) or (1,) * len(shape))
    names = first.channel_names if "C" not in axes else ()
    stack = replace(first, data=data, axes=axes + first.axes, channel_names=names)
    return replace(stack, coarser=(), record={}, files=files)


def _grid(paths: Sequence[Path]) -> _Grid:
    """The axes that the names spell, their lengths, and the files in C order."""
    try:
        return _grid_of(paths, _DECIMAL)
    except InputError as as_decimals:
        try:  # a point may also stand between two counters, as in 2.9 and 2.10
            return _grid_of(paths, _WHOLE)
        except InputError:
            raise as_decimals from None


def _grid_of(paths: Sequence[Path], number: str) -> _Grid:
    words, by_numbers = _numbers_in(paths, number)
    values = [sorted(set(column)) for column in zip(*by_numbers, strict=True)]
    varying = [at for at, column in enumerate(values) if len(column) > 1]
    counts = [len(values[at]) for at in varying]
    if math.prod(counts) != len(paths):
        # Numbers that move together, such as a counter and a time stamp, make one axis.
        if counts[0] != len(paths):
            absent = next(key for key in itertools.product(*values) if key not in by_numbers)
            raise _lacking(paths[0], f"({', '.join(map(str, absent))})")
        varying, counts = varying[:1], counts[:1]
    for at in varying:
        steps = [high - low for low, high in itertools.pairwise(values[at])]
        least = min(steps)
        # Time stamps have uneven steps. A gap is a multiple of the usual one.
        if least < max(steps) and all(step % least == 0 for step in steps):
            before = next(low for low, step in zip(values[at], steps, strict=False) if step > least)
            raise _lacking(paths[0], str(before + least))
    last_words = [re.split(r"[^a-z]", words[at].lower().rstrip("_-= "))[-1] for at in varying]
    letters = (_NAMED_OTHERWISE.get(word) or axis_letter(word) for word in last_words)
    axes = "".join(letter if letter in "TZC" else "Q" for letter in letters)
    return axes, counts, [by_numbers[numbers] for numbers in sorted(by_numbers)]


def _numbers_in(paths: Sequence[Path], number: str) -> tuple[list[str], dict[Any, Path]]:
    """The text between the numbers of the names, and each path by its numbers."""
    places = [os.path.abspath(path.with_suffix("")) for path in paths]  # noqa: PTH100
    start = len(os.path.commonpath([Path(place).parent for place in places]))
    pieces = [re.split(number, place[start:]) for place in places]
    words = pieces[0][::2]
    # A hyphen before a number is its sign only if some names have none there.
    is_signed = [
        not all(text.startswith("-") for text in column)
        for column in zip(*(parts[1::2] for parts in pieces), strict=False)
    ]
    by_numbers: dict[tuple[Decimal, ...], Path] = {}
    for path, parts in zip(paths, pieces, strict=True):
        texts = zip(parts[1::2], is_signed, strict=False)
        numbers = tuple(Decimal(text if signed else text[1:]) for text, signed in texts)
        if parts[::2] != words or numbers in by_numbers:
            raise InputError(
                f"{by_numbers.get(numbers, paths[0])} and {path} are not planes of one stack: "
                "their names must differ in numbers, and in nothing else.",
                "give a folder as the output, to denoise them one by one",
            )
        by_numbers[numbers] = path
    return words, by_numbers


def _lacking(first: Path, number: str) -> InputError:
    return InputError(f"The series of {first} lacks the plane numbered {number}.")


def _open_plane(
    files: tuple[Path, ...],
    counts: list[int],
    expected: tuple[Any, Any],
    read: Callable[[Path], Stack],
    index: tuple[int, ...],
) -> "_Leading":
    path = files[np.ravel_multi_index(index[: len(counts)], counts)]
    data = read(path).data
    if (data.shape, data.dtype) != expected:
        raise InputError(
            f"{path} holds {data.dtype} of shape {data.shape}, "
            f"but the first of its series holds {expected[1]} of shape {expected[0]}."
        )
    return _Leading(data, len(counts))


class _Leading:
    """An array that is indexed as if it had `count` leading axes of length 1."""

    def __init__(self, data: Any, count: int) -> None:
        self._data, self._count = data, count

    def __getitem__(self, box: tuple[slice, ...]) -> np.ndarray:
        return self._data[box[self._count :]]
