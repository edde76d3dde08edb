"""Estimate noise blind, from the DCT of the flattest blocks."""
