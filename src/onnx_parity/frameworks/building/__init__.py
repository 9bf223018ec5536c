"""Writes the ONNX graphs that `export` ships. Nothing here knows a training library."""
