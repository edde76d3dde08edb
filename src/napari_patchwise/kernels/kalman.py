"""Kalman smoothing of time courses."""

import numpy as np

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.kernels.jit import kernel, leaf

# The variance of a step over the square of the pilot's, in each pass. A pilot spreads a rise over
# several frames. These are the least with which calcium transients keep 90% of their peak.
_STEP_GAINS = (10.0, 5.0)
_LEAST_STEP = 0.01
"""Of the noise's variance: it lets a trace drift where the pilot saw nothing."""
_DECAY_FITS, _SMALL_STEP = 2, 0.1


@kernel
def smooth(
    values: Doubles, noise: Doubles, steps: Doubles, decay: float, inflow: float, out: Doubles
) -> float:
    """The posterior mean of x[t] = decay·x[t − 1] + inflow + a random step, seen with noise.

    `noise` and `steps` are variances, for each frame. The three rows of `out` get the mean, the
    filter's variance and the innovations' variance. Returns the sum of the squared innovations,
    each over its variance.
    """
    mean, spread, total, surprise = out[0], out[1], out[2], 0.0
    mean[0], spread[0], total[0] = values[0], noise[0], 1
    for t in range(1, len(values)):
        expected, prior = decay * mean[t - 1] + inflow, decay**2 * spread[t - 1] + steps[t]
        total[t] = prior + noise[t]
        precision = 1 / total[t]
        mean[t] = expected + prior * precision * (values[t] - expected)
        spread[t] = prior * precision * noise[t]
        surprise += (values[t] - expected) ** 2 * precision
    for t in range(len(values) - 2, -1, -1):
        pull = decay * spread[t] / (decay**2 * spread[t] + steps[t + 1])
        mean[t] += pull * (mean[t + 1] - decay * mean[t] - inflow)
    return surprise


@kernel
def smooth_traces(traces: Floats, variances: Floats, pilots: Floats) -> None:
    """Smooth each row of `traces` as a decay with sudden steps, where its pilot has them."""
    frames = traces.shape[1]
    values, noise, steps = np.empty(frames), np.empty(frames), np.empty(frames)
    out = np.empty((3, frames))
    guess = out[0]
    for index in range(len(traces)):
        for t in range(frames):
            values[t], noise[t], guess[t] = traces[index, t], variances[index, t], pilots[index, t]
        decay, inflow = 1.0, 0.0
        for gain in _STEP_GAINS:
            for _ in range(_DECAY_FITS):
                decay, inflow = _fit_decay(guess, noise, decay, inflow)
            for t in range(1, frames):
                step = guess[t] - decay * guess[t - 1] - inflow
                steps[t] = gain * step**2 + _LEAST_STEP * noise[t]
            smooth(values, noise, steps, decay, inflow, out)
        for t in range(frames):
            traces[index, t] = guess[t]


@leaf
def _fit_decay(trace: Doubles, noise: Doubles, decay: float, inflow: float) -> tuple[float, float]:
    """One step of reweighted least squares, in which the frames with large steps count little."""
    total = before = after = square = product = 0.0
    for t in range(1, len(trace)):
        weight = 1 / ((trace[t] - decay * trace[t - 1] - inflow) ** 2 + _SMALL_STEP * noise[t])
        total += weight
        before += weight * trace[t - 1]
        after += weight * trace[t]
        square += weight * trace[t - 1] ** 2
        product += weight * trace[t - 1] * trace[t]
    # The ones draw a flat trace towards a plain random walk.
    decay = (product - before * after / total + 1) / (square - before**2 / total + 1)
    decay = min(max(decay, 0), 1)
    return decay, (after - decay * before) / total
