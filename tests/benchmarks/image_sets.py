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
    return _noisy(((path.stem, read(path)) for path in sorted(Path(data, name).iterdir())), sigma)


def psnr(image, reference):
    return 10 * np.log10(255**2 / np.mean((image - reference) ** 2, dtype=np.float64))


def _noisy(named, sigma):
    for index, (name, clean) in enumerate(named):
        noise = sigma * np.random.default_rng(index).standard_normal(clean.shape)
        yield name, (clean + noise).astype(np.float32), clean


def other_photographs(sigma):
    """Grey centres of photographs that ship with scikit-image."""
    from skimage import color, data

    def grey(name):
        pixels = getattr(data, name)()
        pixels = 255 * color.rgb2gray(pixels) if pixels.ndim == 3 else pixels
        top, left = (max(length - 384, 0) // 2 for length in pixels.shape)
        return name, pixels[top : top + 384, left : left + 384].astype(np.float32)

    names = ("astronaut", "brick", "chelsea", "coffee", "coins", "gravel", "moon", "rocket")
    return _noisy(map(grey, names), sigma)


def noisy_stack(data, name, sigma, region=...):
    """A stack scaled from 0 at its minimum to 255 at its 99.9th percentile, with white noise."""
    clean = read(Path(data, "stacks", name))[region]
    clean -= clean.min()
    return next(_noisy([(name, clean * (255 / np.percentile(clean, 99.9)))], sigma))
