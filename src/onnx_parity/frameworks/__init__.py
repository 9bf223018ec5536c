"""Source models: loading them, asking them, and reading their parts."""
