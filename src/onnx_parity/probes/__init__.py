"""Inputs derived from a model and its data, to expose faults that ordinary rows hide."""
