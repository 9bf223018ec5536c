"""Other releases of packages than the installed ones, in cached folders that uv fills."""
