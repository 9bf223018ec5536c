"""Cases about single operators: ONNX's own, our edge cases, cuts of real models, users' folders."""
