from .scripting import denoise_layer as denoise_layer
