"""Save layers as calibrated files, for the Export tab and for napari's File > Save."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer
from napari.types import FullLayerData

from napari_patchwise.core.progress import Progress, portion
from napari_patchwise.io import Stack, cast, write_image
from napari_patchwise.io.formats.colours import through_polynomial
from napari_patchwise.io.lazy_arrays import Decoded, Stacked
from napari_patchwise.io.paths import split_suffix
from napari_patchwise.io.sources import files_of
from napari_patchwise.io.streaming.parts import with_suffix
from napari_patchwise.io.streaming.protection import check_free
from napari_patchwise.pipeline.fitted import Recipe
from napari_patchwise.viewer.calibration import read_layer, value_line
from napari_patchwise.viewer.channels import display_of
from napari_patchwise.viewer.lineage import LINEAGE
from napari_patchwise.viewer.origin import CHANNEL_KEY, remember_file
from napari_patchwise.viewer.output import file_stem
from napari_patchwise.viewer.subject import joined_recipe

Files = dict[Path, tuple[Stack, Recipe | None]]


def write_float32(path: str, layers: list[FullLayerData]) -> list[str]:
    """A writer that napari.yaml offers."""
    return _write(Path(path), layers, as_source=False)


def write_in_source_type(path: str, layers: list[FullLayerData]) -> list[str]:
    """A writer that napari.yaml offers."""
    return _write(Path(path), layers, as_source=True)


def _write(path: Path, layers: list[FullLayerData], as_source: bool) -> list[str]:
    files = files_for(list(map(_layer_of, layers)), with_suffix(path, ".tif"), as_source)
    write_files(files, [path])  # napari's dialog has asked about that name alone
    return list(map(str, files))


def _layer_of(layer_data: FullLayerData) -> Layer:
    """napari hands over a layer's attributes, among which the metadata are the layer's own."""
    viewer = napari.current_viewer()
    known = [*LINEAGE, *(viewer.layers if viewer else ())]
    found = (own for own in known if own.metadata is layer_data[1]["metadata"])
    layer = next(found, None) or Layer.create(*layer_data)
    remember_file(layer)
    return layer


def write_files(
    files: Files, may_replace: Collection[Path], progress: Progress | None = None
) -> None:
    for path in files:
        check_free(path, path in may_replace)
    for index, (path, (stack, recipe)) in enumerate(files.items()):
        step = portion(progress, index / len(files), (index + 1) / len(files))
        write_image(path, stack, recipe, overwrite=path in may_replace, progress=step)


def files_for(layers: Sequence[Layer], path: Path, as_source: bool = False) -> Files:
    """What to write where. Channels make one file, and several files get their layers' names."""
    stem, suffix = split_suffix(path)
    groups = channel_groups(layers)
    files: Files = {}
    for group in groups:
        name = f"{stem}_{file_stem(group[0].name)}{suffix}"
        if (target := path.with_name(name) if groups[1:] else path) in files:
            raise ValueError(f"Two layers would both be saved as {target.name}. Rename one.")
        stacks = [_stack_of(layer, as_source) for layer in group]
        stack = stacks[0] if len(group) == 1 else composite(stacks, list(map(channel_name, group)))
        files[target] = stack, _recipe_of(group, stack)
    return files


def channel_groups(layers: Sequence[Layer]) -> list[list[Layer]]:
    """Grey images of one kind that lie on each other belong together."""
    groups = defaultdict(list)
    for layer in layers:
        stack, made = _calibrated(layer), LINEAGE.get(layer)
        key: Any = id(layer)
        if isinstance(layer, Image) and not set("CS") & set(stack.axes):
            place = stack.axes, stack.data.shape, stack.scale, stack.translate, stack.unit
            key = place, made and (made.role, made.fitted and made.fitted.recipe.method.title)
        groups[key].append(layer)
    return list(groups.values())


def composite(stacks: Sequence[Stack], names: Sequence[str]) -> Stack:
    """Single channels as one stack, with C where ImageJ has it."""
    first = stacks[0]
    axis = min(map(first.axes.index, "YX"))
    return replace(
        first,
        data=Stacked([own.data for own in stacks], axis),
        axes=f"{first.axes[:axis]}C{first.axes[axis:]}",
        channel_names=tuple(names),
        displays=tuple(display for own in stacks for display in own.displays),
        files=tuple(dict.fromkeys(file for own in stacks for file in files_of(own))),
    )


def channel_name(layer: Layer) -> str:
    """The file's name for it, unless the layer was renamed. A result has that of its source."""
    source = LINEAGE[layer].source() if layer in LINEAGE else None
    if source is not None and layer.name.startswith(source.name):
        return channel_name(source)
    given = read_layer(layer).channel_names[:1]
    if not given and CHANNEL_KEY in layer.metadata:
        given = (f"C{layer.metadata[CHANNEL_KEY]}",)
    is_named_by_napari = re.search(r" layer \d+$| \[\d+\]$", layer.name)
    return given[0] if given and (is_named_by_napari or given[0] in layer.name) else layer.name


def _calibrated(layer: Layer) -> Stack:
    if made := LINEAGE.get(layer):  # the axes of the run, which the user may have typed
        return replace(read_layer(layer, made.stack.axes), files=made.stack.files)
    return read_layer(layer)


def _stack_of(layer: Layer, as_source: bool) -> Stack:
    stack, made = _calibrated(layer), LINEAGE.get(layer)
    if not isinstance(layer, Image):
        return replace(stack, displays=())
    if not set("CS") & set(stack.axes):
        stack = replace(stack, displays=(display_of(layer),))
    dtype = np.result_type(np.float32, stack.data.dtype)  # wider where float32 would lose digits
    if line := value_line(layer):
        return through_polynomial(stack, list(line), dtype, "stored values")
    if as_source:
        dtype = (
            made.source_type if made and made.role in ("image", "aggregate") else stack.data.dtype
        )
    if dtype == stack.data.dtype:
        return stack
    converted = Decoded(stack.data, partial(cast, dtype=dtype), has_samples=False)
    return replace(stack, data=converted, files=tuple(files_of(stack)))


def _recipe_of(group: Sequence[Layer], stack: Stack) -> Recipe | None:
    """None unless one recipe made all the channels."""
    fits = [LINEAGE[layer].fitted if layer in LINEAGE else None for layer in group]
    recipes = [own.recipe for own in fits if own]
    if len(recipes) < len(group) or len({(own.method, own.strength) for own in recipes}) > 1:
        return None
    return joined_recipe(dict(enumerate(recipes)), stack) if group[1:] else recipes[0]
