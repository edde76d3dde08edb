"""A run on layers as a run on their file: what scripts, commands and paragraphs describe."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from napari.layers import Layer

from napari_patchwise.io import Stack
from napari_patchwise.pipeline.fitted import Recipe
from napari_patchwise.viewer.geometry import Region
from napari_patchwise.viewer.origin import channel_of, file_header, opened_from


class Subject(NamedTuple):
    recipe: Recipe
    """For the whole file, if there is one."""
    file: Path | None
    region: Region | None
    recipes: dict[str, Recipe]
    """That of each layer, by its name."""
    channel_names: tuple[str, ...] = ()
    """Of the file."""


def subject_of(runs: Mapping[str, tuple[Recipe, Layer | None]], region: Region | None) -> Subject:
    """From the recipe and the source of each layer. The last says which file is meant."""
    recipes = {name: recipe for name, (recipe, _) in runs.items()}
    recipe, source = list(runs.values())[-1]
    whole = None if source is None else file_header(source)
    if source is None or whole is None:
        return Subject(recipe, None, region, recipes)
    path, shape, axis = opened_from(source), whole.data.shape, whole.axes.find("C")
    if shape == source.data.shape:
        return Subject(recipe, path, region, recipes, whole.channel_names)
    by_channel = {
        channel: own
        for own, layer in runs.values()
        if layer is not None
        and opened_from(layer) == path
        and layer.data.shape == shape[:axis] + shape[axis + 1 :]
        and (channel := channel_of(layer, whole)) is not None
    }
    if not by_channel:
        return Subject(recipe, None, region, recipes)
    region = region and (*region[:axis], slice(0, shape[axis]), *region[axis:])
    return Subject(joined_recipe(by_channel, whole), path, region, recipes, whole.channel_names)


def joined_recipe(recipes: Mapping[int, Recipe], whole: Stack) -> Recipe:
    """One recipe for a stack, from those of some of its channels. They differ in noise alone."""
    first = next(iter(recipes.values()))
    if "C" in (axes := first.axes or ""):  # they were split after the run
        return first
    axis, channels = whole.axes.index("C"), range(whole.length("C"))
    given = {index: _only(own.noise) for index, own in recipes.items()}
    noise = tuple(given.get(index) for index in channels)
    is_shared = len(set(given.values())) == 1
    resolved = [
        record.model_copy(update={"channels": (index,)})
        for index, own in sorted(recipes.items())
        for record in own.resolved
    ]
    return first.model_copy(
        update={
            "axes": f"{axes[:axis]}C{axes[axis:]}",
            "noise": _only(first.noise) if is_shared else noise,
            "channel_names": () if is_shared else whole.channel_names,
            "resolved": tuple(resolved),
        }
    )


def _only(noise: object) -> object:
    return noise[0] if isinstance(noise, Sequence) else noise
