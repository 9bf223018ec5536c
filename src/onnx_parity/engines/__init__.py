"""Runs ONNX models: targets, supervised processes, and environments with other releases."""
