"""What changes in a movie, and the patches in which it is denoised."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct
from scipy.ndimage import convolve

from napari_patchwise.core.arrays import Doubles, Floats, Ints
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.courses import transpose_part
from napari_patchwise.noise.model import NoiseModel

Places = NDArray[np.floating]
"""Positions along one axis, in pixels."""

BIN = 4
LAG_RADIUS = 16
"""The width of the largest patch."""
_LEAST_SHARE = 0.05
_TRANSPOSED_AT_ONCE = 2**17


@dataclass(frozen=True)
class Change:
    """Frames less what stands still, over the noise's σ. Time is the last axis, for the kernels."""

    values: Floats
    """(Z, Y, X, T)."""
    noise: Floats
    """(Z, Y, X, 2): the noise variance where there is no change, and its rise with the value."""
    lags: Doubles
    """The noise's correlation at each (dy, dx)."""

    def binned(self) -> tuple["Change", np.float32]:
        """The change in square bins, and the factor by which their means were scaled."""
        overlap = (BIN - np.abs(np.arange(1 - BIN, BIN))) / BIN**2
        lags = convolve(self.lags, np.outer(overlap, overlap), mode="constant")[::BIN, ::BIN]
        variance = lags[len(lags) // 2, len(lags) // 2]
        scale = np.float32(variance**-0.5)
        noise = bin_means(self.noise)
        noise[..., 1] /= scale
        return Change(
            bin_means(self.values) * scale,
            noise,
            np.pad(lags, LAG_RADIUS - len(lags) // 2) / variance,
        ), scale


def bin_means(values: Floats) -> Floats:
    """Of (Z, Y, X, T) values. The last rows and columns that fill no bin are left out."""
    depth, height, width, frames = values.shape
    rows = (
        values[:, : height // BIN * BIN]
        .reshape(depth, height // BIN, BIN, width, frames)
        .sum(axis=2)
    )
    return (
        rows[:, :, : width // BIN * BIN]
        .reshape(depth, height // BIN, width // BIN, BIN, frames)
        .sum(axis=3)
        / BIN**2
    )


def interpolated(values: Floats, known: Sequence[Places], wanted: Sequence[Places]) -> Floats:
    """(Z, Y, X, T) values at other places along each of the first three axes, linearly."""
    for axis in (2, 1, 0):
        if not np.array_equal(known[axis], wanted[axis]):
            units = np.eye(len(known[axis]))
            matrix = np.array(
                [np.interp(wanted[axis], known[axis], unit) for unit in units], np.float32
            )
            spread = matrix.T @ values.reshape(*values.shape[: axis + 1], -1)
            values = spread.reshape(*values.shape[:axis], -1, *values.shape[axis + 1 :])
    return values


@dataclass(frozen=True)
class Patches:
    """Overlapping (Z, Y, X) patches that cover a frame, in rows along X."""

    frame: Shape
    shape: Shape
    stride: Shape

    @classmethod
    def of(cls, frame: Shape, shape: Shape, overlap: int) -> "Patches":
        """Each pixel lies in `overlap` patches along Y and X, and in up to two along Z."""
        shape = tuple(map(min, shape, frame))
        counts = (min(overlap, 2), overlap, overlap)
        return cls(frame, shape, tuple(-(-n // k) for n, k in zip(shape, counts, strict=True)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def starts(self) -> list[Ints]:
        sizes = zip(self.frame, self.shape, self.stride, strict=True)
        return [np.append(np.arange(0, n - width, step), n - width) for n, width, step in sizes]

    @property
    def counts(self) -> Shape:
        return tuple(map(len, self.starts))

    @property
    def centres(self) -> list[Places]:
        return [own + (width - 1) / 2 for own, width in zip(self.starts, self.shape, strict=True)]

    def row(self, z: int, y: int) -> tuple[Ints, Floats]:
        """The flat pixels of each patch of a row, and their weights, which sum to 1 over all."""
        (_, height, width), (deep, high, wide) = self.frame, self._covered
        pixels = (deep[z, :, None, None] * height + high[y, :, None]) * width + wide[:, None, None]
        along_z, along_y, along_x = self._tapers
        weights = along_z[z, :, None, None] * along_y[y, :, None] * along_x[:, None, None]
        return pixels.reshape(-1, self.size), weights.reshape(-1, self.size).astype(np.float32)

    def each_row(self, work: Callable[[tuple[int, int]], object], team: Team) -> None:
        """Rows that share pixels never run at once, so all can add to one array, in one order."""
        # The last row is moved back to end with the frame, and so overlaps one more.
        deep, high = (-(-self.shape[axis] // self.stride[axis]) + 1 for axis in (0, 1))
        rows = list(np.ndindex(self.counts[:2]))
        for turn in np.ndindex(deep, high):
            apart = [(z, y) for z, y in rows if (z % deep, y % high) == turn]
            list(team.part(len(apart) / len(rows)).map(work, apart))

    @cached_property
    def dct(self) -> Floats:
        """The orthonormal DCT of a flat patch."""
        factors = (dct(np.eye(width), axis=0, norm="ortho") for width in self.shape)
        return reduce(np.kron, factors).astype(np.float32)

    @cached_property
    def frequencies(self) -> Ints:
        """The (Z, Y, X) index of each row of `dct`."""
        return np.argwhere(np.ones(self.shape))

    def covariance(self, lags: Doubles) -> Floats:
        """Of the noise in a flat patch."""
        dz, dy, dx = (self.frequencies[:, None] - self.frequencies).T
        return ((dz == 0) * lags[dy + len(lags) // 2, dx + len(lags) // 2]).astype(np.float32)

    def dct_sigmas(self, lags: Doubles) -> Floats:
        """The noise's σ at each frequency."""
        variances = ((self.dct @ self.covariance(lags)) * self.dct).sum(axis=1)
        return np.sqrt(np.maximum(variances, 1e-3))

    @cached_property
    def _covered(self) -> list[Ints]:
        return [own[:, None] + np.arange(n) for own, n in zip(self.starts, self.shape, strict=True)]

    @cached_property
    def _tapers(self) -> list[Doubles]:
        tapers = []
        for covered, width in zip(self._covered, self.shape, strict=True):
            taper = np.broadcast_to(np.sin(np.pi * (np.arange(width) + 0.5) / width), covered.shape)
            tapers.append(taper / np.bincount(covered.ravel(), taper.ravel())[covered])
        return tapers


class LinearVariance(NamedTuple):
    """The noise level function near the levels of an image."""

    variance: Floats
    slope: Floats
    least: np.float32
    """No σ² is taken to be less: in the dark a lone photon would be endlessly many σ."""

    @classmethod
    def of(cls, model: NoiseModel, levels: Floats) -> "LinearVariance":
        variance = model.variance(levels)
        least = _LEAST_SHARE * variance.mean() + 1e-6 * model.sigma**2
        reach = 3 * np.sqrt(np.maximum(variance, least))
        slope = (model.variance(levels + reach) - variance) / reach
        return cls(variance.astype(np.float32), slope.astype(np.float32), np.float32(least))

    def in_own_units(self) -> Floats:
        """As `Change.noise`."""
        floored = np.maximum(self.variance, self.least)
        return np.stack([self.variance / floored, self.slope / np.sqrt(floored)], axis=-1)


def time_last(frames: Floats, team: Team) -> Floats:
    """(T, Z, Y, X) as (Z, Y, X, T)."""
    return _transposed(frames.reshape(len(frames), -1), team).reshape(*frames.shape[1:], -1)


def time_first(values: Floats, team: Team) -> Floats:
    return _transposed(values.reshape(-1, values.shape[3]), team).reshape(-1, *values.shape[:3])


def _transposed(matrix: Floats, team: Team) -> Floats:
    matrix, out = np.ascontiguousarray(matrix), np.empty(matrix.shape[::-1], np.float32)
    step = max(_TRANSPOSED_AT_ONCE // min(matrix.shape), min(matrix.shape))
    boxes = Box.of(matrix.shape).split_on_grid((step, step))
    list(team.map(lambda box: transpose_part(matrix, *box, out), boxes))
    return out
