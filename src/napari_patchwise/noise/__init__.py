"""The noise model, its estimation, and the transform that evens the noise out."""
