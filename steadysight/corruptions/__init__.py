"""Bad weather and sensor faults, applied to recorded frames."""
