"""Prefect flows."""

from onnx_parity.core.settings import apply_quiet_defaults, collect_garbage_seldom

# A Prefect entrypoint imports this package first, and the defaults must precede their libraries.
apply_quiet_defaults()
collect_garbage_seldom()
