"""Sampling, augmentation and the training loop."""
