"""Reads users' data files in their many real formats, guided by the model's columns."""
