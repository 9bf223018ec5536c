"""ONNX's own node cases, from the installed package."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from onnx_parity.catalogue.operators.case import Contents, NothingToCheckError, OperatorCase
from onnx_parity.core.results.check import OPERATOR_CASES
from onnx_parity.graph.reading import all_nodes, real_inputs

_RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


def cases() -> Iterator[OperatorCase]:
    from onnx.backend.test.loader import load_model_tests

    tests = {test.name.removeprefix("test_"): test for test in load_model_tests(kind="node")}
    for name, test in tests.items():
        # An "expanded" case is the operator's function body, and so is about that operator.
        plain = tests.get(re.sub(r"_expanded(_ver\d+)?$", "", name), test)
        assert plain.model is not None
        operator = plain.model.graph.node[0].op_type
        row = operator if plain is test else f"{operator} (expanded)"
        make = functools.partial(_contents, test)
        yield OperatorCase(f"{OPERATOR_CASES}{operator}/onnx-{name}", "onnx-nodes", row, make)


def _contents(test: Any) -> Contents:
    draws = any(node.op_type in _RANDOM for node in all_nodes(test.model))
    if draws or re.match(r"test_training_dropout(?!_zero_ratio)", test.name):
        raise NothingToCheckError("The operator draws random numbers, each engine its own.")
    sides = (real_inputs(test.model), test.model.graph.output)
    sets = []
    for data in test.data_sets:
        inputs, outputs = (
            {value.name: _plain(item) for value, item in zip(declared, items, strict=True)}
            for declared, items in zip(sides, data, strict=True)
        )
        sets.append((inputs, outputs))
    return Contents(test.model, sets, own_tolerance={"atol": test.atol, "rtol": test.rtol})


def _plain(item: Any) -> Any:
    if isinstance(item, onnx.TensorProto):
        return onnx.numpy_helper.to_array(item)
    if isinstance(item, list):
        return list(map(_plain, item))
    return None if item is None else np.asarray(item)
