"""Pictures of images: side by side, for a paper, and of a camera's maps."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import gaussian_gradient_magnitude, uniform_filter

from napari_patchwise.figures.canvas import (
    ON_AN_IMAGE,
    blank_figure,
    picture,
)
from napari_patchwise.io.display import Display
from napari_patchwise.noise.camera import Camera

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Two columns of most journals.
_PAGE_INCHES = 7.1
_INSET_SHARE, _INSET_ZOOM = 0.4, 3
_SHOWN_QUANTILES = (0.002, 0.998)
_SIGMAS = 3


def gallery_figure(
    images: Mapping[str, ArrayLike], limits: Sequence[float], columns: int = 2
) -> "Figure":
    """Titled grey or RGB planes side by side, all with the same black and white.

    Parameters
    ----------
    images
        The planes, by title.
    limits
        The values shown as black and as white.
    columns
        Planes in a row.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> from napari_patchwise import figures
    >>> planes = {"raw": noisy, "denoised": pw.denoise(noisy).image}
    >>> figure = figures.gallery_figure(planes, (70, 130))
    >>> figure.savefig("figure.png")
    """
    rows = math.ceil(len(images) / columns)
    height, width = np.shape(next(iter(images.values())))[:2]
    figure = blank_figure(rows / columns * (np.clip(height / width, 0.4, 1.5) + 0.12))
    low, high = limits
    for index, (title, image) in enumerate(images.items(), 1):
        scaled = np.clip((np.asarray(image, np.float32) - low) / (high - low), 0, 1)
        plot = figure.add_subplot(rows, columns, index)
        picture(plot, np.nan_to_num(scaled), title, cmap="gray", vmin=0, vmax=1)
    return figure


def paper_figure(
    raw: ArrayLike,
    denoised: ArrayLike,
    pixel_size: float | None = None,
    unit: str = "µm",
    displays: Sequence[Display] = (),
    inset: tuple[int, int] | None = None,
) -> "Figure":
    """Raw, result and residual, with a scale bar and an enlarged inset, two columns wide.

    Parameters
    ----------
    raw, denoised
        A (Y, X) plane, or (C, Y, X) channels to merge. Both are shown over the same range.
    pixel_size, unit
        The width of a pixel. Without it, the bar counts pixels.
    displays
        The colours and the range of each channel. By default grey, over nearly all of the result.
    inset
        The (Y, X) pixel to enlarge around. By default where the result has the most detail.

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    ValueError
        If the two differ in shape, or are not planes.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> from napari_patchwise import figures
    >>> figure = figures.paper_figure(noisy, pw.denoise(noisy).image, pixel_size=0.1)
    >>> figure.savefig("figure.pdf", dpi=300)
    """
    before, after = (np.array(own, np.float32, ndmin=3) for own in (raw, denoised))
    if before.shape != after.shape or before.ndim != 3:
        raise ValueError(f"Need two planes of one shape; got {before.shape} and {after.shape}.")
    shown = [
        own._replace(limits=own.limits or _range_of(plane))
        for own, plane in zip(displays or [Display()] * len(after), after, strict=True)
    ]
    with np.errstate(invalid="ignore"):  # infinity minus itself
        residual = np.nan_to_num(before - after, posinf=0, neginf=0)
    limits = np.array([_SIGMAS * own.std() or 1 for own in residual])
    panels: dict[str, tuple[Any, dict[str, Any]]] = {
        "Raw": (_merged(before, shown), {}),
        "Denoised": (_merged(after, shown), {}),
    }
    if len(after) == 1:
        panels["Residual"] = residual[0], {"cmap": "RdBu_r", "vmin": -limits[0], "vmax": limits[0]}
    else:
        tints = np.array([own.table()[-1] / 255 for own in shown])
        tints /= np.maximum(tints.sum(axis=0), 1) * 2 * limits[:, None]
        merged = (0.5 + np.tensordot(residual, tints, (0, 0))).clip(0, 1)
        panels[f"Residual (±{_SIGMAS} s.d.)"] = merged, {}

    height, width = after.shape[1:]
    figure = blank_figure(np.clip(height / width, 0.2, 2) * 0.31 + 0.05, _PAGE_INCHES)
    window = _inset_window(panels["Denoised"][0].sum(axis=-1), inset)
    plots = figure.subplots(1, len(panels))
    for plot, (title, (values, options)) in zip(plots, panels.items(), strict=True):
        drawn = picture(plot, values, title, interpolation="none", **options)
        _add_inset(plot, values, window, options)
    if len(after) == 1:
        bar = plots[-1].inset_axes((1.03, 0, 0.04, 1))
        figure.colorbar(drawn, bar).set_label("Raw − denoised", fontsize="small")
        bar.tick_params(labelsize="small")
    _add_scale_bar(plots[0], width, pixel_size or 1, unit if pixel_size else "pixels")
    return figure


def camera_figure(camera: Camera) -> "Figure":
    """A camera's maps, each with its median.

    Parameters
    ----------
    camera
        With at least one map.

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    ValueError
        If the camera has only numbers.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> from napari_patchwise import figures
    >>> dark = np.random.default_rng(0).normal(100, 2, (50, 64, 64))
    >>> figures.camera_figure(pw.Camera.from_frames(dark)).savefig("figure.png")
    """
    maps = {name: own for name, own in camera.arrays.items() if own.ndim}
    if not maps:
        raise ValueError("This camera has no maps.")
    figure = blank_figure(0.33, _PAGE_INCHES)
    units = {"offset": " counts", "variance": " counts²", "gain": ""}
    for index, (name, values) in enumerate(maps.items(), 1):
        plot, (low, high) = figure.add_subplot(1, len(maps), index), _range_of(values)
        title = f"{name.capitalize()}: {np.median(values):.4g}{units[name]}"
        figure.colorbar(picture(plot, values, title, cmap="magma", vmin=low, vmax=high), shrink=0.8)
    return figure


def _range_of(plane: NDArray[Any]) -> tuple[float, float]:
    finite = plane[np.isfinite(plane)]
    low, high = np.quantile(finite, _SHOWN_QUANTILES).tolist() if finite.size else (0, 1)
    return low, high if high > low else low + 1


def _merged(planes: NDArray[np.float32], displays: Sequence[Display]) -> NDArray[np.float32]:
    total = np.zeros((*planes.shape[1:], 3), np.float32)
    for plane, display in zip(planes, displays, strict=True):
        table, (low, high) = display.table(), display.limits or (0, 1)
        share = np.nan_to_num((plane - low) / (high - low)).clip(0, 1)
        total += table[np.rint(share * (len(table) - 1)).astype(np.uint8)]
    return np.minimum(total / 255, 1)


def _inset_window(plane: NDArray[Any], centre: tuple[int, int] | None) -> tuple[slice, slice]:
    side = max(round(min(plane.shape) * _INSET_SHARE / _INSET_ZOOM), 1)
    if centre is None:
        detail = uniform_filter(gaussian_gradient_magnitude(plane, 1), side, mode="constant")
        covered = round(min(plane.shape) * _INSET_SHARE) + side // 2
        detail[:covered, -covered:] = -1  # the inset itself lies there
        centre = divmod(int(detail.argmax()), plane.shape[1])
    top, left = np.clip(np.subtract(centre, side // 2), 0, np.subtract(plane.shape, side)).tolist()
    return slice(top, top + side), slice(left, left + side)


def _add_inset(
    plot: "Axes", values: NDArray[Any], window: tuple[slice, slice], options: dict[str, Any]
) -> None:
    from matplotlib.patches import Rectangle

    width, side = values.shape[1], min(values.shape[:2]) * _INSET_SHARE
    rows, columns = window
    frame: dict[str, Any] = {"fill": False, "color": "#ffd700", "linewidth": 0.8}
    corner, size = (columns.start - 0.5, rows.start - 0.5), rows.stop - rows.start
    plot.add_patch(Rectangle(corner, size, size, **frame))
    inset = plot.inset_axes((width - 0.5 - side, -0.5, side, side), transform=plot.transData)
    picture(inset, values[window], "", interpolation="none", **options)
    inset.add_patch(Rectangle((-0.5, -0.5), size, size, clip_on=False, **frame))


def _add_scale_bar(plot: "Axes", width: int, pixel_size: float, unit: str) -> None:
    """Of 1, 2 or 5 times a power of ten, up to a third of the width."""
    from matplotlib.patheffects import withStroke

    most = width * pixel_size / 3
    power = 10.0 ** math.floor(math.log10(most))
    length = max(step * power for step in (1, 2, 5) if step == 1 or step * power <= most)
    share, place = length / pixel_size / width, plot.transAxes
    outlined: dict[str, Any] = {"color": "white", "transform": place}
    plot.plot(
        (0.05, 0.05 + share),
        (0.05, 0.05),
        linewidth=2.5,
        solid_capstyle="butt",
        path_effects=[withStroke(linewidth=3.5, foreground="black")],
        scalex=False,
        scaley=False,
        **outlined,
    )
    edge = [withStroke(linewidth=1.2, foreground="black")]
    plot.text(0.05, 0.08, f"{length:g} {unit}", gid=ON_AN_IMAGE, path_effects=edge, **outlined)
