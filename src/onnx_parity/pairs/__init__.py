"""Any two ONNX models, with no estimator: matching, feeding and comparing them."""
