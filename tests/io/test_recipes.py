"""Recipes as files that people edit."""

import numpy as np
import pytest

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.io.batch.recipes import axes_for

# As release 0.1.0 wrote it. Every later release must read it.
FORMAT_1 = """\
format: 1
version: 0.1.0
method:
  name: nlmeans
  patch_size: 5
  search_size: null
axes: ZCYX
span: ZYX
spacing: {Z: 0.3, Y: 0.1, X: 0.1}
noise:
- {gain: 2.0, offset: 100.0, read_noise: 3.0, curve: [], correlation: [[1.0]]}
- null
seed: 10
"""


def load(tmp_path, content):
    path = tmp_path / "recipe.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return pw.Recipe.load(path)


def test_format_1_is_read(tmp_path):
    recipe = load(tmp_path, FORMAT_1)
    assert (recipe.method, recipe.seed) == (pw.NLMeans(patch_size=5), 10)
    assert recipe.noise == (pw.NoiseModel.poisson_gaussian(2, 100, 3), None)
    assert recipe.spacing == {"Z": 0.3, "Y": 0.1, "X": 0.1}


def test_a_saved_recipe_repeats_the_run(tmp_path):
    image = np.random.default_rng(0).poisson(np.linspace(5, 90, 48), (4, 48, 48))
    result = pw.denoise(image, pw.NLMeans(search_size=5), axes="zyx", seed=3)
    result.recipe.save(tmp_path / "a.yaml")
    recipe = pw.Recipe.load(tmp_path / "a.yaml")
    np.testing.assert_array_equal(recipe.fit(image).apply(image).image, result.image)
    with pytest.raises(FileExistsError):
        recipe.save(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    "content",
    [
        FORMAT_1.replace("\n", "\r\n").encode("utf-8-sig"),
        FORMAT_1.encode("utf-16"),
        "---\n" + FORMAT_1.replace("seed: 10", "seed: 010  # lucky"),
        FORMAT_1.replace("nlmeans", "NL-Means").replace("ZCYX", "zcyx").replace("null", "None"),
        FORMAT_1.replace("0.3", "3e-1").replace("size: 5", "size: '5'").replace("2.0", "2"),
    ],
    ids=["windows", "utf-16", "octal", "case", "numbers"],
)
def test_spellings_mean_the_same(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, FORMAT_1)


def test_short_forms(tmp_path):
    recipe = load(tmp_path, "method: nlmeans\nnoise: [25, {sigma: 3}]")
    assert recipe.method == pw.NLMeans()
    shouted = load(tmp_path, "method: {name: NLMEANS, central_weight: ONE}")
    assert shouted.method == pw.NLMeans(central_weight="one")
    assert recipe.noise == (pw.NoiseModel.gaussian(25), pw.NoiseModel.gaussian(3))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("patch_size: 5", "patch_size: 500", "method.patch_size: .*less than"),
        ("patch_size: 5", "patch_size: yes", "method.patch_size: .*integer"),
        ("patch_size", "patchsize", "method.patchsize: there is no such field"),
        ("nlmeans", "bm3d", "method: name must be one of"),
        ("gain: 2.0", "gain: -2", r"noise\.0\.gain"),
        ("- null", "- 2,5", r"noise\.1: must be a σ"),
        ("Z: 0.3", "Z: 0,3", "spacing"),
        ("ZCYX", "ZCY", "axes 'ZCY' must name both Y and X"),
        ("span: ZYX", "span: TYX", "span 'TYX' needs a T axis"),
        ("seed: 10", "seed: 10\nseed: 11", r"seed is given twice \(line 14\)"),
        ("seed", "sead", "sead: there is no such field"),
        ("format: 1", "format: 2", "format: 2 is from a later"),
        ("  patch_size", "\tpatch_size", "line 5"),
        ("seed: 10", "seed: !!python/name:print", "line 13"),
        (FORMAT_1, "", "must list fields"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_names_the_field(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=f"(?s)recipe.yaml is not a valid recipe: .*{message}"):
        load(tmp_path, FORMAT_1.replace(old, new))


@pytest.mark.parametrize(
    ("asked", "own", "expected"),
    [
        (None, "ZYX", ("ZYX", "ZYX")),
        ("ZYX", "QYX", ("ZYX", "ZYX")),
        ("TYX", "ZYX", ("TYX", "TYX")),
        ("QYX", "ZYX", ("QYX", "ZYX")),
        ("ZCYX", "CZYX", ("CZYX", "CZYX")),
        ("ZYX", "TCZYX", ("TCZYX", "TCZYX")),
        ("ZYX", "CYX", None),
        ("ZYX", "TYX", None),
        ("QYX", "YXS", None),
    ],
)
def test_a_recipe_meets_the_axes_of_a_file(asked, own, expected):
    recipe = pw.Recipe(method=pw.NLMeans(), axes=asked)
    stack = io.Stack(np.zeros((3,) * len(own)), own)
    if expected:
        assert axes_for(recipe, stack) == expected
    else:
        with pytest.raises(ValueError, match=f"Pass axes='{own}' to follow the file"):
            axes_for(recipe, stack)
