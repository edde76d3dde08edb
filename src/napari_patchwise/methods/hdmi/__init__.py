"""HDMI: a high-dimensional mixture model of the image's own patches."""

from napari_patchwise.methods.hdmi.method import HDMI

__all__ = ["HDMI"]
