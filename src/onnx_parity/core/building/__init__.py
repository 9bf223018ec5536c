"""Builds ONNX graphs from NumPy-like expressions."""
