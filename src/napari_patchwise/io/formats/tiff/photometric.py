"""What a TIFF's samples stand for: intensities, colours, palette indices or calibrated values."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from napari_patchwise.io.formats import colours
from napari_patchwise.io.formats.errors import unsupported
from napari_patchwise.io.formats.tiff.headers import is_ours
from napari_patchwise.io.formats.tiff.pixels import file_of
from napari_patchwise.io.lazy_arrays import Transposed
from napari_patchwise.io.stack import Encoding, Stack

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_CCIR_LUMA = (299, 1000, 587, 1000, 114, 1000)
# ImageJ's CurveFitter numbers the polynomials of degree 1 to 4 from 0.
_QUARTIC, _NO_FUNCTION = 3, 20
# Along a row, white noise reverses two steps in three, and a mask or a gradient almost none.
_LEAST_REVERSALS = 0.25
_ALPHA_SAMPLE_SIDE = 256


def as_intensities(stack: Stack, page: Any) -> Stack:
    """Decode the stored values, and tell colour samples from channels."""
    meaning, imagej = page.photometric, page.parent.imagej_metadata
    is_grey = meaning in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
    if "S" in stack.axes and (
        is_grey or (meaning == PHOTOMETRIC.RGB and not _is_colour(stack, page))
    ):
        stack = replace(stack, axes=stack.axes.replace("S", "Q" if "C" in stack.axes else "C"))
    if imagej and is_grey:  # its palettes and inverted tables only say how to display intensities
        return _calibrated(stack, imagej, page)
    if meaning in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) or stack.data.dtype == bool:
        return stack
    if meaning == PHOTOMETRIC.PALETTE:
        if page.parent.is_ome or page.parent.is_lsm or page.colormap is None:
            return stack
        table = page.colormap.T
        return colours.through_palette(stack, table >> 8 if table.max() > 255 else table)
    if meaning == PHOTOMETRIC.MINISWHITE and stack.data.dtype.kind in "iu":
        white = 2**page.bitspersample - 1 if stack.data.dtype.kind == "u" else -1
        return colours.through_polynomial(stack, [white, -1], stack.data.dtype, "a negative")
    if meaning == PHOTOMETRIC.YCBCR and page.compression in _JPEG and page.planarconfig == 1:
        return stack  # the decoder gives RGB
    if meaning == PHOTOMETRIC.YCBCR and stack.length("S") == 3:
        white = np.iinfo(stack.data.dtype).max
        full = (0, 1, white, 1, *(white // 2 + 1, 1, white, 1) * 2)
        luma = _fractions(page.tags.valueof("YCbCrCoefficients", _CCIR_LUMA))
        ranges = _fractions(page.tags.valueof("ReferenceBlackWhite", full)).reshape(3, 2)
        decode = partial(colours.ycbcr_to_rgb, luma, ranges)
        return colours.decoded(_samples_last(stack, page), decode, Encoding("YCbCr"))
    is_cmyk = stack.length("S") == 4 and page.tags.valueof("InkSet", 1) == 1
    if meaning == PHOTOMETRIC.SEPARATED and is_cmyk:
        return colours.decoded(
            _samples_last(stack, page), colours.cmyk_to_rgb, Encoding("CMYK inks")
        )
    name = f"{getattr(meaning, 'name', meaning)} with {page.samplesperpixel} {page.dtype} samples"
    raise unsupported(file_of(page), f"its colours are {name}", "convert it to grey or RGB")


def _fractions(pairs: Any) -> np.ndarray:
    return np.divide(*np.reshape(pairs, (-1, 2)).T)


def _samples_last(stack: Stack, page: Any) -> Stack:
    order = sorted(range(len(stack.axes)), key=lambda at: stack.axes[at] == "S")
    data, *coarser = (Transposed(own, order, file_of(page)) for own in (stack.data, *stack.coarser))
    axes = "".join(stack.axes[at] for at in order)
    return replace(stack, data=data, axes=axes, coarser=tuple(coarser))


def _is_colour(stack: Stack, page: Any) -> bool:
    """tifffile tags any four samples as RGBA, so a noisy fourth one is taken for a channel."""
    if stack.length("S") != 4 or is_ours(page):
        return stack.length("S") in (3, 4)
    if EXTRASAMPLE.UNSPECIFIED in page.extrasamples:
        return False
    half = _ALPHA_SAMPLE_SIDE // 2
    middle: dict[str, Any] = {axis: stack.length(axis) // 2 for axis in stack.axes}
    middle |= {axis: slice(max(middle[axis] - half, 0), middle[axis] + half) for axis in "YX"}
    middle |= {"S": 3, "Q": 0}
    fourth = np.nan_to_num(stack.data[tuple(map(middle.get, stack.axes))].astype(float))
    steps = np.sign(np.diff(fourth))
    reversals = np.count_nonzero(steps[:, 1:] * steps[:, :-1] < 0)
    is_smooth = reversals <= _LEAST_REVERSALS * np.count_nonzero(steps)
    return bool(is_smooth) or len(np.unique(fourth)) <= 2


def _calibrated(stack: Stack, header: dict[str, Any], page: Any) -> Stack:
    """Apply ImageJ's calibration function, which is how it holds signed integers too."""
    function, dtype = header.get("cf", _NO_FUNCTION), stack.data.dtype
    if function == _NO_FUNCTION or dtype.kind == "f":
        return stack
    if function not in range(_QUARTIC + 1):
        raise unsupported(
            file_of(page),
            f"ImageJ calibrates its values by a function that is no polynomial (number {function})",
            "convert it to 32 bits in ImageJ, which applies the function",
        )
    line = np.polynomial.Polynomial([float(header[f"c{power}"]) for power in range(function + 2)])
    if dtype == np.int16:  # ImageJ first shifts signed integers up
        line = line(np.polynomial.Polynomial([2**15, 1]))
    terms = np.real(line.coef).astype(float).tolist()
    if terms == [0, 1]:
        return stack
    is_signed = terms == [-(2**15), 1] and dtype == np.uint16
    kind = np.int16 if is_signed else np.float32
    return colours.through_polynomial(stack, terms, kind, "values before ImageJ's calibration")
