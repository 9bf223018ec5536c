"""What a worker does for each command: load, convert and verify."""
