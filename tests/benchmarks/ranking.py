"""Does the truth-free error rank methods as the truth does? python tests/benchmarks/ranking.py DATA

Every method is fitted and run at its defaults on the middle of each real pair, with the noise
estimated from the whole raw frame.
"""

import argparse
from collections import Counter
from itertools import combinations

import numpy as np
from image_sets import psnr, real_pairs
from scipy.ndimage import gaussian_filter

import napari_patchwise as pw
from napari_patchwise.diagnostics.residual import examine_planes
from napari_patchwise.methods import METHODS

# Two results closer than this look alike, and either is a right answer.
CLEAR_DB = 0.2
MIDDLE = np.s_[128:384, 128:384]


def main(data):
    agreements, losses, gains, default, blurred = [], [], [], Counter(), Counter()
    for name, raw, reference in (*real_pairs(data, "fmd"), *real_pairs(data, "pairs")):
        noise = pw.estimate_noise(raw)
        raw, reference = raw[MIDDLE], reference[MIDDLE]
        results = [pw.denoise(raw, method(), noise=noise) for method in METHODS.values()]
        fits = [result.fitted for result in results]
        combined = [pw.aggregate(raw, fits, noise=noise, local=local) for local in (False, True)]
        scores = np.array([psnr(result.image, reference) for result in results])
        errors = np.array([error.mse for error in combined[0].errors])
        for i, j in combinations(range(len(scores)), 2):
            agrees = (scores[i] > scores[j]) == (errors[i] < errors[j])
            agreements.append((agrees, abs(scores[i] - scores[j]) > CLEAR_DB))
        losses.append(scores.max() - scores[errors.argmin()])
        gains.append([psnr(one.image, reference) - scores.max() for one in combined])
        default[pw.examine(results[0])[0].finding] += 1
        blurred[examine_planes(raw, gaussian_filter(raw, 6), noise[0]).finding] += 1
        titles = np.array(list(METHODS))
        print(f"{name:22} best {titles[scores.argmax()]:10} chosen {titles[errors.argmin()]}")

    agrees, clear = np.array(agreements).T
    losses, (whole, local) = np.array(losses), np.mean(gains, axis=0)
    print(f"\nPairs of methods in the true order: {agrees.mean():.0%} of {agrees.size}")
    print(f"Of those more than {CLEAR_DB} dB apart: {agrees[clear].mean():.0%} of {clear.sum()}")
    print(f"The best method is chosen on {(losses == 0).sum()} of {losses.size} frames")
    print(f"The choice loses {losses.mean():.2f} dB on average and {losses.max():.2f} dB at most")
    print(f"Aggregate over the best method: global {whole:+.2f} dB, local {local:+.2f} dB")
    print(f"Findings for the default method: {dict(default)}")
    print(f"Findings for a blur of 6 pixels: {dict(blurred)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with fmd and pairs")
    main(parser.parse_args().data)
