"""Gives a difference its cause, on evidence."""
