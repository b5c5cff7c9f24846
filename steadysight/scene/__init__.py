"""Frames, calibrations, boxes and results, in plain NumPy."""
