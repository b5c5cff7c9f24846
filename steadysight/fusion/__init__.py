"""Early and late fusion, and the whole model."""
