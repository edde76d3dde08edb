"""Auto: closed-form patch aggregation at several scales, with HDMI as a pilot."""

from napari_patchwise.methods.auto.method import Auto

__all__ = ["Auto"]
