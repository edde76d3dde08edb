"""Carry a recipe over to files."""

from __future__ import annotations

import zipfile
from pathlib import Path

from napari_patchwise.io.names import is_image
from napari_patchwise.io.read import PathArgument, open_image
from napari_patchwise.io.stack import Stack
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.pipeline.recipe import Recipe
from napari_patchwise.team import Progress


def load_recipe(path: PathArgument) -> Recipe:
    """Read a YAML recipe, or the one inside a saved fit or one of our outputs."""
    loaded = load_recipe_or_fit(Path(path))
    return loaded.recipe if isinstance(loaded, Fitted) else loaded


def load_recipe_or_fit(path: Path) -> Recipe | Fitted:
    if is_image(path):
        if recipe := open_image(path).recipe:
            return recipe
        raise ValueError(f"{path} holds no recipe: it is not an output of napari-patchwise.")
    is_fit = path.suffix == ".npz" or zipfile.is_zipfile(path)
    return Fitted.load(path) if is_fit else Recipe.load(path)


def axes_for(recipe: Recipe, stack: Stack) -> tuple[str, str]:
    """The axes to denoise a file along, and the axes to give its output.

    A recipe names the axes of the image that it was tuned on. They hold for a file of as many
    dimensions, unless that would take the file's channels or frames for something else.
    """
    asked, own = recipe.axes, stack.axes
    if not asked or len(asked) != len(own):
        return own, own
    if set(own) <= set("QYX"):
        return asked, asked
    if sorted(asked) == sorted(own):
        return own, own
    pairs = list(zip(asked, own, strict=True))
    # ImageJ calls the planes of any stack slices, so a recipe may well know that Z is time.
    if not all(a == b or a + b == "TZ" or ("Q" in a + b and a + b != "QS") for a, b in pairs):
        raise ValueError(
            f"The recipe is for axes {asked}, but this file has {own}. "
            f"Pass --axes {own} to follow the file, or --axes {asked} to follow the recipe."
        )
    return asked, "".join(b if a == "Q" else a for a, b in pairs)


def fit_stack(
    recipe: Recipe, stack: Stack, axes: str, workers: int | None, progress: Progress | None
) -> Fitted:
    """Fit with a recipe, taking from the file what the recipe leaves open."""
    recipe = recipe.as_asked()
    # A recipe tuned on a volume also serves the single planes among its files.
    has_span = not recipe.axes or set(recipe.span or "") <= set(axes)
    return recipe.fit(
        stack.data,
        axes=axes if "Y" in axes else None,  # then the error asks which axis is colour
        span=recipe.span if has_span else "YX",
        spacing=recipe.spacing or stack.spacing,
        workers=workers,
        progress=progress,
    )
