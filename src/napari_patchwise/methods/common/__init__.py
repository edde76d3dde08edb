"""What the denoisers share: tiles, patch grids, local blocks, block matching and resampling."""
