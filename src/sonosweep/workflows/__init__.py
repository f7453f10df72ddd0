"""Whole jobs, from paths or values."""
