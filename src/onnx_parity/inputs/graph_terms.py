"""Reads the vocabularies of an ONNX graph."""

from collections import defaultdict
from collections.abc import Iterator

import onnx

from onnx_parity.graph.reading import all_nodes, attributes_of

_TO_TERMS = ("Add", "Concat", "Mul", "Slice")  # the nodes that make a number of several tokens

Terms = list[list[str]]  # the tokens of each


def counting_nodes(model: onnx.ModelProto) -> Iterator[tuple[onnx.NodeProto, Terms]]:
    """Yield each node that takes tokens to count terms, and those terms."""
    readers = defaultdict(list)
    for node in all_nodes(model):
        for name in node.input:
            readers[name].append(node)
    for node in all_nodes(model):
        if node.op_type == "TfIdfVectorizer":
            terms = _in_pool(node)
        else:
            terms = _numbered(node, readers) if node.op_type == "LabelEncoder" else []
        if terms:
            yield node, terms


def _in_pool(node: onnx.NodeProto) -> Terms:
    attributes = attributes_of(node)
    pool, starts = attributes.get("pool_strings", []), attributes.get("ngram_counts", [])
    ends = [*starts[1:], len(pool)]
    return [
        pool[at : at + size]
        for size, (start, end) in enumerate(zip(starts, ends, strict=False), 1)
        for at in range(start, min(end, len(pool)), size)
    ]


def _numbered(node: onnx.NodeProto, readers: dict[str, list[onnx.NodeProto]]) -> Terms:
    """Read the sparse form of `export`, where the digits of a term's number are its tokens."""
    reached, pending = set[str](), [node.output[0]]
    while pending:
        for reader in readers[pending.pop()]:
            if reader.op_type == "LabelEncoder":
                return _spelled(node, attributes_of(reader).get("keys_int64s", []))
            if reader.op_type in _TO_TERMS and reader.output[0] not in reached:
                reached.add(reader.output[0])
                pending.append(reader.output[0])
    return []


def _spelled(node: onnx.NodeProto, numbers: list[int]) -> Terms:
    attributes = attributes_of(node)
    digits, base = attributes.get("values_int64s", []), attributes.get("default_int64", 0) + 1
    tokens = dict(zip(digits, attributes.get("keys_strings", []), strict=False))
    if not tokens or base != len(digits) + 2 or min(digits) < 1:
        return []
    terms = []
    for number in numbers:
        rest, term = number, list[str]()
        while rest > 0:
            rest, digit = divmod(rest, base)
            term.insert(0, tokens.get(digit, ""))
        terms.append(term)
    return terms
