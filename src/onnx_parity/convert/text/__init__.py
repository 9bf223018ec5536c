"""Nodes that split, match and change text as Python does."""
