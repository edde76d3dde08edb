"""Apply a fit lazily, as a dask array."""

import itertools
import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from dask.task_spec import Alias, DataNode, List, Task, TaskRef

from napari_patchwise.core.arrays import BoxArray, Excerpt, chunk_shape, grow, overlaps
from napari_patchwise.core.box import Box
from napari_patchwise.core.team import Team
from napari_patchwise.pipeline.apply import Tails, denoise_unfaded, fade_in
from napari_patchwise.pipeline.tiling import Tiling

# A task for each small frame would cost the scheduler more than the frame costs to denoise.
_LEAST_BLOCK_PIXELS = 256**2
_PLENTY_OF_TASKS = 128
_TAILS = "(tails)"


def as_dask(array: Any, axes: str) -> da.Array:
    """An array as a dask array, in its own chunks or else in planes. Nothing is read."""
    if isinstance(array, da.Array):
        return array
    chunks = [{"Y": 1024, "X": 1024, "S": -1}.get(axis, 1) for axis in axes]
    if stored := chunk_shape(array):  # a TIFF's strips may be single rows
        plane = [
            n if a in "YXS" else own for a, n, own in zip(axes, array.shape, stored, strict=True)
        ]
        chunks = list(grow(stored, plane, _LEAST_BLOCK_PIXELS))
    source = _Uncopied(array) if isinstance(array, np.ndarray) else array
    meta = np.empty((0,) * len(axes), source.dtype)
    return da.from_array(source, tuple(chunks), name=False, fancy=False, meta=meta)


class _Uncopied(BoxArray):
    """dask copies a numpy array that it is given, and so would read a whole memory map."""

    def __init__(self, array: np.ndarray) -> None:
        super().__init__(array.shape, array.dtype)
        self._array = array

    def read(self, box: Box) -> np.ndarray:
        return np.array(self._array[box.slices()], self.dtype)


def denoise_lazily(image: da.Array, tiling: Tiling, key: str) -> tuple[da.Array, dict[str, Any]]:
    """The denoised image and its maps, in chunks of one block. `key` identifies the fit.

    Each block depends on just the input chunks that it and its halo touch, whatever their size.
    `map_overlap` would rechunk first, and then read every neighbouring chunk whole.
    """
    # Frames stay apart where the input keeps them apart, so that viewing one computes one,
    # unless they are both small and very many.
    wanted = int(max(math.prod(image.chunksize), image.size // _PLENTY_OF_TASKS))
    step = tiling.block_shape(0 if tiling.side else min(wanted, _LEAST_BLOCK_PIXELS))
    chunks, axes = da.core.normalize_chunks(step, image.shape), tiling.layout.axes
    edges = [[0, *itertools.accumulate(sizes)] for sizes in image.chunks]
    name = f"denoise-{tokenize(key, image.name, axes, step, tiling.side)}"
    # One node for the fit, so that it travels to each worker once.
    graph: dict[Any, Any] = {f"fit-{name}": DataNode(f"fit-{name}", tiling)}
    indices = list(np.ndindex(*map(len, chunks)))
    workers = max(CPU_COUNT // len(indices), 1)  # with few blocks, dask alone leaves cores idle
    for index, box in zip(indices, Box.of(image.shape).split_on_grid(step), strict=True):
        touched = list(overlaps(tiling.needed_unfaded(box), edges))
        work = partial(_denoise, box, [at[1:] for at in touched], workers)
        inputs = List(*(TaskRef((image.name, *at[0])) for at in touched))
        fit, own, whole = TaskRef(f"fit-{name}"), (f"unfaded-{name}", *index), (name, *index)
        graph[own] = Task(own, work, fit, inputs)
        graph[whole] = Alias(whole, own)
        if before := tiling.before(box):
            earlier = (own[0], *np.floor_divide(before.start, step).tolist())
            handed = (f"tails-{name}", *index)  # a task of its own, so that the rest is freed
            graph[handed] = Task(handed, dict.get, TaskRef(earlier), _TAILS)
            graph[whole] = Task(whole, partial(_faded, box), fit, TaskRef(own), TaskRef(handed))
    blocks = HighLevelGraph.from_collections(name, graph, [image])

    def part(label: str, dtype: Any, own_axes: str) -> da.Array:
        own, kept = f"{label}-{name}", [at for at, axis in enumerate(axes) if axis in own_axes]
        keys = {(own, *(index[axis] for axis in kept)): (name, *index) for index in indices}
        layer: dict[Any, Task] = {
            key: Task(key, dict.get, TaskRef(source), label) for key, source in keys.items()
        }
        whole = HighLevelGraph({**blocks.layers, own: layer}, {**blocks.dependencies, own: {name}})
        meta = np.empty((0,) * len(kept), dtype)
        return da.Array(whole, own, [chunks[axis] for axis in kept], meta=meta)

    declared = tiling.fits[0].method.maps
    maps = {own.name: part(own.name, own.dtype, own.axes(axes)) for own in declared}
    return part("image", tiling.dtype, axes), maps


def _denoise(
    box: Box, places: list[Any], workers: int, tiling: Tiling, chunks: list[Any]
) -> dict[str, Any]:
    held = tiling.needed_unfaded(box)
    pixels = np.empty(held.shape, chunks[0].dtype)
    for chunk, (in_chunk, in_held) in zip(chunks, places, strict=True):
        pixels[in_held] = chunk[in_chunk]
    source = Excerpt(pixels, held, tiling.layout.shape)
    tails: Tails = {}
    with Team.start(workers) as team:
        out, maps, _ = denoise_unfaded(source, tiling, box, team, tails)
    fade_in(out, box, tiling, tails)
    return {"image": out, _TAILS: tails, **maps}


def _faded(box: Box, tiling: Tiling, parts: dict[str, Any], tails: Tails) -> dict[str, Any]:
    out = parts["image"].copy()
    fade_in(out, box, tiling, dict(tails))
    return parts | {"image": out}
