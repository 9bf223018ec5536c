"""Faster forms of what the converters ask for, found by reading the nodes in front of a value.

Each function adds nodes that compute the same, and the file leaves out those that are then unread.
"""
