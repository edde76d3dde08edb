"""Add the spots that are left in a residual: their posterior mean, if spots are rare.

A lone spot has no similar patches, so its group pulls it toward the background. A matched filter
of each width gives the likelihood that a Gaussian spot is centred on a pixel. Nearby pixels and
all widths compete for one spot, and each adds its Gaussian with its posterior probability.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.jit import helper, inlined, kernel

WIDTHS = np.array([0.8, 1.4, 2.4], np.float32)
RADII = np.array([2, 4, 6])
RADIUS, RIVALS = 6, 2
WINDOW = np.clip(2.2 - np.hypot(*np.mgrid[-5:6, -5:6]) / 2.5, 0, 1).astype(np.float32)
_WINDOW_POWER = float(np.square(WINDOW).sum())
MARGIN = 2 * RADIUS + RIVALS + len(WINDOW) - 1
"""Of `spots_in` and then `light_around_peaks`."""
_DISTANCES = np.arange(-RADIUS, RADIUS + 1)
PROFILES = np.exp(-((_DISTANCES / WIDTHS[:, None]) ** 2) / 2) * (abs(_DISTANCES) <= RADII[:, None])
PROFILES = PROFILES.astype(np.float32)
TAPS = PROFILES / PROFILES.sum(axis=1, keepdims=True)
CELL = 4
"""The side of the cells in which the noise's variance is given."""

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


@kernel
def matched_filters(residual: Floats) -> Floats:
    """(Z, Y, X) planes as (Z, widths, Y, X). The outer `RADIUS` pixels are not valid."""
    depth, height, width = residual.shape
    out = np.zeros((depth, len(TAPS), height, width), np.float32)
    line = np.zeros(width, np.float32)
    for z in range(depth):
        flat = residual[z].reshape(-1)
        for size in range(len(TAPS)):
            radius = RADII[size]
            taps = TAPS[size, RADIUS - radius : RADIUS + radius + 1]
            for y in range(RADIUS, height - RADIUS):
                _combine(flat[(y - radius) * width :], width, taps, line)
                _combine(line, 1, taps, out[z, size, y, radius : width - radius])
    return out


@kernel
def spots_in(
    filtered: Floats, estimate: Floats, variances: Floats, top: int, left: int, sigmas: Floats
) -> Floats:
    """The spots of the middle one of some `matched_filters`.

    `variances` has the noise's in cells, the first of which lacks `top` rows and `left` columns.
    `sigmas` is the noise of each filter at variance 1, in one plane and in the sum of all.
    """
    odds = _odds(filtered, estimate, variances, top, left, sigmas)
    height, width = estimate.shape
    out, edge = np.zeros((height, width), np.float32), RADIUS + RIVALS
    for y in range(edge, height - edge):
        for x in range(edge, width - edge):
            if odds[-1, y, x] == 0:
                continue
            rivals = np.float32(1)
            for row in range(y - RIVALS, y + RIVALS + 1):
                for column in range(x - RIVALS, x + RIVALS + 1):
                    rivals += odds[-1, row, column]
            for size in range(len(TAPS)):
                # A Gaussian's matched filter gives half its height.
                peak = 2 * filtered[len(filtered) // 2, size, y, x] * odds[size, y, x] / rivals
                radius = RADII[size] if peak else -1
                for dy in range(-radius, radius + 1):
                    factor = np.float32(peak * PROFILES[size, RADIUS + dy])
                    for dx in range(-radius, radius + 1):
                        out[y + dy, x + dx] += factor * PROFILES[size, RADIUS + dx]
    return out


@kernel
def light_around_peaks(estimate: Floats, residual: Floats, least: float) -> Floats:
    """The residual's mean around each lone peak that rises by `least`, spread over its window.

    A spot that is no Gaussian of these widths would still lose the light of its wings.
    """
    (height, width), reach = estimate.shape, len(WINDOW) // 2
    out = np.zeros((height, width), np.float32)
    for y in range(reach, height - reach):
        up, here, down = estimate[y - reach + 1], estimate[y], estimate[y + reach - 1]
        for x in range(reach, width - reach):
            if here[x] - (up[x] + down[x]) / 2 <= least:
                continue
            rise = float(_rise(estimate, y, x, reach - 1, 1)) / least
            contrast = float(here[x] - min(up[x], down[x])) / least
            weight = min(rise - 1, 1.0, 3 - 3 * contrast / BRIGHTEST)
            for row in range(y - RIVALS, y + RIVALS + 1 if weight > 0 else 0):
                for column in range(x - RIVALS, x + RIVALS + 1):
                    # One of equal rivals is the peak, as on a saturated top.
                    is_earlier = (row, column) < (y, x) and estimate[row, column] == here[x]
                    weight *= not (estimate[row, column] > here[x] or is_earlier)
            if weight <= 0:
                continue
            light = 0.0
            for dy in range(len(WINDOW)):
                for dx in range(len(WINDOW)):
                    light += WINDOW[dy, dx] * residual[y + dy - reach, x + dx - reach]
            for dy in range(len(WINDOW)):
                for dx in range(len(WINDOW)):
                    out[y + dy - reach, x + dx - reach] += (
                        weight * light / _WINDOW_POWER * WINDOW[dy, dx]
                    )
    return out


@helper
def _odds(
    filtered: Floats, estimate: Floats, variances: Floats, top: int, left: int, sigmas: Floats
) -> Floats:
    """For each width, and last for all together."""
    (height, width), middle = estimate.shape, len(filtered) // 2
    odds = np.zeros((len(TAPS) + 1, height, width), np.float32)
    scales, heights = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for y in range(RADIUS, height - RADIUS):
        cells = variances[(y + top) // CELL]
        if y == RADIUS or (y + top) % CELL == 0:
            for x in range(width):
                scales[x] = 1 / np.sqrt(cells[(x + left) // CELL])
        for size in range(len(TAPS)):
            own, unit, ring = filtered[middle, size, y], 1 / sigmas[0, size], RADII[size]
            for x in range(width):
                heights[x] = own[x] * scales[x] * unit
            for x in range(width if middle else 0):
                total = own[x] + filtered[0, size, y, x] + filtered[2, size, y, x]
                total *= scales[x] / sigmas[1, size]
                heights[x] = total if abs(total) > abs(heights[x]) else heights[x]
            for x in range(RADIUS, width - RADIUS):
                if abs(heights[x]) * (1 + CREDIT) <= FAINTEST:
                    continue
                sign = np.sign(heights[x])
                rise = _rise(estimate, y, x, ring, sign)
                z = abs(heights[x])
                z += min(max(rise * scales[x] * unit / 2, 0), CREDIT * z)
                skew = SKEW * max(scales[x] - 1 / scales[x], 0) / WIDTHS[size]
                z = 2 * z / (1 + np.sqrt(1 + skew * z)) - (sign < 0)  # dark spots are rarer
                if z > FAINTEST:
                    exponent = min((z * z - EVEN_ODDS[size] ** 2) * SLOPES[size], _MOST_LOG_ODDS)
                    least = np.exp((FAINTEST**2 - EVEN_ODDS[size] ** 2) * SLOPES[size])
                    odds[size, y, x] = (np.exp(exponent) - least) / WIDTHS[size] ** 2
                    odds[-1, y, x] += odds[size, y, x]
    return odds


@inlined
def _rise(plane: Floats, y: int, x: int, ring: int, sign: float) -> np.float32:
    """Above a ring, in the direction where that is least: a ridge or an edge has none."""
    rise, aslant = np.float32(np.inf), (3 * ring + 2) // 4
    for dy, dx in ((ring, 0), (0, ring), (aslant, aslant), (aslant, -aslant)):
        ends = plane[y + dy, x + dx] + plane[y - dy, x - dx]
        rise = min(rise, np.float32(sign * (plane[y, x] - ends / 2)))
    return rise


@inlined
def _combine(values: Floats, step: int, factors: Floats, out: Floats) -> None:
    for at in range(out.size):
        out[at] = 0
    for tap in range(len(factors)):
        shifted, factor = values[tap * step :], factors[tap]
        for at in range(out.size):
            out[at] += factor * shifted[at]
