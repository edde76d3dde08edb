"""The callback that carries progress and cancellation, and the one way to divide it."""

from collections.abc import Callable

Progress = Callable[[float, str], object]
"""Takes the fraction done and the name of the current stage. Raises to cancel the run."""

COMPILING = "Compiling (first use only)"


class Cancelled(Exception):
    """Raise this from a progress callback to stop a run.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> def stop(fraction, stage):
    ...     raise pw.Cancelled
    >>> try:
    ...     pw.denoise(np.eye(32), progress=stop)
    ... except pw.Cancelled:
    ...     print("stopped")
    stopped
    """


def silent(fraction: float, stage: str) -> None:
    """The callback of a run that nobody watches."""


def portion(progress: Progress | None, start: float, stop: float, prefix: str = "") -> Progress:
    """The callback for a step that fills the bar from `start` to `stop`."""
    if progress is None:
        return silent
    return lambda fraction, stage: progress(start + fraction * (stop - start), prefix + stage)
