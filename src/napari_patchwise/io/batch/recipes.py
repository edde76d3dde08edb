"""Carry a recipe over to files."""

from __future__ import annotations

import zipfile
from dataclasses import replace
from pathlib import Path

from napari_patchwise.core.errors import InputError, Use
from napari_patchwise.core.progress import Progress
from napari_patchwise.io.formats.table import SUFFIXES, is_zarr
from napari_patchwise.io.paths import PathArgument
from napari_patchwise.io.read import open_image
from napari_patchwise.io.stack import Stack
from napari_patchwise.pipeline.axes import completed_spacing, span_within
from napari_patchwise.pipeline.fitted import Fitted, Recipe


def load_recipe(path: PathArgument) -> Recipe:
    """Read a YAML recipe, or the one inside a saved fit or one of our outputs.

    Parameters
    ----------
    path : str or Path
        A recipe, a fit or an output.

    Returns
    -------
    Recipe

    Raises
    ------
    ValueError
        If the file holds no recipe, or a field is wrong.

    Examples
    --------
    >>> import napari_patchwise as pw
    >>> from napari_patchwise import io
    >>> pw.Recipe(method=pw.HDMI(groups=8)).save("eight.yaml")
    >>> io.load_recipe("eight.yaml").method.groups
    8
    """
    loaded = load_recipe_or_fit(Path(path))
    return loaded.recipe if isinstance(loaded, Fitted) else loaded


def load_recipe_or_fit(path: Path) -> Recipe | Fitted:
    if is_zarr(path) or path.suffix.lower() in SUFFIXES:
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
        raise InputError(
            f"The recipe is for axes {asked}, but this file has {own}.",
            Use("axes", own, "to follow the file"),
            Use("axes", asked, "to follow the recipe"),
        )
    return asked, "".join(b if a == "Q" else a for a, b in pairs)


def as_recipe_sees(recipe: Recipe, stack: Stack, axes: str | None) -> tuple[Stack, str]:
    """The stack with the header that its output gets, and the axes to denoise it along."""
    along, named = (axes.upper(), axes) if axes else axes_for(recipe, stack)
    # A Z step alone corrects the file. A whole voxel may be that of another image.
    given = recipe.spacing or {}
    spacing = stack.spacing | given if set(given) == {"Z"} else stack.spacing
    return replace(stack, axes=named, spacing=spacing), along


def fit_stack(
    recipe: Recipe, stack: Stack, axes: str, workers: int | None, progress: Progress | None
) -> Fitted:
    """Fit with a recipe, taking from the file what the recipe leaves open."""
    recipe = recipe.as_asked().for_channels(stack.channel_names)
    # A recipe tuned on a volume also serves the single planes among its files.
    span = span_within(recipe.span, axes) if recipe.axes and recipe.span else recipe.span
    return recipe.fit(
        stack.data,
        axes=axes if "Y" in axes else None,  # then the error asks which axis is colour
        span=span,
        spacing=completed_spacing(recipe.spacing, stack.spacing),
        workers=workers,
        progress=progress,
    )
