from .arrays import cast
from .batch import Outcome, denoise_files
from .names import SUFFIXES
from .outputs import is_taken
from .read import list_series, open_image
from .recipes import load_recipe
from .shell import command_line
from .stack import Stack
from .storage import Storage
from .streaming import stream
from .write import write_image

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
