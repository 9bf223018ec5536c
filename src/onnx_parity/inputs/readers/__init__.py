"""Reads users' data files as they really save them, by what the model says of its columns."""
