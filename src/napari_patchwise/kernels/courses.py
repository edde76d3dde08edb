"""Patches of a movie with their whole time courses. A movie here is (pixels, frames)."""

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.kernels.haar import LANES, LEAD, haar, inverse_haar
from napari_patchwise.kernels.jit import kernel, leaf
from napari_patchwise.kernels.simd import (
    add_outer,
    exp2,
    fma,
    load,
    load_square,
    maximum,
    peek,
    splat,
    store,
    store_square,
    transpose,
)

GROUPS = 8
LEAST_VARIANCE = 0.02
"""Of the usual noise variance of a pixel. It keeps empty frames from getting endless weight."""
# A coefficient with this many times the noise's variance is signal, whatever the mixture says.
_SURE_ENERGY = 20
# The posterior variance counts half in the second Wiener step. In full it lets more noise through.
_SPREAD_SHARE = 0.5


@kernel
def add_patches(patches: Floats, pixels: Ints, weights: Floats, movie: Floats) -> None:
    """Add (n, size, frames or more) `patches` to the movie, at (n, size) `pixels`."""
    for index in range(len(pixels)):
        _add_patch(patches[index], pixels[index], weights[index], movie)


@leaf
def _add_patch(patch: Floats, pixels: Ints, weights: Floats, movie: Floats) -> None:
    for pixel in range(len(pixels)):
        source, target, weight = patch[pixel], movie[pixels[pixel]], weights[pixel]
        for frame in range(len(target)):
            target[frame] += weight * source[frame]


@kernel
def shrink_patches(
    movie: Floats,
    noise: Floats,
    pixels: Ints,
    weights: Floats,
    transforms: Floats,
    windows: Floats,
    mixture: Floats,
    out: Floats,
    risks: Floats,
    energies: Floats,
) -> None:
    """Shrink patches of `movie` in a DCT across pixels and a Haar transform along time.

    A pixel's noise variance is `noise[pixel, 0] + noise[pixel, 1] * value`. `transforms` has the
    DCT, scaled to unit noise, and its inverse. `windows` is from `haar_weights`.

    In each band a patch belongs to one of some zero-mean Gaussian groups. `mixture[band]` has a
    column for each: the Wiener gain of each frequency, then log₂ of its weight over its normaliser.
    The estimates are added to `out`. `risks` gets each patch's posterior variance in each frame,
    over the noise's.

    If `energies` is not empty, it only gets some squared coefficients, to learn the mixture from.
    """
    size, frames = pixels.shape[1], movie.shape[1]
    levels, length = len(windows), windows.shape[2] - LEAD
    patch, spectrum = np.zeros((size, length), np.float32), np.zeros((size, length), np.float32)
    estimate = np.zeros((size, length), np.float32)
    bands = np.zeros((levels + 1, size, length), np.float32)
    variance, variances = (
        np.zeros((1, length), np.float32),
        np.zeros((levels + 1, 1, length), np.float32),
    )
    spreads = np.zeros((levels + 1, length), np.float32)
    odds = np.zeros((GROUPS, LANES), np.float32)
    row = np.zeros(length + 2 * LEAD, np.float32)

    # A window that is cut short has more noise for the same signal.
    fullness = np.zeros((levels + 1, 1, length), np.float32)
    variance[0, :frames] = 1
    haar(variance, windows, True, row, fullness)
    for band in range(levels + 1):
        full = np.float32(2 / 2**band if band < levels else 1 / 2**band)
        for at in range(length):
            fullness[band, 0, at] = full / max(fullness[band, 0, at], full)

    for index in range(len(pixels)):
        _gather(movie, noise, pixels[index], patch, variance[0])
        np.dot(transforms[0], patch, spectrum)
        haar(spectrum, windows, False, row, bands)
        haar(variance, windows, True, row, variances)
        if energies.size:
            _sample(bands, variances, frames, index, energies)
            continue
        for band in range(levels + 1):
            _shrink(
                bands[band], variances[band], fullness[band], mixture[band], odds, spreads[band]
            )
        inverse_haar(bands, windows, row, spectrum)
        np.dot(transforms[1], spectrum, estimate)
        _add_patch(estimate, pixels[index], weights[index], out)
        _spread_over_frames(spreads, risks[index])


@leaf
def _gather(movie: Floats, noise: Floats, pixels: Ints, patch: Floats, variance: Floats) -> None:
    frames, share = movie.shape[1], np.float32(1 / len(pixels))
    for frame in range(frames):
        variance[frame] = 0
    for index in range(len(pixels)):
        values, target = movie[pixels[index]], patch[index]
        floor, slope = share * noise[pixels[index], 0], share * noise[pixels[index], 1]
        for frame in range(frames):
            target[frame] = values[frame]
        for frame in range(frames):
            variance[frame] += floor + slope * values[frame]
    for frame in range(frames):
        variance[frame] = max(variance[frame], np.float32(LEAST_VARIANCE))


@leaf
def _sample(bands: Floats, variances: Floats, frames: int, index: int, energies: Floats) -> None:
    """`energies` is (bands, patches, samples, size). The samples are evenly spaced in time."""
    count = energies.shape[2]
    for band in range(len(bands)):
        centre = (1 << min(band + 1, len(bands) - 1)) // 2
        usable = frames - (band + 1 < len(bands))  # the last frame has none after it
        for sample in range(count):
            at = centre + (sample * usable + index * 7 % usable) // count
            scale = 1 / variances[band, 0, at]
            for frequency in range(bands.shape[1]):
                energies[band, index, sample, frequency] = bands[band, frequency, at] ** 2 * scale


@leaf
def _shrink(
    band: Floats, variance: Floats, fullness: Floats, mixture: Floats, odds: Floats, spread: Floats
) -> None:
    """Find the groups' posterior odds. Then shrink each coefficient by its posterior power."""
    size, length = band.shape
    for at in range(0, length, LANES):
        precision, zero = 1 / maximum(load(variance, at, LANES), 1e-9), splat(0, LANES)
        sums = (zero, zero, zero, zero, zero, zero, zero, zero)
        for frequency in range(size):
            value = load(band, frequency * length + at, LANES)
            sums = add_outer(mixture, frequency * GROUPS, value * value, sums)
        best, total = splat(-np.inf, LANES), zero
        for group in range(GROUPS):
            score = fma(sums[group], precision * (0.5 / np.log(2)), mixture[size, group])
            store(odds, group * LANES, score)
            best = maximum(best, score)
        for group in range(GROUPS):
            store(odds, group * LANES, exp2(load(odds, group * LANES, LANES) - best))
            total += load(odds, group * LANES, LANES)
        scale, variances, full = 1 / total, zero, load(fullness, at, LANES)
        for frequency in range(size):
            gain = zero
            for group in range(GROUPS):
                own = peek(mixture, frequency * GROUPS + group)
                gain = fma(load(odds, group * LANES, LANES), own, gain)
            gain, value = gain * scale, load(band, frequency * length + at, LANES)
            gain = gain * full / fma(gain, full - 1, 1 + 1e-6)
            energy = value * value * precision
            power = maximum(
                gain * fma(gain, energy, _SPREAD_SHARE), energy * (1 / _SURE_ENERGY) - 1
            )
            kept = power / (power + 1)
            store(band, frequency * length + at, value * kept)
            variances += maximum(gain, kept)
        store(spread, at, variances * (1 / size))


@leaf
def _spread_over_frames(spreads: Floats, risk: Floats) -> None:
    """Half of a window's variance is in its detail, and half in its mean."""
    total = spreads[-1]
    for level in range(len(spreads) - 2, -1, -1):
        own, step = spreads[level], 1 << level
        for at in range(len(risk) + step - 1):
            total[at] = (total[at] + own[at] + total[at + step] + own[at + step]) / 4
    for frame in range(len(risk)):
        risk[frame] = total[frame]


@kernel
def transpose_part(
    matrix: Floats, start: tuple[int, ...], stop: tuple[int, ...], out: Floats
) -> None:
    """Copy a box of `matrix` to its place in the transpose, `out`."""
    (height, width), (top, left) = matrix.shape, start
    bottom, right = stop[0] - (stop[0] - top) % 8, stop[1] - (stop[1] - left) % 8
    for y in range(top, bottom, 8):
        for x in range(left, right, 8):
            store_square(
                out, x * height + y, height, transpose(load_square(matrix, y * width + x, width))
            )
    for y in range(top, stop[0]):
        for x in range(right if y < bottom else left, stop[1]):
            out[x, y] = matrix[y, x]
