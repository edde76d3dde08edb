"""Random runs, and the properties that every one of them must have.

Run as a script, with the first and last seed, to try more than the tests do.
"""

import sys
import traceback
import warnings

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import napari_patchwise as pw
from napari_patchwise.methods import METHODS

# Only time limits these: the declared bounds go further.
SLOW_ABOVE = {"steps": 40, "iterations": 6, "training_patches": 5000, "search_size": 31}
# NL-Means compiles once for each shape of patch, which takes seconds.
COMPILED_FOR = {"patch_size", "patch_depth", "reprojection"}
REFUSALS = ("The search window holds", "over HDMI's limit")


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_setting(rng, name, schema):
    schema = schema | schema.get("anyOf", [{}])[0]
    if "enum" in schema:
        return pick(rng, *schema["enum"])
    if schema["type"] == "boolean":
        return pick(rng, False, True)
    low = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1e-6)
    high = min(schema["maximum"], SLOW_ABOVE.get(name, np.inf))
    between = np.exp(rng.uniform(np.log(max(low, high * 1e-4)), np.log(high)))
    value = pick(rng, low, high, between, between, between)
    if schema["type"] == "number":
        return float(value)
    return low + int(value - low) // schema.get("step", 1) * schema.get("step", 1)


def random_method(rng, kind, compile_freely):
    schemas = kind.model_json_schema()["properties"]
    fixed = COMPILED_FOR if kind is pw.NLMeans and not compile_freely else ()
    names = [name for name in schemas if rng.random() < 0.35 and name not in fixed]
    if kind is pw.Auto:
        names.append("effort")
    return kind(**{name: random_setting(rng, name, schemas[name]) for name in names})


def random_image(rng, axes):
    """An image, its true noise, and the size of that noise."""
    sides = {letter: pick(rng, 1, 2, 3, 7, 16, 23, 33, 50, 65, 97) for letter in "YX"}
    sides |= {"T": pick(rng, 1, 2, 5), "Z": pick(rng, 1, 2, 3, 9), "S": pick(rng, 1, 2, 3, 4)}
    shape = [sides.get(letter) or pick(rng, 1, 2) for letter in axes]
    while np.prod(shape) > 25_000:
        shape[np.argmax(shape)] //= 2
    field = gaussian_filter(rng.normal(size=shape), 2, mode="wrap")
    field = (field - field.min()) / (np.ptp(field) or 1)
    clean = pick(rng, field, field**4, field > 0.5) * pick(rng, 0.5, 10, 100, 3000)
    kind = pick(rng, "white", "white", "photons", "rows")
    if kind == "photons":
        image, model = rng.poisson(clean) + 10.0, pw.NoiseModel.poisson_gaussian(1, 10)
    else:
        share = 0.3 * (kind == "rows")
        rows = rng.normal(size=[1 if a == "X" else n for a, n in zip(axes, shape, strict=True)])
        image = clean + 10 + 2 * (rng.normal(size=shape) * (1 - share) ** 0.5 + rows * share**0.5)
        model = pw.NoiseModel(read_noise=2, row_share=share)
    sigma = float(np.sqrt(model.variance(image.max())) or 1)
    if rng.random() < 0.2:
        image[tuple(slice(pick(rng, n, n // 2 + 1)) for n in shape)] = 0
    dtype = np.dtype(pick(rng, "u1", "u2", ">i2", "i4", "f2", "f4", "f4", "f8"))
    if dtype.kind != "f":
        return image.round().clip(0, np.iinfo(dtype).max).astype(dtype), model, sigma
    scale = pick(rng, 1, 1e-9, 1e-3, 1e9) if dtype.itemsize > 2 else 1
    if rng.random() < 0.3:
        image[rng.random(shape) < 0.02] = pick(rng, np.nan, np.inf, -np.inf)
    in_units = {name: getattr(model, name) * scale for name in ("gain", "offset", "read_noise")}
    return (image * scale).astype(dtype), model.replace(**in_units), sigma * scale


def check(seed, compile_freely=False):
    """No crash, no new NaN, no wild value, no seam, and the input untouched."""
    rng = np.random.default_rng(seed)
    kind = list(METHODS.values())[seed % len(METHODS)]
    method = random_method(rng, kind, compile_freely)
    others = pick(rng, "", "", "Z", "T", "S", "C", "QQ", "ZC", "TZ", "ZS", "TCS")
    if kind in (pw.NLMeans, pw.Bilateral) and not compile_freely:
        others = others.replace("S", "Q")
    axes = "".join(rng.permutation(list(others + "YX")))
    image, model, sigma = random_image(rng, axes)
    options = {
        "axes": pick(rng, axes, axes.lower()),
        "span": pick(rng, None, "YX", *(letter + "YX" for letter in "TZ" if letter in axes)),
        "spacing": pick(rng, None, {"Z": pick(rng, 0.01, 0.5, 3, 50), "Y": 1, "X": 1}),
        "noise": pick(rng, None, model),
        "seed": pick(rng, 0, seed, 2**63 - 1),
    }
    print(f"seed {seed}: {method!r} on {image.dtype} {image.shape}, {options}")
    before = image.copy()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*NaN or infinite")
        try:
            whole = pw.denoise(image, method, workers=1, **options)
        except ValueError as error:
            if any(refusal in str(error) for refusal in REFUSALS):
                return
            raise
        tile = int(max(image.shape) // pick(rng, 1.2, 2, 3) + 1)
        tiled = pw.denoise(image, method, tile=tile, workers=pick(rng, 1, 2, 3), **options)
        region = tuple(slice(*np.sort(rng.choice(n + 1, 2, replace=False))) for n in image.shape)
        part = whole.fitted.apply(image, region=region)

    assert_array_equal(image, before)
    assert (whole.image.shape, whole.image.dtype) == (image.shape, np.float32)
    finite = np.isfinite(image)
    assert_array_equal(np.isfinite(whole.image), finite)
    assert_array_equal(whole.image[~finite], image[~finite])
    assert whole.non_finite == tiled.non_finite == np.count_nonzero(~finite)
    values = image[finite].astype(float)
    margin = 5 * sigma + 0.2 * np.ptp(values)
    assert values.min() - margin <= whole.image[finite].min()
    assert whole.image[finite].max() <= values.max() + margin

    # BLAS rounds a patch by its place in a matrix, and HDMI's scores cancel at bright edges.
    rounding = {"atol": 1e-3 * sigma + 2e-4 * np.ptp(values) * (kind is pw.HDMI), "rtol": 1e-5}
    assert_allclose(tiled.image, whole.image, **rounding)
    assert_allclose(part.image, whole.image[region], **rounding)
    without_samples = tuple(cut for cut, letter in zip(region, axes, strict=True) if letter != "S")
    for name, values in whole.maps.items():
        assert np.isfinite(values).all()
        cut = region if values.ndim == len(region) else without_samples
        for found, wanted in (tiled.maps[name], values), (part.maps[name], values[cut]):
            if values.dtype.kind == "f":
                assert_allclose(found, wanted, **rounding)
            else:  # rounding can decide between two groups that are equally likely
                assert np.count_nonzero(found != wanted) <= 1 + 1e-3 * wanted.size


if __name__ == "__main__":
    failures = 0
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        try:
            check(seed, compile_freely="--compile-freely" in sys.argv)
        except Exception:
            failures += 1
            traceback.print_exc(file=sys.stdout)
    sys.exit(failures > 0)
