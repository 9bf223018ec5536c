"""Reads numbers and dates from text in a graph, as Python and pandas do, and writes dates."""
