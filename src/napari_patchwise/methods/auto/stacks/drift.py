"""Rigid drift and cuts in a movie, by maximum likelihood on the frames' Fourier transforms."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import median_filter, uniform_filter

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.core.box import Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.kalman import smooth

Spectra = NDArray[np.complex64]

_SMALLEST_SIDE, _TAPER = 16, 8
_MOST_PLANES = 4
# The template grows from the middle, so that it is sharp under a steady drift.
_TEMPLATE_FRAMES, _LAST_ITERATIONS = (8, 40, 160), 2
# Chance passes 5 standard deviations once in 3·10⁶ tries, and a search has about 10⁴.
_SIGNIFICANT = 5
_JUMP_LOG_ODDS = 8
# Fitting a shift takes one σ² from each frame by chance, and activity a few more.
_LEAST_EXPLAINED, _LEAST_SHIFT = 6, 0.02
_STEP_VARIANCES = np.geomspace(1e-6, 10, 8)
# Two frames belong to different shots if they share less than this much of what neighbours do.
_CUT_SHARE = 0.6
# The template's power counts as signal from this many times its noise's: 2 standard errors more.
_TEMPLATE_NOISE = 1.6
# A jump changes this share of the field at once, which firing cells do not.
_TILE, _JUMP_SHARE = 8, 0.2
_CHUNK_PIXELS = 2**19


class Shot(NamedTuple):
    """Successive frames of one scene."""

    frames: slice
    shifts: Doubles
    """How far the scene has moved in each frame, along Y and X."""


def find_shots(read: Callable[[slice], Floats], shape: Shape, team: Team) -> list[Shot]:
    """Split a (T, Z, Y, X) movie at its cuts, and follow the drift within each part.

    `read` gives some of its frames, with noise of about unit variance.
    """
    count, depth, height, width = shape
    if min(height, width) < _SMALLEST_SIDE or count < 2:
        return [Shot(slice(0, count), np.zeros((count, 2)))]
    step = -(-depth // _MOST_PLANES)
    parts = team.part(0.4).map(lambda part: _low_spectra(read(part)[:, ::step]), chunks_of(shape))
    spectra = np.concatenate(list(parts))
    along_y, along_x = spectra.shape[2:]
    frequencies = fft.fftfreq(along_y, height / along_y), np.arange(along_x) / width
    angles = tuple((2 * np.pi * own).astype(np.float32) for own in frequencies)
    shifts = _follow(spectra, angles, team.part(0.6))
    cuts = _cuts(_aligned(spectra, angles, shifts))
    if not cuts:
        return [Shot(slice(0, count), shifts)]
    shots = (slice(*ends) for ends in pairwise([0, *cuts, count]))
    return [Shot(shot, _follow(spectra[shot], angles, team.part(0))) for shot in shots]


def chunks_of(shape: Shape) -> list[slice]:
    """Runs of frames that stay in the cache."""
    step = max(_CHUNK_PIXELS // math.prod(shape[1:]), 1)
    return [slice(first, min(first + step, shape[0])) for first in range(0, shape[0], step)]


def rolled(frames: Floats, shifts: Doubles) -> Floats:
    """Move (T, Z, Y, X) frames back by `shifts`, around their borders.

    This is an orthogonal transform, so white noise stays white and the opposite shifts undo it.
    """
    shape = frames.shape[2:]
    ramps = []
    for shift, frequencies in zip(
        shifts.T, (fft.fftfreq(shape[0]), fft.rfftfreq(shape[1])), strict=True
    ):
        # A wave of two pixels cannot move by a fraction of one.
        moves = np.where(np.abs(frequencies) == 0.5, shift.round()[:, None], shift[:, None])
        ramps.append(np.exp(2j * np.pi * frequencies * moves).astype(np.complex64))
    spectra = fft.rfft2(frames)
    spectra *= ramps[0][:, None, :, None]
    spectra *= ramps[1][:, None, None]
    return fft.irfft(fft.ifft(spectra, axis=2, overwrite_x=True), shape[1])


def _low_spectra(frames: Floats) -> Spectra:
    """Up to a quarter of a cycle a pixel: beyond lie mostly noise and fixed patterns."""
    height, width = frames.shape[2:]
    rises = (np.minimum(np.arange(n) + 0.5, np.arange(n)[::-1] + 0.5) for n in (height, width))
    taper = np.outer(*(np.sin(np.pi / 2 * np.minimum(own / _TAPER, 1)) ** 2 for own in rises))
    centred = frames - frames.mean(axis=(2, 3), keepdims=True)
    centred *= taper.astype(np.float32)
    spectra = fft.fft(fft.rfft(centred, norm="ortho")[..., : width // 4 + 1], axis=2, norm="ortho")
    return spectra[:, :, np.r_[: height // 4 + 1, -(height // 4) : 0]]


def _aligned(spectra: Spectra, angles: tuple[Floats, ...], shifts: Doubles) -> Spectra:
    down, right = (
        np.exp(1j * np.outer(*pair)).astype(np.complex64)
        for pair in zip(shifts.T, angles, strict=True)
    )
    aligned = spectra * down[:, None, :, None]
    aligned *= right[:, None, None]
    return aligned


def _powers(aligned: Spectra) -> tuple[Floats, Floats]:
    """At each frequency, the power of what the frames share, and of what differs among them."""
    count, shared = len(aligned), np.abs(aligned.mean(axis=0)) ** 2
    parts = aligned.view(np.float32)
    total = np.einsum("tzyx,tzyx->zyx", parts, parts).reshape(*shared.shape, 2).sum(axis=3) / count
    shared, total = uniform_filter([shared, total], 5, mode=("wrap", "reflect"), axes=(2, 3))
    differing = np.maximum(total - shared, 1e-5 * total + 1e-3) * count / (count - 1)
    return np.maximum(shared - _TEMPLATE_NOISE * differing / count, 0), differing


def _follow(spectra: Spectra, angles: tuple[Floats, ...], team: Team) -> Doubles:
    """Match each frame with the mean of the others: a search for the peak, then Newton's steps."""
    count = len(spectra)
    shifts = np.zeros((count, 2))
    if count < 2:
        return shifts
    sizes = [*(size for size in _TEMPLATE_FRAMES if size < count), *[count] * _LAST_ITERATIONS]
    for iteration, size in enumerate(sizes):
        members = slice((count - size) // 2, (count + size) // 2)
        aligned = _aligned(spectra, angles, shifts) if shifts.any() else spectra
        shared, differing = _powers(aligned[members])
        # Activity counts as noise, so the frequencies at which cells flash have little say.
        weights = 2 * shared / (shared + differing / size) / differing / (size - 1)
        weights[:, 0, 0] = 0
        weights[:, :, 0] /= 2  # this column holds each wave twice
        cross = aligned * (aligned[members].sum(axis=0).conj() * weights)
        cross.real[members] -= (aligned[members].real ** 2 + aligned[members].imag ** 2) * weights
        cross = cross.sum(axis=1) if cross.shape[1] > 1 else cross[:, 0]
        if iteration < len(sizes) - 1:
            jumps = _peaks(cross, angles)
            shifts += jumps
            cross = _aligned(cross[:, None], angles, jumps)[:, 0] if jumps.any() else cross
        by_row, by_column = cross.sum(axis=2), cross.sum(axis=1)
        matches = by_row.real.sum(axis=1)
        chance = np.sqrt(np.sum(np.abs(cross[:: -(-count // 8)]) ** 2) / min(count, 8) / count)
        if matches.mean() <= _SIGNIFICANT * chance and size == count:
            return np.zeros((count, 2))
        strengths = matches / max(matches.mean(), 1e-9)
        curvatures = np.ones(2)
        for axis, sums in enumerate((by_row, by_column)):
            curvatures[axis] = max(sums.real.mean(axis=0) @ angles[axis] ** 2, 1e-3)
            steps = -sums.imag @ angles[axis] / curvatures[axis] / np.maximum(strengths, 0.5)
            variances = 1 / (curvatures[axis] * np.clip(strengths, 0.01, 1))
            # The template holds the other frames, which move too.
            steps = np.clip(
                steps * (size - 1) / size, -1 - 2 * variances**0.5, 1 + 2 * variances**0.5
            )
            shifts[:, axis] = _smoothed(shifts[:, axis] + steps, variances)
        shifts -= np.median(shifts, axis=0)
        team.advance(1 / len(sizes))
    is_real = shifts.var(axis=0) > np.maximum(_LEAST_EXPLAINED / curvatures, _LEAST_SHIFT**2)
    return shifts * is_real.any()


def _peaks(cross: Spectra, angles: tuple[Floats, ...]) -> Doubles:
    """The shift of each frame's highest correlation, where that is clearly better than none."""
    count, rows, columns = cross.shape
    shape = rows, 2 * columns - 1
    doubled = cross.copy()
    doubled[..., 0] *= 2
    maps = fft.irfft2(doubled, shape, norm="forward", overwrite_x=True).reshape(count, -1) / 2
    best = maps.argmax(axis=1)
    heights = maps[np.arange(count), best]
    is_clear = (heights > _SIGNIFICANT * maps.std(axis=1)) & (
        heights - maps[:, 0] > _JUMP_LOG_ODDS + 0.05 * heights
    )
    places = [
        fft.fftfreq(length, own[1] / (2 * np.pi))[index]
        for length, own, index in zip(shape, angles, np.unravel_index(best, shape), strict=True)
    ]
    return np.transpose(places) * is_clear[:, None]


def _smoothed(shifts: Doubles, variances: Doubles) -> Doubles:
    """As the random walk whose step size is likeliest."""
    outs = np.empty((len(_STEP_VARIANCES), 3, len(shifts)))
    costs = [
        smooth(shifts, variances.astype(float), np.full(len(shifts), step), 1.0, 0.0, out)
        + np.log(out[2]).sum()
        for step, out in zip(_STEP_VARIANCES, outs, strict=True)
    ]
    return outs[np.argmin(costs), 0]


def _cuts(aligned: Spectra) -> list[int]:
    """The first frame of each shot but the first."""
    if len(aligned) < 4:
        return []
    flat = aligned.reshape(len(aligned), -1).view(np.float32)
    shared = np.einsum("ti,ti->t", flat[1:], flat[:-1])
    energies = np.einsum("ti,ti->t", flat, flat)
    # Products of successive frames hold no noise power, so they stand for the scenes' energies.
    around = np.pad(shared, 3, "reflect")
    before, after = (
        np.maximum(median_filter(around, 3)[at : at + len(shared)], 0) for at in (1, 5)
    )
    expected = np.minimum(before, after)
    noise = np.median(energies[1:] - shared) / flat.shape[1]
    chance = np.sqrt(max(noise, 0) * (energies[1:] + energies[:-1]))
    # A frame that is only dimmer than the last, as in fast bleaching, still shares all that it has.
    own = np.maximum(energies - noise * flat.shape[1], _SIGNIFICANT * chance.max())
    expected = np.minimum(expected, np.sqrt(own[1:]) * np.sqrt(own[:-1]))
    is_cut = (shared < _CUT_SHARE * expected) & (expected - shared > _SIGNIFICANT * chance)
    return (np.flatnonzero(is_cut | _are_jumps(aligned)) + 1).tolist()


def _are_jumps(aligned: Spectra) -> NDArray[np.bool_]:
    """Whether each frame's details change suddenly over much of the field, as with the focus."""
    count, depth, rows, columns = aligned.shape
    steps = fft.irfft2(np.diff(aligned, axis=0), (rows, 2 * columns - 1), overwrite_x=True)
    down, across = (n // _TILE for n in steps.shape[2:])
    tiles = steps[..., : down * _TILE, : across * _TILE]
    tiles = tiles.reshape(count - 1, depth * down, _TILE, across, _TILE)
    means = tiles.sum(axis=2).sum(axis=3) / _TILE**2
    energies = np.einsum("tyixj,tyixj->tyx", tiles, tiles) / _TILE**2 - means**2
    energies = energies.reshape(count - 1, -1)
    usual = median_filter(energies, (9, 1), mode="mirror")
    noise = np.quantile(usual, 0.5, axis=1, keepdims=True)
    # Noise alone moves a tile's energy by √2 / _TILE of itself.
    is_sudden = energies > usual * (1 + 2.5 * 2**0.5 / _TILE) + 3 * np.maximum(usual - noise, 0)
    share = _JUMP_SHARE + 1 / np.sqrt(energies.shape[1])
    return is_sudden.mean(axis=1) > share
