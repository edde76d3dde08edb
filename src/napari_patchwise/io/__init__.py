"""Read and write images with their axes and calibration, and denoise them file to file."""

from napari_patchwise.io.arrays import cast
from napari_patchwise.io.batch import Outcome, denoise_files
from napari_patchwise.io.names import SUFFIXES
from napari_patchwise.io.read import list_series, open_image
from napari_patchwise.io.recipes import command_line, load_recipe
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.staging import is_taken
from napari_patchwise.io.storage import Storage
from napari_patchwise.io.streaming import stream
from napari_patchwise.io.write import write_image

__all__ = [
    "SUFFIXES",
    "Outcome",
    "Stack",
    "Storage",
    "cast",
    "command_line",
    "denoise_files",
    "is_taken",
    "list_series",
    "load_recipe",
    "open_image",
    "stream",
    "write_image",
]
