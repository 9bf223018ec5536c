"""Runs shards, cases and pairs of files in supervised workers."""
