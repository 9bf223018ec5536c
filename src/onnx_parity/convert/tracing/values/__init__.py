"""One value of a row, of any type that it may have, and what can be computed from such values."""
