"""Traffic signs and lights: reading them, finding them, and attacking both."""
