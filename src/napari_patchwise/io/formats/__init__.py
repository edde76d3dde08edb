"""One reader for each kind of file, and the writers of TIFF and OME-Zarr."""
