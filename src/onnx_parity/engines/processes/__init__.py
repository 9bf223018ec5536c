"""Supervised, reused subprocesses, so that a native crash or hang fails only one step."""
