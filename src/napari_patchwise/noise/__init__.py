"""The noise model, its estimation, and the variance-stabilising transform."""
