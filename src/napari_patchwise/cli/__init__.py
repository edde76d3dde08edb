"""The command `napari-patchwise`."""

import atexit
import gc
import logging
import sys
from collections.abc import Sequence
from io import TextIOWrapper

from cyclopts import CycloptsError
from pydantic import ValidationError

from napari_patchwise.cli.commands import app
from napari_patchwise.cli.options import as_flag
from napari_patchwise.core.errors import explain

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    # Damage is reported once, in our words.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    if isinstance(sys.stdout, TextIOWrapper):  # a pipe on Windows has no σ
        sys.stdout.reconfigure(errors="backslashreplace")
    # Collecting numba's objects at exit takes a fifth of a short run.
    atexit.register(gc.freeze)
    try:
        return app(arguments) or 0
    except CycloptsError as error:
        cause = error.__cause__ if isinstance(error.__cause__, ValidationError) else error
        print(f"Error: {explain(cause, as_flag)}", file=sys.stderr)
        return BAD_USAGE
    except (OSError, TypeError, ValueError) as error:
        print(f"Error: {explain(error, as_flag)}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to go on from here.", file=sys.stderr)
        return INTERRUPTED
