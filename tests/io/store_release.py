"""Write what users keep of this release, for test_stored.py to open in every later one.

Run `python tests/io/store_release.py` just before a release, and commit the new folder. The
folders of published releases never change.
"""

import shutil
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.cli import main
from napari_patchwise.methods import METHODS
from napari_patchwise.pipeline.settings import installed_version

SMALL = {"hdmi": {"groups": 3, "patch_size": 3, "select_sigma": True}}
OUTPUTS = ("hdmi.ome.tif", "hdmi.ome.zarr --maps", "hdmi_0.4.ome.zarr --zarr-version 0.4")


def store():
    photons = np.where(np.arange(28) < 14, 20, 90)
    counts = 100 + 2 * np.random.default_rng(0).poisson(photons, (3, 2, 24, 28))
    voxel = {"Z": 0.3, "Y": 0.1, "X": 0.1}
    stack = io.Stack(counts.astype("uint16"), "ZCYX", voxel, "µm", channel_names=("GFP", "DAPI"))
    io.write_image("input.tif", stack)
    noise = [pw.NoiseModel.poisson_gaussian(2, 100, 1), None]
    runs = {name: {"method": method(**SMALL.get(name, {}))} for name, method in METHODS.items()}
    runs["options"] = {
        "method": pw.Auto(error_map=True),
        "span": "CZYX",
        "strength": 0.8,
        "hot_pixels": "remove",
    }
    for name, options in runs.items():
        fitted = pw.fit(stack.data, axes="ZCYX", spacing=voxel, noise=noise, seed=7, **options)
        fitted.recipe.save(f"{name}.yaml")
        fitted.save(f"{name}.npz")
        assert main(f"run {name}.npz input.tif -o {name}.tif -q".split()) == 0
    for output in OUTPUTS:
        assert main(f"run hdmi.npz input.tif -o {output} -q".split()) == 0
    with Path("noise.json").open("w") as file, redirect_stdout(file):
        assert main(["noise", "input.tif", "--json"]) == 0


if __name__ == "__main__":
    folder = Path(__file__).with_name("stored") / installed_version()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with chdir(folder):
        store()
