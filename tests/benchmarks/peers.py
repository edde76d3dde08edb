"""The programs that we compare with. Each takes a noisy image on a 0 to 255 scale, and its σ."""

import numpy as np
from image_sets import psnr
from scipy.ndimage import gaussian_filter


def opencv(noisy, sigma):
    import cv2

    eight_bit = np.clip(noisy, 0, 255).round().astype(np.uint8)
    return cv2.fastNlMeansDenoising(eight_bit, None, 0.92 * sigma, 7, 21)


def scikit_image(noisy, sigma):
    from skimage.restoration import denoise_nl_means

    return denoise_nl_means(noisy, 7, 10, h=0.6 * sigma, sigma=sigma)


def vapoursynth(noisy, sigma, step):
    """Needs Python 3.12."""
    import vapoursynth as vs

    def fill(n, f):
        frame = f.copy()
        np.asarray(frame[0])[...] = noisy / 255
        return frame

    height, width = noisy.shape
    blank = vs.core.std.BlankClip(width=width, height=height, format=vs.GRAYS, length=1)
    clip = vs.core.std.ModifyFrame(blank, blank, fill)
    settings = {"sigma": 1.4 * sigma, "block_step": step, "bm_range": 9}
    pilot = vs.core.bm3dcpu.BM3D(clip, **settings)
    return 255 * np.asarray(vs.core.bm3dcpu.BM3D(clip, ref=pilot, **settings).get_frame(0)[0])


def bm3dornl(noisy, sigma):
    from bm3dornl import bm3d_ring_artifact_removal

    return bm3d_ring_artifact_removal(noisy, "generic", sigma / float(np.ptp(noisy)))


def bm3d(noisy, sigma):
    import bm3d

    return bm3d.bm3d(noisy, sigma)


def bm3d_rgb(noisy, sigma):
    import bm3d

    return 255 * bm3d.bm3d_rgb(noisy / 255, sigma / 255)


def bm4d(noisy, sigma):
    import bm4d

    return bm4d.bm4d(noisy, sigma)


def best_blur(noisy, truth):
    """The PSNR of the Gaussian blur whose width is chosen by looking at the answer."""
    return max(psnr(gaussian_filter(noisy, width), truth) for width in np.geomspace(0.3, 8, 50))
