"""Optical flow, the patch attack on it, and an alarm."""
