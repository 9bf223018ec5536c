"""Worked examples of custom converters. Each file stands alone, and is meant to be copied."""
