"""Supervised, reused subprocesses: a crash or a hang in native code costs one step."""
