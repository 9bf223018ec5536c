"""Reads the metadata that `export` writes into a file."""

import json

import onnx

TERMS_NODE = "terms of a vocabulary"  # the name of the node that gives each term its column
PREFIX = "onnx_parity."


def _fact(model: onnx.ModelProto, key: str) -> str | None:
    return next((e.value for e in model.metadata_props if e.key == PREFIX + key), None)


def is_exported(model: onnx.ModelProto) -> bool:
    """Tell whether `export` wrote the file."""
    return _fact(model, "format") is not None


def takes_keys(model: onnx.ModelProto) -> bool:
    """Tell whether its inputs are the keys of dictionaries."""
    return _fact(model, "rows") == "dictionaries"


def gaps_of_keys(model: onnx.ModelProto) -> dict[str, str]:
    """Return `absent` or `null` for each key at which the model tells the two apart."""
    return dict(json.loads(_fact(model, "gaps") or "{}"))


def listed_columns(model: onnx.ModelProto) -> list[str]:
    """Return the names of the columns of its one input, in order, where the file lists them."""
    return list(json.loads(_fact(model, "columns") or "[]"))
