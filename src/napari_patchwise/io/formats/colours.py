"""Decode stored values that are not intensities: palettes, inks, and calibration functions."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_patchwise.io.lazy_arrays import Decoded, cast
from napari_patchwise.io.stack import Encoding, Stack

# A display table changes by 1 to 3 levels an entry, and a palette of picked colours by tens.
_SMOOTH_TABLE_STEP = 4


def decoded(stack: Stack, decode: Any, encoding: Encoding) -> Stack:
    """Apply `decode` to each pixel. It sees all samples, and may add an S axis."""
    has_samples = stack.axes.endswith("S")
    data, *coarser = (Decoded(level, decode, has_samples) for level in (stack.data, *stack.coarser))
    axes = stack.axes + "S" * (data.ndim - stack.data.ndim)
    displays = tuple(own._replace(limits=None) for own in stack.displays)  # of stored values
    return replace(
        stack, data=data, axes=axes, coarser=tuple(coarser), encoding=encoding, displays=displays
    )


def through_palette(stack: Stack, palette: np.ndarray) -> Stack:
    """Look indices up in rows of 8-bit red, green and blue, unless they are the intensities."""
    is_grey = bool((palette == palette[:, :1]).all())
    steps = np.diff(palette.astype(int), axis=0)
    is_display_table = len(palette) >= 256 and np.abs(steps).mean() < _SMOOTH_TABLE_STEP
    if is_display_table and not (is_grey and steps.sum() < 0):
        return stack
    table = np.ascontiguousarray(palette[:, 0] if is_grey else palette, np.uint8)
    look_up = partial(np.take, table, axis=0, mode="clip")
    return decoded(stack, look_up, Encoding("the indices of a palette"))


def through_polynomial(
    stack: Stack, coefficients: list[float], dtype: DTypeLike, name: str
) -> Stack:
    """The coefficients start with the constant."""
    line = (coefficients[0], coefficients[1]) if len(coefficients) == 2 else None
    return decoded(stack, partial(_polynomial, coefficients, dtype), Encoding(name, line))


def _polynomial(coefficients: list[float], dtype: DTypeLike, stored: np.ndarray) -> np.ndarray:
    return cast(np.polynomial.polynomial.polyval(stored.astype(float), coefficients), dtype)


def cmyk_to_rgb(inks: np.ndarray) -> np.ndarray:
    white = np.iinfo(inks.dtype).max if inks.dtype.kind in "iu" else 1
    light = white - inks.astype(np.float32)
    return cast(light[..., :3] * light[..., 3:4] / white, inks.dtype)


def ycbcr_to_rgb(luma: np.ndarray, ranges: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """By section 21 of TIFF 6.0. `ranges` has each sample's reference black and white."""
    white = np.iinfo(stored.dtype).max
    black, top = ranges.T
    scaled = (stored - black) * np.array([white, white // 2, white // 2]) / (top - black)
    y, blue_difference, red_difference = np.moveaxis(scaled, -1, 0)
    red, blue = y + red_difference * (2 - 2 * luma[0]), y + blue_difference * (2 - 2 * luma[2])
    green = (y - luma[0] * red - luma[2] * blue) / luma[1]
    return cast(np.stack([red, green, blue], axis=-1), stored.dtype)
