"""Transforms from one ONNX model to another: round trips, optimizers and external tools."""
