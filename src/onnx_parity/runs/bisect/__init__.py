"""Finds the release of a package that introduced a failure."""
