"""The inputs of a comparison: read from files, generated, or made by probes."""
