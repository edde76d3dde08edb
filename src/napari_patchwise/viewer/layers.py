"""Turn what a run made into layers that lie on their source and look like it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from weakref import ref

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import Colormap

from napari_patchwise.diagnostics.aggregate import Aggregate
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.viewer.geometry import Region, placement
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.label_look import add_label_look
from napari_patchwise.viewer.lineage import LINEAGE, AsRun, Lineage, show_instead_of_source
from napari_patchwise.viewer.origin import header_note
from napari_patchwise.viewer.output import Output

DIVERGING = Colormap(["#2166ac", "#f7f7f7", "#b2182b"], name="blue-white-red")
COVERING = "translucent_no_depth"
"""The blending of the lowest of some crops: it hides the source, which shows around it."""
_RESIDUAL_SIGMAS = 3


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
    as_run: AsRun | None = None,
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
    if role not in ("image", "aggregate"):
        stack = replace(stack, displays=())
    layer.metadata.update(header_note(stack))
    line = None
    if job.value_line and kind is Image:  # differences of values lose the intercept
        slope = job.value_line[1]
        line = {"image": job.value_line, "aggregate": job.value_line, "residual": (0.0, slope)}.get(
            role, (0.0, abs(slope))
        )
    source_type = np.dtype(job.stack.data.dtype)
    LINEAGE[layer] = Lineage(
        ref(job.layer), role, stack, job.layout, region, fitted, source_type, line, as_run
    )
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
    scaling = ("image", "residual", *(name for name, own in maps.items() if own.kind == "sigma"))
    as_run = AsRun(object(), fitted, {role: output.levels[role] for role in scaling})
    for role, levels in output.levels.items():
        look: dict[str, Any]
        if role == "image":
            look = look_of(job.layer)
            if _is_in_a_composite(viewer, job.layer):  # else it would hide the other channels
                look["blending"] = "additive"
        elif role == "residual":
            levels, look = residual_look(job, levels, sigma)
        elif maps[role].kind in ("labels", "counts"):
            look = {"kind": Labels}
        else:
            top = (sigma / 4 or 1) if maps[role].kind == "sigma" else 1
            is_rgb = job.layer.rgb and maps[role].has_samples
            look = {"rgb": is_rgb, "colormap": "magma", "contrast_limits": (0, top)}
        look |= {"name": _numbered(name + suffixes[role], number), "visible": role == "image"}
        layer = derived_layer(job, levels, output.region, role, fitted, as_run=as_run, **look)
        if role == "image":
            layer.contrast_limits_range = job.layer.contrast_limits_range
        elif isinstance(layer, Labels):
            add_label_look(layer)
        yield layer


def _is_in_a_composite(viewer: ViewerModel, source: Image) -> bool:
    others = (own for own in viewer.layers if isinstance(own, Image) and own not in LINEAGE)
    return any(own.blending == "additive" and own.data.shape == source.data.shape for own in others)


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name} [{number - 1}]"
