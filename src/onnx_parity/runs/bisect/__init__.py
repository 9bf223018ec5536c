"""Finds the release of a package that brought a failure."""
