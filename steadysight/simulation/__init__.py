"""Procedural objects and streets, seen by ray casting."""
