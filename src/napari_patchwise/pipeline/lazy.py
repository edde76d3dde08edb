"""Apply a fit to a dask array, lazily."""

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from napari_patchwise.box import Box, Shape
from napari_patchwise.pipeline.blocks import Excerpt, grow, overlaps
from napari_patchwise.pipeline.digest import digest_of_fit
from napari_patchwise.pipeline.result import Result

if TYPE_CHECKING:
    from napari_patchwise.pipeline.fitted import Fitted

# A task for each small frame would cost the scheduler more than the frame costs to denoise.
_LEAST_BLOCK_PIXELS = 256**2


def apply_lazily(fitted: "Fitted", image: Any, *, axes: str, tile: int | None) -> Result:
    """Return a result of dask arrays, in chunks of one tile.

    Each tile depends on just the input chunks that it and its halo touch, whatever their size.
    `map_overlap` would rechunk first, and then read every neighbouring chunk whole.
    """
    step = fitted.tile_shape(image.shape, axes, tile)
    if tile is None:
        # Frames stay apart where the input keeps them apart, so that viewing one computes one.
        step = grow(step, np.maximum(step, image.chunksize).tolist(), _LEAST_BLOCK_PIXELS)
    chunks = da.core.normalize_chunks(step, image.shape)
    halo, extent = fitted.halo(image.shape, axes), Box.of(image.shape)
    edges = [[0, *itertools.accumulate(sizes)] for sizes in image.chunks]
    name = f"denoise-{tokenize(digest_of_fit(fitted), image.name, axes, step, tile)}"
    # One node for the fit, so that it travels to each worker once.
    graph: dict[Any, Any] = {f"fit-{name}": DataNode(f"fit-{name}", fitted)}
    indices = list(np.ndindex(*map(len, chunks)))
    for index, box in zip(indices, extent.split_on_grid(step), strict=True):
        held = box.grown(halo).within(extent)
        touched = list(overlaps(held, edges))
        work = partial(_denoise, image.shape, axes, tile, box, held, [at[1:] for at in touched])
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
    axes: str,
    tile: int | None,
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
    result = fitted.apply(source, axes=axes, region=box.slices(), tile=tile, workers=1)
    return {"image": result.image, **result.maps}
