"""Files that lose precision on purpose: how much they lose, where, and whether that is all."""
