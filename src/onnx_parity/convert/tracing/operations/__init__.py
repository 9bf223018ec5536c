"""What can be traced. Each module adds its operations to the tables of `objects/registry.py`."""
