"""Suites of attacks, run on a detector and written up as one report."""
