"""Thin Prefect tasks: names, retries and limits around the library's steps."""
