name: napari-patchwise
display_name: Patchwise
