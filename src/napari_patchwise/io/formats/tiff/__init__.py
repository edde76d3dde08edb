"""TIFF: plain, ImageJ, OME and the microscope makers' variants."""
