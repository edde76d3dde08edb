"""Read PNG, JPEG and NumPy files, which hold one array and no calibration."""

import struct
from functools import partial
from pathlib import Path

import numpy as np

from napari_patchwise.io.formats.colours import through_palette
from napari_patchwise.io.formats.errors import damaged, reading, unsupported
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.lazy_arrays import Chunked, Mapped, check_chunk
from napari_patchwise.io.stack import Stack

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PALETTE = 3
_MAX_DEFLATE_RATIO = 1032
_EXIF_ORIENTATION, _FIRST_QUARTER_TURN = 274, 5


def read_series(path: Path) -> list[Series]:
    read = {".npy": _read_npy, ".png": _read_png}.get(path.suffix.lower(), _read_jpeg)
    return [Series("", (path,), partial(read, path))]


def _read_npy(path: Path) -> Stack:
    try:
        data = Mapped.of(np.load(path, mmap_mode="r"))
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        raise unsupported(path, "it holds Python objects, and no array of numbers") from error
    return Stack(data, "Q" * data.ndim)


def _read_png(path: Path) -> Stack:
    content = path.read_bytes()
    if not content.startswith(_PNG_SIGNATURE):
        raise damaged(path, "it is not a PNG file")
    width, height, bits, colour = struct.unpack_from(">IIBB", content, 16)
    if width * height * bits // 8 > len(content) * _MAX_DEFLATE_RATIO:
        raise damaged(path, f"its header claims {width:,} × {height:,} pixels")
    check_chunk(path, (height, width), max(bits // 8, 1))
    if b"acTL" in content[: content.find(b"IDAT")]:
        raise unsupported(path, "it is an animated PNG", "save its frames as TIFF")
    if colour == _PALETTE:
        from PIL.PngImagePlugin import PngImageFile

        with PngImageFile(path) as image:
            indices, palette = np.asarray(image), np.reshape(image.getpalette() or (), (-1, 3))
        return through_palette(Stack(indices, "YX"), palette)
    # Pillow would cut 16-bit colour to 8 bits.
    import imagecodecs

    pixels = imagecodecs.png_decode(content)
    return Stack(pixels, "YX" if pixels.ndim == 2 else "YXC" if pixels.shape[2] == 2 else "YXS")


def _read_jpeg(path: Path) -> Stack:
    # Not Image.open, which refuses large scans as decompression bombs.
    from PIL.JpegImagePlugin import JpegImageFile

    with JpegImageFile(path) as image:
        is_turned = image.getexif().get(_EXIF_ORIENTATION, 1) >= _FIRST_QUARTER_TURN
        plane = image.size if is_turned else image.size[::-1]
        shape = plane if image.mode == "L" else (*plane, 3)
    check_chunk(path, shape, 1)
    return Stack(Chunked(shape, np.uint8, shape, partial(_decode_jpeg, path)), "YXS"[: len(shape)])


def _decode_jpeg(path: Path, index: object) -> np.ndarray:
    from PIL.ImageOps import exif_transpose
    from PIL.JpegImagePlugin import JpegImageFile

    with reading(path), JpegImageFile(path) as image:
        upright = exif_transpose(image)
        return np.asarray(upright if upright.mode == "L" else upright.convert("RGB"))
