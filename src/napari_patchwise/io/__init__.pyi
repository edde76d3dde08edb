from .batch.command_line import command_line
from .batch.denoise import denoise_files
from .batch.outcome import Outcome
from .batch.recipes import load_recipe
from .batch.report import Report
from .display import Display
from .formats.table import SUFFIXES
from .lazy_arrays import cast
from .read import list_series, open_image
from .stack import Stack
from .streaming.options import Storage
from .streaming.parts import is_taken
from .streaming.stream import stream
from .write import write_image

__all__ = [
    "SUFFIXES",
    "Display",
    "Outcome",
    "Report",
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
