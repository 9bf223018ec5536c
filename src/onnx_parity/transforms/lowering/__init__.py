"""Rewrites `ai.onnx.ml` operators as standard ones, which GPUs and other engines can run."""
