"""Defences that run inside the graph."""
