"""Denoise many files."""
