"""Checks, reports and the expectations that are applied to them."""
