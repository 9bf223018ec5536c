"""Checks that ONNX files compute what their models do."""
