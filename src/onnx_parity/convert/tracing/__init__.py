"""Converts a user's function, by recording what it does to stand-ins for its rows."""
