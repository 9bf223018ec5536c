"""The names that a suite can use, kept apart from their code so that validation is fast."""

import re

# Each is a module of `engines/targets/`.
ENGINES = ("onnxruntime", "reference", "openvino", "tract", "backend", "command", "probe")

# The engine that each package provides.
ENGINE_OF = {
    "onnxruntime": "onnxruntime",
    "onnx": "reference",
    "openvino": "openvino",
    "tract": "tract",
}

RESERIALIZERS = {
    "protobuf": "parse and write the binary form",
    "textproto": "through protobuf's text form",
    "json": "through protobuf's JSON form",
    "onnxtxt": "through ONNX's own text syntax",
    "external-data": "move the tensors to a data file beside the model",
    "onnx-ir": "through onnx-ir's in-memory form",
}

REWRITES = {
    "ort-optimized": "the model as onnxruntime's graph optimizations leave it",
    "ort-format": "onnxruntime's own .ort format",
    "version-converter": "onnx's version converter, to the newest opset that onnxruntime loads",
    "lowered": "`ai.onnx.ml` operators as standard ones, as `export --portable` writes them",
    "onnxslim": "onnxslim's optimizer",
    "onnxscript": "onnxscript's optimizer",
}
# The engines and rewrites whose package is installed by the extra of the same name.
EXTRAS = ("onnxscript", "onnxslim", "openvino", "tract")

PROBES = {
    "single-row": "one row alone, which `data` has in a batch",
    "missing-values": "NaN in one column at a time, in whole rows and at each split; missing text",
    "zeros": "zero in one column at a time, and in whole rows",
    "negatives": "negative values in one column at a time, and in whole rows",
    "far-values": "finite values up to 1000 times the data's range",
    "boundaries": "on, just under and just over each split, bin edge and threshold",
    "firm-boundaries": "for histogram boosting, those that rounding a split to float32 cannot flip",
    "leaves": "a row for each leaf of a tree that the two tables do not prove equal",
    "fitted-tables": "beside each stored neighbour, support vector, centre, quantile and knot",
    "decision-boundaries": "just beside the places where a linear classifier changes its label",
    "known-categories": "every category that the model learnt, rare ones too",
    "unseen-categories": "categories that the model never saw",
    "empty-categories": "the empty string as a category",
    "text-vocabulary": "the model's words and n-grams, alone, combined and repeated",
    "text-non-ascii": "accents and other alphabets, in and beside the model's words",
    "text-case": "the model's words in upper and mixed case",
    "text-punctuation": "punctuation and odd spacing around the model's words",
    "text-short-words": "one-letter words between the model's words",
    "text-empty": "empty and blank documents",
    "code-constants": "for your own code: on and beside its constants and fitted values; odd texts",
    "dates": "for your own code: the edges of days, weeks, months and years, and its own dates",
    "numbers-in-text": "for your own code: signs, exponents, spaces and typos in numbers as text",
    "sizes": "for `compare`: each free axis at the size one, an odd, an even and a larger one",
    "padding": "for `compare`: ids, masks and sequences with the end of each row padded",
    "input-types": "for `compare`: B's input types must hold every value of A's",
}
CODE_PROBES = ("code-constants", "dates", "numbers-in-text")

REGISTRY = "models:/"  # how the URIs of MLflow's registry start
VERSION_URI = rf"^{REGISTRY}([^/@*:\n]+)(/[0-9]+|@[A-Za-z0-9_-]+)$"


def name_in_version_uri(text: str) -> str | None:
    """Return the registered model of `models:/NAME/NUMBER` or `models:/NAME@ALIAS`."""
    return found[1] if (found := re.fullmatch(VERSION_URI, text)) else None
