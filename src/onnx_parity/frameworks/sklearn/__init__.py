"""Everything that is particular to scikit-learn and its converter, skl2onnx."""
