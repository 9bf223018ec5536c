"""Runs a function on strings as an ONNX file, and compares it with Python or pandas."""

import numpy as np
import onnxruntime
import pandas as pd
from onnx import TensorProto, helper

from onnx_parity.convert.text.strings import PAD, Partial
from onnx_parity.convert.text.words import Words
from onnx_parity.graph.builder import Graph
from onnx_parity.graph.values import TEXT, Value

STOPPED = object()
PIECES = [
    *"aaabbcAB  \n\t\r\v\x1c\x85\xa0\x00_12-+.,!<>@#$'\\",
    *"éÉßİıſKΣσςǅŉ٣²½中😀\u0301\u0345\u2028\u200b\ufb01\uffff\U0010ffff",
    *(PAD, "ab", "aa", "\r\n", "The ", "AB"),
]


def drawn(rng, pieces, count, length=10):
    chosen = (rng.integers(len(pieces), size=rng.integers(length)) for _ in range(count))
    return ["".join(pieces[n] for n in own) for own in chosen]


def hostile(seed, count=200):
    rng = np.random.default_rng(seed)
    short = drawn(rng, PIECES, count) + drawn(rng, "ab A,\n", count // 2)
    return ["", *PIECES, *short, *drawn(rng, PIECES, 2, 600), ""]


def file_of(build):
    graph = Graph()
    result = build(Value(graph, "X", TEXT, 1))
    if isinstance(result, Partial):
        kind, values = Partial, [result.value, result.beyond]
    elif isinstance(result, Words):
        kind, values = Words, [result.items, result.present]
    else:
        kind, values = (tuple, result) if isinstance(result, tuple) else (Value, [result])
    outputs = [(v.name, helper.make_empty_tensor_value_info(f"Y{n}")) for n, v in enumerate(values)]
    declared = helper.make_tensor_value_info("X", TensorProto.STRING, ["N"])
    return graph.as_model("g", [declared], outputs).SerializeToString(), kind


def running(build):
    """Return a function from texts to a plain answer for each, which is None for no string."""
    file, kind = file_of(build)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)

    def run(texts):
        first, *rest = session.run(None, {"X": np.array(texts, object)})
        assert first.ndim == (2 if kind is Words else 1)
        if kind is Value:
            return first.tolist()
        [flags] = rest
        if kind is Partial:
            return [STOPPED if stop else a for a, stop in zip(first.tolist(), flags, strict=True)]
        assert first.shape == flags.shape
        assert 0 not in first.shape[1:]
        assert not any(first[~flags])
        pairs = zip(first, flags, strict=True)
        return [a[ok].tolist() if kind is Words else a if ok else None for a, ok in pairs]

    return run


def differences(build, texts, expected):
    """Compare a batch, no row and single rows. A row on which the file stops is no difference."""
    run = running(build)
    answers = run(texts)
    assert run([]) == []
    assert [run([text])[0] for text in texts[:3]] == answers[:3]
    rows = zip(texts, answers, expected, strict=True)
    return [(text, ours, own) for text, ours, own in rows if ours is not STOPPED and ours != own]


def in_arrow(texts, method, *arguments, **options):
    column = pd.Series(texts, dtype="string[pyarrow]")
    return getattr(column.str, method)(*arguments, **options).tolist()
