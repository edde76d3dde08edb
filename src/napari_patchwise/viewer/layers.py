"""Turn what a run made into layers that lie on their source and look like it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from weakref import ref

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import AVAILABLE_COLORMAPS, Colormap, CyclicLabelColormap

from napari_patchwise.diagnostics.aggregate import Aggregate
from napari_patchwise.methods.maps import Map
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.viewer.geometry import Region, placement
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.lineage import LINEAGE, Lineage, show_instead_of_source
from napari_patchwise.viewer.output import Output

DIVERGING = Colormap(["#2166ac", "#f7f7f7", "#b2182b"], name="blue-white-red")
COVERING = "translucent_no_depth"
"""The blending of the lowest of some crops: it hides the source, which shows around it."""
_RESIDUAL_SIGMAS = 3
_UNDESCRIBED_LABELS = 255


def add_outputs(
    viewer: ViewerModel, outputs: Sequence[Output], between: Callable[[], None] = lambda: None
) -> list[Layer]:
    """Add the layers of each run. Only the denoised ones are shown, and they are selected.

    `between` is called after each layer, which takes napari a tenth of a second.
    """
    layers = []
    for output in outputs:
        for layer in _layers_of(output, viewer):
            layers.append(viewer.add_layer(layer))
            between()
    _present(viewer, [layer for layer in layers if LINEAGE[layer].role == "image"])
    return layers


def add_aggregate(
    viewer: ViewerModel, jobs: Sequence[Job], region: Region | None, combined: Aggregate
) -> Layer:
    """Add the aggregate of the jobs' methods, with their recipes and mean weights."""
    job = jobs[0]
    look = {"name": f"{job.name} aggregate", **look_of(job.layer)}
    layer = viewer.add_layer(derived_layer(job, combined.image, region, "aggregate", **look))
    layer.metadata["recipes"] = [each.recipe.model_dump(mode="json") for each in jobs]
    layer.metadata["weights"] = {
        each.recipe.method.title: float(weights.mean())
        for each, weights in zip(jobs, combined.weights, strict=True)
    }
    _present(viewer, [layer])
    return layer


def derived_layer(
    job: Job,
    data: Any,
    region: Region | None,
    role: str,
    fitted: Fitted | None = None,
    kind: type[Layer] = Image,
    **options: Any,
) -> Layer:
    """A layer on the world points of `region` of the job's layer. A list is a pyramid."""
    levels = data if isinstance(data, list) else [data]
    multiscale = len(levels) > 1
    layer = kind(
        levels if multiscale else levels[0],
        multiscale=multiscale,
        metadata={"recipe": fitted.recipe.model_dump(mode="json")} if fitted else {},
        **placement(job.layer, region),
        **options,
    )
    axes = job.stack.axes
    axes = axes if len(axes) == levels[0].ndim else axes.replace("S", "")
    stack = replace(job.stack, data=levels[0], axes=axes)
    line = None
    if job.value_line and kind is Image:  # differences of values lose the intercept
        slope = job.value_line[1]
        line = {"image": job.value_line, "aggregate": job.value_line, "residual": (0.0, slope)}.get(
            role, (0.0, abs(slope))
        )
    LINEAGE[layer] = Lineage(ref(job.layer), role, stack, job.layout, region, fitted, line)
    return layer


def look_of(source: Image) -> dict[str, Any]:
    """The options that make intensities look as they do in `source`."""
    names = ("rgb", "colormap", "contrast_limits", "gamma", "blending", "opacity", "rendering")
    return {name: getattr(source, name) for name in (*names, "interpolation2d")}


def residual_look(job: Job, levels: list[Any], sigma: float) -> tuple[list[Any], dict[str, Any]]:
    """A residual's pixels and options, with zero in the middle of the colour scale."""
    if job.layer.rgb:  # a residual's alpha is zero, which would hide it
        levels = [level[..., :3] for level in levels]
    limit = _RESIDUAL_SIGMAS * sigma or 1
    look = {"rgb": job.layer.rgb, "contrast_limits": (-limit, limit), "colormap": DIVERGING}
    return levels, look


def _present(viewer: ViewerModel, denoised: Sequence[Layer]) -> None:
    if LINEAGE[denoised[0]].region:
        denoised[0].blending = COVERING
    for layer in denoised:
        show_instead_of_source(viewer, layer)
    viewer.layers.selection = denoised


def _layers_of(output: Output, viewer: ViewerModel) -> Iterator[Layer]:
    job, fitted = output.job, output.fitted
    maps = {own.name: own for own in job.recipe.method.maps}
    suffixes = {"image": "", "residual": " residual"}
    suffixes |= {name: f" {own.title or name}" for name, own in maps.items()}
    name, number = f"{job.name} {job.recipe.method.title}", 1
    # napari would number each clash by itself, and the layers of one run could then differ.
    while any(_numbered(name + suffix, number) in viewer.layers for suffix in suffixes.values()):
        number += 1
    sigma = max(model.sigma for model in fitted.noise)
    for role, levels in output.levels.items():
        look: dict[str, Any]
        if role == "image":
            look = look_of(job.layer)
        elif role == "residual":
            levels, look = residual_look(job, levels, sigma)
        elif maps[role].kind in ("labels", "counts"):
            look = {"kind": Labels, **_label_look(fitted, maps[role], job.channel_names)}
        else:
            top = (sigma / 4 or 1) if maps[role].kind == "sigma" else 1
            is_rgb = job.layer.rgb and maps[role].has_samples
            look = {"rgb": is_rgb, "colormap": "magma", "contrast_limits": (0, top)}
        look |= {"name": _numbered(name + suffixes[role], number), "visible": role == "image"}
        layer = derived_layer(job, levels, output.region, role, fitted, **look)
        if role == "image":
            layer.contrast_limits_range = job.layer.contrast_limits_range
        yield layer


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name} [{number - 1}]"


def _label_look(fitted: Fitted, declared: Map, channel_names: list[str]) -> dict[str, Any]:
    """What the method says of each label, shown on hover, and ordered colours for counts."""
    columns: dict[str, dict[int, Any]] = {}
    for fit in (fit for fit in fitted.fits if fit.has_noise):
        of = f" in {channel_names[fit.channels[0]]}" if len(fitted.fits) > 1 else ""
        features = fit.method.label_features(declared.name, fit.state)
        columns |= {name + of: by_label for name, by_label in features.items()}
    is_count = declared.kind == "counts"
    highest = max((max(column) for column in columns.values()), default=_UNDESCRIBED_LABELS)
    index = range(0 if is_count else 1, highest + 1)
    table = {"index": list(index)} | ({declared.name: list(index)} if is_count else {})
    table |= {name: [column.get(label, "") for label in index] for name, column in columns.items()}
    return {"features": table} | ({"colormap": _ordered_colours(highest)} if is_count else {})


def _ordered_colours(highest: int) -> CyclicLabelColormap:
    """From dark at 0 to bright. napari would compile a direct colormap, on its main thread."""
    # Label 0 takes the cycle's last colour, in any integer type, if its length is a power of two.
    length = 2 ** highest.bit_length()
    labels = np.arange(length + 1) % length
    colours = AVAILABLE_COLORMAPS["viridis"].map(np.sqrt(np.minimum(labels / max(highest, 1), 1)))
    return CyclicLabelColormap(colors=colours, background_value=length)
