"""From an array with any axes to its denoised copy: fit once, then apply by tile."""
