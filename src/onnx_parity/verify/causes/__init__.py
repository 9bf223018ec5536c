"""Classifies each difference as a tie, lost precision, a boundary flip or wrong."""
