"""Builds and judges comparisons: every stage, `check` and `compare`. It runs in workers."""
