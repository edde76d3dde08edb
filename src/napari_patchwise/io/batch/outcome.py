"""What became of one input of a batch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from napari_patchwise.core.errors import explain
from napari_patchwise.diagnostics.residual import Evidence
from napari_patchwise.noise.model import NoiseModel


@dataclass(frozen=True)
class Outcome:
    """What became of one input of a batch.

    Attributes
    ----------
    source : str
        The file, with its series if it has several.
    output : Path or None
        Where its result is, or was to go.
    status : {"written", "skipped", "failed"}
    cause : str
        Why it was skipped, or why it failed.
    error : Exception or None
        What a failure raised.
    evidence : tuple of Evidence
        For each channel of an image that was written, as from `examine`.
    noise, channel_names, thumbnails : tuple
        For its channels too. A thumbnail is a JPEG of input, result and residual, side by side.
    warnings : tuple of str
        What was also issued as a warning.
    request : str
        The digest of the input and the settings that the output holds.

    Examples
    --------
    >>> import napari_patchwise as pw
    >>> from napari_patchwise import io
    >>> (outcome,) = io.denoise_files(pw.Recipe(method=pw.Auto()), "absent.tif", "denoised")
    >>> outcome.status, outcome.cause
    ('failed', 'absent.tif does not exist.')
    """

    source: str
    output: Path | None
    status: Literal["written", "skipped", "failed"]
    cause: str = ""
    error: Exception | None = field(default=None, compare=False, repr=False)
    evidence: tuple[Evidence, ...] = field(default=(), compare=False, repr=False)
    noise: tuple[NoiseModel, ...] = field(default=(), compare=False, repr=False)
    channel_names: tuple[str, ...] = field(default=(), compare=False, repr=False)
    thumbnails: tuple[bytes, ...] = field(default=(), compare=False, repr=False)
    warnings: tuple[str, ...] = field(default=(), compare=False, repr=False)
    request: str = field(default="", compare=False, repr=False)


def failure(name: str, output: Path | None, error: Exception) -> Outcome:
    # The traceback would keep every failed image in memory.
    return Outcome(name, output, "failed", explain(error), error.with_traceback(None))
