"""Source models: all that is particular to a training library and its converter."""
