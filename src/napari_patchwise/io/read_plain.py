"""Read PNG and NumPy files, which hold one array and no calibration."""

from __future__ import annotations

import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_patchwise.io.arrays import MAX_CHUNK_BYTES, Mapped
from napari_patchwise.io.errors import damaged
from napari_patchwise.io.stack import Stack

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PALETTE = 3
_MAX_DEFLATE_RATIO = 1032


def series_names(path: Path) -> list[str]:
    return [""]


def read(path: Path, choose: Callable[[int], int]) -> Stack:
    choose(1)
    if path.suffix.lower() == ".npy":
        data = Mapped.of(np.load(path, mmap_mode="r"))
        return Stack(data, "Q" * data.ndim, files=(path,))
    pixels = _decode_png(path)
    axes = "YX" if pixels.ndim == 2 else "YXC" if pixels.shape[2] == 2 else "YXS"
    return Stack(pixels, axes, files=(path,))


def _decode_png(path: Path) -> np.ndarray:
    content = path.read_bytes()
    if not content.startswith(_PNG_SIGNATURE):
        raise damaged(path, "it is not a PNG file")
    width, height, bits, colour = struct.unpack_from(">IIBB", content, 16)
    if width * height * bits // 8 > min(len(content) * _MAX_DEFLATE_RATIO, MAX_CHUNK_BYTES):
        raise damaged(path, f"its header claims {width:,} × {height:,} pixels")
    if colour == _PALETTE:
        return _decode_palette(path)
    # Pillow would cut 16-bit colour to 8 bits.
    import imagecodecs

    return imagecodecs.png_decode(content)


def _decode_palette(path: Path) -> np.ndarray:
    from PIL import Image

    with Image.open(path) as image:
        indices, palette = np.asarray(image), np.reshape(image.getpalette() or (), (-1, 3))
    # A full, smooth palette is a lookup table for display: its indices are the intensities.
    if len(palette) == 256 and np.abs(np.diff(palette, axis=0)).mean() < 4:
        return indices
    is_grey = (palette == palette[:, :1]).all()
    return (palette[:, 0] if is_grey else palette).astype(np.uint8)[indices]
