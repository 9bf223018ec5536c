"""What scikit-learn answers, in the form of an ONNX model's inputs and outputs."""
