"""The table of a decision tree, and reading it from a graph."""
