"""Offline attacks on detectors, for testing them on recorded or simulated data."""
