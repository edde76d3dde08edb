"""Read the public image sets from a data folder, and score against them."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image


def read(path):
    """A palette PNG gives its indices, which are the intensities in these sets."""
    pixels = tifffile.imread(path) if path.suffix == ".tif" else np.asarray(Image.open(path))
    return pixels.astype(np.float32)


def real_pairs(data, name):
    """(name, raw frame, reference) of `fmd` or `pairs`, the reference on the frame's scale."""
    for path in sorted(Path(data, name, "raw").iterdir()):
        raw, reference = read(path), read(Path(data, name, "gt", path.name))
        if name == "pairs":
            slope, offset = np.polyfit(reference.ravel().astype(float), raw.ravel(), 1)
            reference = (slope * reference + offset).astype(np.float32)
        yield path.stem, raw, reference


def with_white_noise(data, name, sigma):
    """(name, noisy image, clean image) of `set12` or `colour`."""
    for index, path in enumerate(sorted(Path(data, name).iterdir())):
        clean = read(path)
        noise = sigma * np.random.default_rng(index).standard_normal(clean.shape)
        yield path.stem, (clean + noise).astype(np.float32), clean


def psnr(image, reference):
    return 10 * np.log10(255**2 / np.mean((image - reference) ** 2, dtype=np.float64))
