"""Measure the regions of a Labels or a Shapes layer in some image layers and their results."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Shapes
from skimage import draw

from napari_patchwise.core.progress import Progress, portion
from napari_patchwise.diagnostics.region_means import measure_regions
from napari_patchwise.diagnostics.traces import Traces
from napari_patchwise.io import Stack
from napari_patchwise.io.lazy_arrays import Stacked
from napari_patchwise.pipeline.measure import noise_of_channels
from napari_patchwise.viewer.geometry import shape_in_pixels
from napari_patchwise.viewer.job import Job, each_with_progress
from napari_patchwise.viewer.origin import full_resolution
from napari_patchwise.viewer.saving import channel_groups, channel_name, composite

_ELLIPSE_CORNERS = 360


def measured_stack(jobs: Sequence[Job]) -> Stack:
    """The pixels of one layer, or those of several as its channels."""
    if len(jobs) == 1:
        return jobs[0].stack
    if len(channel_groups([job.layer for job in jobs])) > 1:
        raise ValueError("The selected layers are not channels of one image. Select one of them.")
    return composite([job.stack for job in jobs], [channel_name(job.layer) for job in jobs])


def regions_of(viewer: ViewerModel, drawn: Labels | Shapes, job: Job) -> Any:
    """The labels, or the pixels of each shape. A shape holds for every plane."""
    if isinstance(drawn, Labels):
        return full_resolution(drawn)
    names = drawn.features.get("name", range(1, drawn.nshapes + 1))
    regions: dict[Any, Any] = {}
    for index, (name, kind) in enumerate(zip(names, drawn.shape_type, strict=True)):
        vertices = shape_in_pixels(viewer, drawn, index, job.layer)[:, job.layout.plane_axes]
        key = name if name not in regions else f"{name} ({index + 1})"
        regions[key] = _covered(kind, vertices, job.layout.plane_shape)
    return regions


def measure_layers(
    jobs: Sequence[Job],
    stack: Stack,
    results: Sequence[Any],
    regions: Any,
    along: str,
    progress: Progress,
) -> Traces:
    """`stack` is from `measured_stack`, and `results` has the pixels of each job's, or nothing."""
    noise = []
    for job, step in each_with_progress(jobs, portion(progress, 0, 0.1)):
        given = noise_of_channels(job.recipe.noise, job.layout)
        noise += [own or job.measure(step)[channel].model for channel, own in enumerate(given)]
    denoised = next(iter(results), None)
    if len(results) > 1:
        denoised = Stacked(results, stack.axes.index("C"))
    if isinstance(regions, np.ndarray):
        regions = _extended(regions, jobs[0].stack.axes.removesuffix("S"), along)
    step = portion(progress, 0.1, 1)
    traces = measure_regions(
        stack.data,
        regions,
        axes=stack.axes,
        along=along,
        denoised=denoised,
        noise=noise,
        progress=step,
    )
    if line := jobs[0].value_line:
        intercept, slope = line
        result = None if traces.denoised is None else intercept + slope * traces.denoised
        raw, error = intercept + slope * traces.raw, abs(slope) * traces.error
        traces = replace(traces, raw=raw, denoised=result, error=error)
    return traces.calibrated(stack)


def _extended(labels: np.ndarray, axes: str, along: str) -> np.ndarray:
    """Labels that were painted in one frame or channel, as napari's brush does, hold for all."""
    if labels.ndim == len(axes) and "C" in axes:
        if (flat := _flattened(np.moveaxis(labels, axes.index("C"), 0))) is None:
            return labels
        labels = flat
    for letter in axes.replace("C", "")[-labels.ndim : -2]:
        if (letter == "Z" and along != "Z") or (flat := _flattened(labels)) is None:
            break
        labels = flat
    return labels


def _flattened(planes: np.ndarray) -> np.ndarray | None:
    """None if a label or a pixel is used twice, as in a segmentation of each frame."""
    flat, seen = np.zeros_like(planes[0]), set[int]()
    for plane in filter(np.any, planes):
        painted = plane != 0
        names = set(np.unique(plane[painted]).tolist())
        if names & seen or flat[painted].any():
            return None
        flat[painted], seen = plane[painted], seen | names
    return flat


def _covered(kind: str, vertices: np.ndarray, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The rows and columns whose centres a shape holds, or that a line passes."""
    if kind in ("line", "path"):
        ends = np.rint(vertices).astype(int)
        points = np.hstack([draw.line(*a, *b) for a, b in pairwise(ends)])
        rows, columns = points[:, ((points.T >= 0) & (shape > points.T)).all(axis=1)]
        return rows, columns
    if kind == "ellipse":  # napari keeps the corners of its box
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
        radii = (vertices[[1, 3]] - vertices[0]) / 2
        vertices = vertices.mean(axis=0) + np.transpose([np.cos(angles), np.sin(angles)]) @ radii
    return draw.polygon(vertices[:, 0], vertices[:, 1], shape)
