"""The onnx-parity command: a file per subcommand."""
