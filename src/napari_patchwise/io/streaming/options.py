"""How outputs are stored."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Storage(BaseModel):
    """What is saved of a result, and in what form.

    Parameters
    ----------
    dtype
        "float32", or "input" to round and clip to the input's type.
    residual, maps
        Whether to save these parts too.
    compress
        Whether to compress TIFF. OME-Zarr always is.
    zarr_version
        "0.5", or "0.4" for older readers.
    overwrite
        Whether to replace outputs that exist.

    Examples
    --------
    >>> from napari_patchwise import io
    >>> io.Storage(residual=True).dtype
    'float32'
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )

    dtype: Literal["float32", "input"] = "float32"
    """The type of the denoised pixels. The input's is rounded and clipped."""
    residual: bool = False
    """Also save the input minus the result."""
    maps: bool = False
    """Also save the method's maps, such as HDMI's clusters and dimensions."""
    compress: bool = False
    """Compress TIFF, without loss. OME-Zarr is always compressed."""
    zarr_version: Literal["0.5", "0.4"] = "0.5"
    """The version of OME-Zarr. Older readers need 0.4."""
    overwrite: bool = False
    """Replace outputs that exist. An input is never replaced."""
