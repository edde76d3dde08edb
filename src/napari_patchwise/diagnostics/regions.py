"""The pixels of regions, plane by plane, from labels or from masks that may overlap."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles
from napari_patchwise.pipeline.axes import Layout

Indices = NDArray[np.intp]


class Regions(NamedTuple):
    names: tuple[Any, ...]
    axes: tuple[int, ...]
    """The image's axes that they have, besides Y and X."""
    labels: Any
    """None if they are masks."""
    masks: list[tuple[Indices, Indices]]

    @classmethod
    def of(cls, regions: Any, layout: Layout) -> "Regions":
        if isinstance(regions, Mapping):
            masks = [_mask(own, layout.plane_shape) for own in regions.values()]
            return cls(tuple(regions), (), None, masks)
        labels = regions if hasattr(regions, "shape") else np.asarray(regions)
        shape, everything = tuple(labels.shape), range(len(layout.shape))
        without_channels = [axis for axis in everything if layout.axes[axis] not in "CS"]
        axes = list(everything if len(shape) == len(everything) else without_channels)
        axes = axes[-len(shape) :]
        if shape == layout.plane_shape:
            axes = list(layout.plane_axes)
        elif shape != tuple(layout.shape[a] for a in axes) or axes[-2:] != [*layout.plane_axes]:
            raise ValueError(
                f"The labels have shape {shape}, which is neither a plane nor the last axes of "
                f"the image, {layout.shape} along {layout.axes}."
            )
        if np.dtype(labels.dtype).kind not in "biu":
            raise TypeError(f"Labels must be whole numbers, not {labels.dtype}.")
        planes = (np.asarray(labels[index]) for index in np.ndindex(shape[:-2]))
        names = {int(label) for plane in planes for label in np.unique(plane[plane != 0])}
        return cls(tuple(sorted(names)), tuple(axes[:-2]), labels, [])

    def planes(self) -> Iterator[tuple[tuple[int, ...], "Pixels"]]:
        """Each index along `axes` at which there are any pixels."""
        if self.labels is None:
            owners = np.repeat(range(len(self.masks)), [len(rows) for rows, _ in self.masks])
            if owners.size:
                yield (), Pixels(owners, *np.concatenate(self.masks, axis=1))
            return
        names = np.array(self.names)
        for index in np.ndindex(self.labels.shape[:-2]):
            plane = np.asarray(self.labels[index])
            rows, columns = np.nonzero(plane)
            owners = np.searchsorted(names, plane[rows, columns])
            if (order := np.argsort(owners, kind="stable")).size:
                yield index, Pixels(owners[order], rows[order], columns[order])


def _mask(mask: Any, shape: tuple[int, ...]) -> tuple[Indices, Indices]:
    """Rows and columns, each pixel once and in the order of the rows."""
    if isinstance(mask, tuple):
        rows, columns = np.unravel_index(np.unique(np.ravel_multi_index(mask, shape)), shape)
    elif np.shape(mask) == shape:
        rows, columns = np.nonzero(mask)
    else:
        raise ValueError(f"A mask must have the shape of a plane, {shape}; got {np.shape(mask)}.")
    return rows, columns


@dataclass(frozen=True, eq=False)
class Pixels:
    """Those of one plane, sorted by region, row and column."""

    owners: Indices
    rows: Indices
    columns: Indices

    @cached_property
    def starts(self) -> Indices:
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    @cached_property
    def present(self) -> Indices:
        """The regions in this plane, to which the sums below belong."""
        return self.owners[self.starts]

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts, append=len(self.owners))

    def sums(self, values: NDArray[Any]) -> Doubles:
        """Over the last axis, which has a value for each pixel."""
        return np.add.reduceat(values, self.starts, axis=-1, dtype=np.float64)

    def pairs(self, correlation: tuple[tuple[float, ...], ...]) -> Doubles:
        """The correlation summed over all pairs of a region's pixels: its size, for white noise."""
        table, total = np.array(correlation), self.sizes.astype(float)
        height, width = np.add((self.rows.max(), self.columns.max()), table.shape)
        keys = (self.owners * height + self.rows) * width + self.columns
        for down, right in list(zip(*np.nonzero(table), strict=True))[1:]:
            for step in {down * width + right, abs(down * width - right)}:
                found = keys[np.searchsorted(keys, keys + step).clip(max=len(keys) - 1)]
                total += 2 * table[down, right] * self.sums(found == keys + step)
        return total

    def pairs_in_a_line(self, lines: Indices) -> Doubles:
        """How many pairs of a region's pixels share a row, or a column."""
        _, line, lengths = np.unique(
            self.owners * (lines.max() + 1) + lines, return_inverse=True, return_counts=True
        )
        return self.sums(lengths[line])
