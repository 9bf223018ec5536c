"""The converter: from a fitted model to an ONNX file. It shares no code with `verify`."""
