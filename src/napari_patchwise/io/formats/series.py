"""What every reader returns: the separate images of a file."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from napari_patchwise.io.formats.errors import UnreadableError, reading
from napari_patchwise.io.stack import Stack

PlaneKey = tuple[int, ...]


@dataclass(frozen=True)
class Series:
    """One image of a file: a scene, a position, a well or a dataset."""

    name: str
    files: tuple[Path, ...]
    """All that hold its pixels or its header. The first holds its first plane."""
    open: Callable[[], Stack]

    @classmethod
    def built_now(cls, name: str, files: tuple[Path, ...], build: Callable[[], Stack]) -> "Series":
        """Build the stack while its file is open. A fault waits, and spares the other series."""
        try:
            with reading(files[0]):
                stack = build()
        except UnreadableError as error:
            fault = error

            def fail() -> Stack:
                raise fault

            return cls(name, files, fail)
        return cls(name, files, lambda: stack)


def full_grids(planes: Collection[PlaneKey]) -> Iterator[list[list[int]]]:
    """Split planes into grids with no holes, largest first, and yield the indices along each axis.

    An acquisition may stop within a volume, or record one channel in fewer planes than another.
    """
    indices = [sorted(set(column)) for column in zip(*planes, strict=True)]
    if math.prod(map(len, indices)) == len(planes):
        yield indices
        return
    splits = (_alike_along(axis, planes) for axis in range(len(indices)))
    for part in max((parts for parts in splits if len(parts) > 1), key=lambda p: len(p[0])):
        yield from full_grids(part)


def _alike_along(axis: int, planes: Collection[PlaneKey]) -> list[list[PlaneKey]]:
    """Group the indices along an axis that have the same planes along the other axes."""
    others = defaultdict(set)
    for key in planes:
        others[key[axis]].add(key[:axis] + key[axis + 1 :])
    pattern = {index: frozenset(rest) for index, rest in others.items()}
    groups = defaultdict(list)
    for key in planes:
        groups[pattern[key[axis]]].append(key)
    return sorted(groups.values(), key=len, reverse=True)
