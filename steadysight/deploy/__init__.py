"""Export to ONNX, and the Detector that runs the file."""
