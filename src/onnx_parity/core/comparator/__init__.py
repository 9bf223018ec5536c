"""Compares two sets of outputs. Pure NumPy: it knows no engine and no estimator."""
