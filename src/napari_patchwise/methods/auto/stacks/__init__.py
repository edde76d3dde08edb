"""Auto for movies and spectra: what stands still is one image, and the change is denoised apart."""
