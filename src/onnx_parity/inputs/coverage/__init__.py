"""Verifies every leaf, split, category and word of a model, and counts what stays unverified."""
