"""Judge methods on a region: what one removed, and how several compare."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.progress import Progress, portion
from napari_patchwise.diagnostics.aggregate import Aggregate, aggregate
from napari_patchwise.diagnostics.residual import (
    Evidence,
    comparable,
    examine_channel,
    examine_sample,
    residual_in_noise_units,
)
from napari_patchwise.diagnostics.sure import ErrorEstimate, estimate_error, planes_of
from napari_patchwise.pipeline.fitted import Fitted, Result
from napari_patchwise.pipeline.source import checked_image
from napari_patchwise.viewer.geometry import Region
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.output import Output

MAX_SIDE = 1024
"""The widest part of a view that is judged."""
_SSIM_WINDOW = 7


@dataclass(frozen=True)
class Score:
    """How one method did on a region."""

    job: Job
    image: Floats
    seconds: float
    """To denoise the region, once fitted."""
    error: ErrorEstimate
    psnr: float | None
    ssim: float | None


def as_plane(job: Job, values: Any) -> Floats:
    """A region of one plane as (rows, columns), followed by red, green and blue if it has them."""
    values = np.asarray(values, np.float32)
    if job.stack.axes.endswith("S") and values.shape[-1] in (3, 4):
        return np.stack([np.atleast_2d(values[..., s].squeeze()) for s in range(3)], axis=-1)
    return np.atleast_2d(values.squeeze())


def examine_outputs(outputs: Sequence[Output], progress: Progress) -> list[Evidence]:
    """The evidence for each channel of runs on whole layers."""
    found: list[Evidence] = []
    for output in outputs:
        progress(0, "Checking")
        image, source = output.levels["image"][0], output.job.stack.data
        result = Result(image, checked_image(source), {}, output.fitted, None)
        found += examine_sample(result, measured=output.job.measured_noise(progress))
    return found


def examine_region(
    job: Job, region: Region, progress: Progress
) -> dict[int, tuple[Evidence, Floats]]:
    """For each channel in a region of a plane: the evidence, and the residual in noise units."""
    box, result = job.layout.region(region), job.at_full_strength.apply(region, progress)
    if 1 in job.layout.spanned(box).shape[-2:]:
        raise ValueError("This needs a view of the YX plane.")
    found = {}
    source = np.asarray(result.source)
    measured = job.measured_noise(portion(progress, 1, 1)) or result.noise
    units = in_noise_units(job, result.fitted, region, result.image)
    for channel, at, (raw, clean, own) in planes_of(job.layout, box, source, result.image, units):
        found[channel] = (
            examine_channel(result.fitted, channel, [(raw, clean, at)], measured[channel]),
            own,
        )
    return found


def in_noise_units(job: Job, fitted: Fitted, region: Region | None, denoised: Floats) -> Floats:
    """The residual of a region, or of everything, over the noise's σ at each pixel."""
    box, out = job.layout.region(region), np.empty(denoised.shape, np.float32)
    source = np.asarray(job.stack.data[box.slices()])
    for channel, at, (raw, clean, target) in planes_of(job.layout, box, source, denoised, out):
        correction = fitted.correction(channel)
        model = fitted.noise[channel].shifted(-correction.origin)
        target[...] = residual_in_noise_units(*comparable(correction, raw, clean, at, 1), model)
    return out


def compare(jobs: Sequence[Job], region: Region, reference: Any, progress: Progress) -> list[Score]:
    """Score jobs that differ in their method, best first. `reference` may be None."""
    data, scores = jobs[0].stack.data, []
    if reference is not None and reference.shape != data.shape:
        raise ValueError(f"The reference has shape {reference.shape}, and the layer {data.shape}.")
    truth = None if reference is None else as_plane(jobs[0], reference[region])
    for index, job in enumerate(jobs):
        title = f"{job.recipe.method.title}: "
        step = portion(progress, index / len(jobs), (index + 1) / len(jobs), title)
        fitted = job.fit(portion(step, 0, 0.4))
        job.compile([span.start for span in region], portion(step, 0.4, 0.4))
        began = time.perf_counter()
        image = job.apply(region, portion(step, 0.4, 0.7)).image
        seconds = time.perf_counter() - began
        # One noise model for all, so that its own error does not change the order.
        noise = jobs[0].fit(step).noise
        error = estimate_error(
            fitted, data, region=region, denoised=image, noise=noise, progress=portion(step, 0.7, 1)
        )
        fidelity = (None, None) if truth is None else _fidelity(as_plane(job, image), truth)
        scores.append(Score(job, image, seconds, error, *fidelity))
    return sorted(scores, key=lambda score: score.error.mse)


def combine(jobs: Sequence[Job], region: Region | None, progress: Progress) -> Aggregate:
    """The jobs' estimates, weighted from place to place by their estimated risk."""
    fits = [job.fit(portion(progress, 0, 0)) for job in jobs]
    return aggregate(jobs[0].stack.data, fits, local=True, region=region, progress=progress)


def _fidelity(image: Floats, truth: Floats) -> tuple[float | None, float | None]:
    """PSNR and SSIM, with the reference's range as the peak."""
    from skimage.metrics import structural_similarity  # slow to import, and rarely needed

    finite = np.isfinite(image) & np.isfinite(truth)
    peak = float(np.ptp(truth[finite])) if finite.any() else 0
    if not peak:
        return None, None
    image, truth = (np.where(finite, values, truth[finite].mean()) for values in (image, truth))
    mse = float(np.square(image - truth, dtype=np.float64)[finite].mean())
    psnr = 10 * math.log10(peak**2 / mse) if mse else math.inf
    if min(truth.shape[:2]) < _SSIM_WINDOW:
        return psnr, None
    colours = -1 if truth.ndim == 3 else None
    pair = np.float64(image), np.float64(truth)
    return psnr, float(structural_similarity(*pair, data_range=peak, channel_axis=colours))
