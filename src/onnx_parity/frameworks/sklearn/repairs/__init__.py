"""Converts a model step by step: with a repair where one applies, and else with skl2onnx."""
