"""The catalogue: recipes for models and their data."""

from onnx_parity.frameworks.sklearn.private import import_skl2onnx

import_skl2onnx()  # before the modules of this package import it plainly
