"""Ask where to save the selected layers, and save them with their calibration."""

from functools import partial

from napari.components import ViewerModel
from napari.layers import Image, Labels

from napari_patchwise.gui.dialogs import ask_name, may_replace
from napari_patchwise.gui.runner import Runner
from napari_patchwise.io.streaming.parts import with_suffix
from napari_patchwise.viewer.output import file_stem
from napari_patchwise.viewer.saving import files_for, write_files

_FORMATS = {
    "ImageJ TIFF (*.tif)": ".tif",
    "OME-TIFF (*.ome.tif)": ".ome.tif",
    "OME-Zarr (*.ome.zarr)": ".ome.zarr",
}


def save_selected_layers(viewer: ViewerModel, runner: Runner, as_source: bool) -> None:
    layers = [each for each in viewer.layers if each in viewer.layers.selection]
    if not layers or not all(isinstance(layer, Image | Labels) for layer in layers):
        raise ValueError("Select the Image or Labels layers to save in the layer list.")
    name = file_stem(layers[0].name) if len(layers) == 1 else "denoised"
    path, kind = ask_name(runner, viewer, "Save the selected layers", name, ";;".join(_FORMATS))
    if path is None:
        return
    files = files_for(layers, with_suffix(path, _FORMATS.get(kind, ".tif")), as_source)
    if may_replace(taken := [path for path in files if path.exists()], runner):
        saved = f"Saved {', '.join(map(str, files))}."
        runner.start(partial(write_files, files, taken), lambda _: saved)
