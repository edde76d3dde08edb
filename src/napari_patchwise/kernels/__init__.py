"""Numba loops on plain float32 arrays."""
