"""Apply a fit lazily, as a dask array."""

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, List, Task, TaskRef

from napari_patchwise.core.arrays import BoxArray, Excerpt, chunk_shape, grow, overlaps
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.pipeline.digest import digest_of_fit
from napari_patchwise.pipeline.result import Result

if TYPE_CHECKING:
    from napari_patchwise.pipeline.fitted import Fitted

# A task for each small frame would cost the scheduler more than the frame costs to denoise.
_LEAST_BLOCK_PIXELS = 256**2
_PLENTY_OF_TASKS = 128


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


def apply_lazily(fitted: "Fitted", image: Any, *, axes: str, tile: int | None) -> Result:
    """Return a result of dask arrays, in chunks of one tile.

    Each tile depends on just the input chunks that it and its halo touch, whatever their size.
    `map_overlap` would rechunk first, and then read every neighbouring chunk whole.
    """
    image = as_dask(image, axes)
    step = fitted.tile_shape(image.shape, axes, tile)
    if tile is None:
        # Frames stay apart where the input keeps them apart, so that viewing one computes one.
        step = grow(step, np.maximum(step, image.chunksize).tolist(), _LEAST_BLOCK_PIXELS)
        # Unless they are both small and very many.
        step = grow(step, image.shape, min(_LEAST_BLOCK_PIXELS, image.size // _PLENTY_OF_TASKS))
    chunks = da.core.normalize_chunks(step, image.shape)
    halo, extent = fitted.halo(image.shape, axes), Box.of(image.shape)
    edges = [[0, *itertools.accumulate(sizes)] for sizes in image.chunks]
    name = f"denoise-{tokenize(digest_of_fit(fitted), image.name, axes, step, tile)}"
    # One node for the fit, so that it travels to each worker once.
    graph: dict[Any, Any] = {f"fit-{name}": DataNode(f"fit-{name}", fitted)}
    indices = list(np.ndindex(*map(len, chunks)))
    # With fewer tiles than cores, dask alone would leave some idle.
    options = {"axes": axes, "tile": tile, "workers": max(CPU_COUNT // len(indices), 1)}
    for index, box in zip(indices, extent.split_on_grid(step), strict=True):
        held = box.grown(halo).within(extent)
        touched = list(overlaps(held, edges))
        work = partial(_denoise, image.shape, options, box, held, [at[1:] for at in touched])
        inputs = List(*(TaskRef((image.name, *at[0])) for at in touched))
        graph[(name, *index)] = Task((name, *index), work, TaskRef(f"fit-{name}"), inputs)
    tiles = HighLevelGraph.from_collections(name, graph, [image])

    def part(label: str, dtype: Any, kept: list[int]) -> da.Array:
        own = f"{label}-{name}"
        keys = {(own, *(index[axis] for axis in kept)): (name, *index) for index in indices}
        layer: dict[Any, Task] = {
            key: Task(key, dict.get, TaskRef(source), label) for key, source in keys.items()
        }
        whole = HighLevelGraph({**tiles.layers, own: layer}, {**tiles.dependencies, own: {name}})
        meta = np.empty((0,) * len(kept), dtype)
        return da.Array(whole, own, [chunks[axis] for axis in kept], meta=meta)

    without_samples = [axis for axis, letter in enumerate(axes) if letter != "S"]
    types = fitted.recipe.method.map_types()
    maps = {label: part(label, dtype, without_samples) for label, dtype in types.items()}
    return Result(part("image", np.float32, list(range(image.ndim))), image, maps, fitted, None)


def _denoise(
    shape: Shape,
    options: dict[str, Any],
    box: Box,
    held: Box,
    places: list[Any],
    fitted: "Fitted",
    chunks: list[Any],
) -> dict[str, Any]:
    pixels = np.empty(held.shape, chunks[0].dtype)
    for chunk, (in_chunk, in_held) in zip(chunks, places, strict=True):
        pixels[in_held] = chunk[in_chunk]
    source = Excerpt(pixels, held, shape)
    result = fitted.apply(source, region=box.slices(), **options)
    return {"image": result.image, **result.maps}
