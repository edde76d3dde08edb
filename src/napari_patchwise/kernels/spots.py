"""Add the spots that are left in a residual: their posterior mean, if spots are rare.

A lone spot has no similar patches, so its group pulls it toward the background. A matched filter
of each width gives the likelihood that a Gaussian spot is centred on a pixel. Nearby pixels and
all widths compete for one spot, and each adds its Gaussian with its posterior probability.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.jit import inlined, kernel, leaf
from napari_patchwise.kernels.simd import (
    Vector,
    absolute,
    below,
    exp2,
    fma,
    if_below,
    load,
    maximum,
    minimum,
    peek,
    splat,
    sqrt,
    store,
    total,
)

WIDTHS = np.array([0.8, 1.4, 2.4], np.float32)
RADII = np.array([2, 4, 6])
RADIUS, RIVALS = 6, 2
WINDOW = np.clip(2.2 - np.hypot(*np.mgrid[-5:6, -5:6]) / 2.5, 0, 1).astype(np.float32)
_WINDOW_POWER = np.square(WINDOW).sum()
MARGIN = 2 * RADIUS + RIVALS + len(WINDOW) - 1
"""Of `spots_in` and then `light_around_peaks`."""
_DISTANCES = np.arange(-RADIUS, RADIUS + 1)
PROFILES = np.exp(-((_DISTANCES / WIDTHS[:, None]) ** 2) / 2) * (abs(_DISTANCES) <= RADII[:, None])
PROFILES = PROFILES.astype(np.float32)
TAPS = PROFILES / PROFILES.sum(axis=1, keepdims=True)

# These were chosen together on simulated spots, photographs and real microscope frames.
EVEN_ODDS = np.array([4.75, 4.35, 4.9], np.float32)
"""The height in σ, for each width, at which a spot on a pixel is as likely as none."""
FAINTEST = np.float32(2.8)
SLOPES = np.array([0.5, 0.35, 0.3], np.float32)
"""Of the log odds in the squared height. Under the likelihood's 1/2, spots fade more slowly."""
CREDIT = np.float32(0.7)
"""What the estimate kept of a spot counts as evidence too, up to this share of the residual's."""
SKEW = np.float32(0.5)
"""Of a filter of width 1 on rare photons, times their σ: a few together are no spot."""
BRIGHTEST = 20
"""Times the least rise. Such a peak loses little, and may have edges that a window would blur."""
_MOST_LOG_ODDS = np.float32(60)
_LOG2_E = np.float32(np.log2(np.e))
_LEAST_ODDS = np.exp((FAINTEST**2 - EVEN_ODDS**2) * SLOPES)
# Rows of a whole vector. The loops run on past the end of a row, which only the margin sees.
_LANES = 16
_PROFILE_ROWS = np.pad(PROFILES, ((0, 0), (0, _LANES - PROFILES.shape[1])))
_WINDOW_ROWS = np.pad(WINDOW, ((0, 0), (0, _LANES - len(WINDOW))))
_RIVAL_ROW = (np.arange(8) <= 2 * RIVALS).astype(np.float32)


@kernel
def matched_filters(residual: Floats, out: Floats) -> None:
    """Filter (Z, Y, X) planes into (Z, widths, Y, X). The outer `RADIUS` pixels are not valid."""
    depth, height, width = residual.shape
    plane = np.zeros(height * width, np.float32)
    for z in range(depth):
        for size in range(len(TAPS)):
            _filter(residual, z * len(plane), width, size, plane, 0, len(plane))
            _filter(plane, 0, 1, size, out, (z * len(TAPS) + size) * len(plane), len(plane))


@inlined
def _filter(
    values: Floats, source: int, step: int, size: int, out: Floats, target: int, count: int
) -> None:
    radius = RADII[size]
    for first in range(radius * step, count - radius * step, 64):
        at, sums = min(first, count - radius * step - 64), splat(0, 64)
        for tap in range(-radius, radius + 1):
            weight = peek(TAPS, size * TAPS.shape[1] + RADIUS + tap)
            sums = fma(load(values, source + at + tap * step, 64), weight, sums)
        store(out, target + at, sums)


@kernel
def spots_in(
    filtered: Floats, estimate: Floats, variances: Floats, sigmas: Floats, out: Floats
) -> None:
    """Add the spots of the middle one of some `matched_filters` to `out`.

    `variances` has the noise's at each pixel. `sigmas` is the noise of each filter at variance 1,
    in one plane and in the sum of all.
    """
    count, width = estimate.size, estimate.shape[1]
    odds = np.zeros((len(TAPS) + 1, count), np.float32)  # for each width, and all together
    _weigh(filtered, estimate, variances, sigmas, odds)
    edge, together = (RADIUS + RIVALS) * (width + 1), len(TAPS) * count
    for first in range(edge, count - edge, _LANES):
        is_any = below(0, load(odds, together + first, _LANES))
        for at in range(first, first + _LANES if is_any else 0):
            if not peek(odds, together + at):
                continue
            rivals = splat(0, 8)
            for row in range(-RIVALS, RIVALS + 1):
                rivals += load(odds, together + at + row * width - RIVALS, 8)
            # A Gaussian's matched filter gives half its height.
            share = np.float32(2) / (1 + total(rivals * load(_RIVAL_ROW, 0, 8)))
            for size in range(len(TAPS)):
                height = peek(filtered, (len(filtered) // 2 * len(TAPS) + size) * count + at)
                peak = height * peek(odds, size * count + at) * share
                row, radius = (
                    load(_PROFILE_ROWS, size * _LANES, _LANES),
                    RADII[size] if peak else -1,
                )
                for dy in range(-radius, radius + 1):
                    factor = peak * peek(_PROFILE_ROWS, size * _LANES + RADIUS + dy)
                    target = at + dy * width - RADIUS
                    store(out, target, fma(row, factor, load(out, target, _LANES)))


@leaf
def _weigh(
    filtered: Floats, estimate: Floats, variances: Floats, sigmas: Floats, odds: Floats
) -> None:
    count, edge = estimate.size, RADIUS * (estimate.shape[1] + 1)
    plane, middle = len(TAPS) * count, len(filtered) // 2
    for first in range(edge, count - edge, _LANES):
        at, together = min(first, count - edge - _LANES), splat(0, _LANES)
        sigma = sqrt(load(variances, at, _LANES))
        scale = 1 / sigma
        for size in range(len(TAPS)):
            own, unit = size * count + at, scale * (1 / peek(sigmas, size))
            heights = load(filtered, middle * plane + own, _LANES)
            summed = heights
            if middle:
                summed += load(filtered, own, _LANES) + load(filtered, 2 * plane + own, _LANES)
            heights, summed = heights * unit, summed * scale * (middle / sigmas[1, size])
            heights = if_below(absolute(heights), absolute(summed), summed, heights)
            z, sign = absolute(heights), if_below(heights, 0, -1, 1)
            if not below(FAINTEST, z * (1 + CREDIT)):
                continue
            rise = _rise(estimate, at, RADII[size], sign) * unit * 0.5
            z += minimum(maximum(rise, 0), z * CREDIT)
            if not below(FAINTEST, z):
                continue
            skew = maximum(scale - sigma, 0) * (SKEW / WIDTHS[size])
            z = 2 * z / (1 + sqrt(fma(skew, z, 1))) + minimum(sign, 0)  # dark spots are rarer
            logs = fma(z, z, -EVEN_ODDS[size] * EVEN_ODDS[size]) * SLOPES[size]
            found = exp2(minimum(logs, _MOST_LOG_ODDS) * _LOG2_E) - _LEAST_ODDS[size]
            found = if_below(FAINTEST, z, maximum(found, 0) / (WIDTHS[size] * WIDTHS[size]), 0)
            store(odds, own, found)
            together += found
        store(odds, plane + at, together)


@inlined
def _rise(plane: Floats, at: int, ring: int, sign: Vector) -> Vector:
    """Above a ring, in the direction where that is least: a ridge or an edge has none."""
    rise, aslant, width = splat(np.inf, _LANES), (3 * ring + 2) // 4, plane.shape[1]
    for step in (ring * width, ring, aslant * (width + 1), aslant * (width - 1)):
        ends = load(plane, at + step, _LANES) + load(plane, at - step, _LANES)
        rise = minimum(rise, sign * fma(ends, -0.5, load(plane, at, _LANES)))
    return rise


@kernel
def light_around_peaks(estimate: Floats, residual: Floats, least: float, out: Floats) -> None:
    """Add the residual's mean around each lone peak that rises by `least`, spread over its window.

    A spot that is no Gaussian of these widths would still lose the light of its wings.
    """
    width, reach = estimate.shape[1], len(WINDOW) // 2
    weights, corner, ring = np.zeros(_LANES, np.float32), reach * (width + 1), reach - 1
    for first in range(corner, estimate.size - corner - 2 * _LANES, _LANES):
        rise = _rise(estimate, first, ring, splat(1, _LANES))
        if not below(least, rise):
            continue
        here = load(estimate, first, _LANES)
        up, down = first - ring * width, first + ring * width
        contrast = here - minimum(load(estimate, up, _LANES), load(estimate, down, _LANES))
        found = minimum(minimum(rise / least - 1, 1), 3 - contrast * (3 / least / BRIGHTEST))
        for dy in range(-RIVALS, RIVALS + 1):
            for step in range(dy * width - RIVALS, dy * width + RIVALS + 1):
                # One of equal rivals is the peak, as on a saturated top.
                rival = load(estimate, first + step, _LANES)
                if step < 0:
                    found = if_below(rival, here, found, 0)
                else:
                    found = if_below(here, rival, 0, found)
        store(weights, 0, found)
        for lane in range(_LANES):
            if peek(weights, lane) <= 0:
                continue
            start, light = first + lane - corner, splat(0, _LANES)
            for row in range(len(WINDOW)):
                window = load(_WINDOW_ROWS, row * _LANES, _LANES)
                light = fma(window, load(residual, start + row * width, _LANES), light)
            height = peek(weights, lane) * total(light) / _WINDOW_POWER
            for row in range(len(WINDOW)):
                window, at = load(_WINDOW_ROWS, row * _LANES, _LANES), start + row * width
                store(out, at, fma(window, height, load(out, at, _LANES)))
