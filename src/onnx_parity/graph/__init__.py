"""Reading and building ONNX graphs."""
