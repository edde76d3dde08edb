from .channels import show_channels as show_channels
from .scripting import denoise_layer as denoise_layer
