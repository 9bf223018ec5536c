"""Reads from an ONNX graph what probes need: trees, thresholds, categories and words."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RowsRefusedError
from onnx_parity.engines.session import Feeds
from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import all_nodes, attributes_of, constants_of, real_inputs
from onnx_parity.inputs.columns import EMPTY_MARK, Columns
from onnx_parity.inputs.graph_terms import Terms, counting_nodes
from onnx_parity.inputs.structure import Categories, Splits, Structure, View, Vocabulary
from onnx_parity.trees.from_lowered import lowered_trees, table_read_by
from onnx_parity.trees.from_operators import TREE_OPERATORS, trees_of
from onnx_parity.trees.leaf_tables import LeafTables
from onnx_parity.trees.table import Tree

CATEGORY_KEYS = ("cats_strings", "keys_strings", "cats_int64s", "keys_int64s", "keys_floats")
_ENCODERS = ("CategoryMapper", "LabelEncoder", "OneHotEncoder")
COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
# An encoder behind one of these maps results, tokens or hashes, and no categories.
_DECIDERS = ("Classifier", "Regressor", "ArgMax", "TopK", "Tokenizer", "MurmurHash3")
_TOKENIZERS = ("StringNormalizer", "StringSplit", "Tokenizer")
_KEEP_VALUES = {
    "ArrayFeatureExtractor",
    "Cast",
    "Concat",
    "Expand",
    "Flatten",
    "Identity",
    "Reshape",
}
_KEEP_VALUES |= {"Slice", "Squeeze", "StringNormalizer", "Tile", "Transpose", "Unsqueeze"}
_LARGEST_CONSTANT = 10_000
KnownTrees = dict[tuple[str, tuple[bytes, ...]], list[Tree]]  # by operator and attributes


def has_structure(model: onnx.ModelProto, has_columns: bool) -> bool:
    """Tell whether it is a classical model, or compares the values of a table with constants."""
    read = ("TfIdfVectorizer", *(COMPARISONS if has_columns else ()))
    return any(
        node.domain == "ai.onnx.ml" or node.op_type in read or table_read_by(node)
        for node in model.graph.node
    )


def structure_of(
    model: onnx.ModelProto,
    view_of: Callable[[str], View],
    rows: Any,
    *,
    with_edges: bool = True,
    known_trees: KnownTrees | None = None,
) -> Structure:
    """`view_of` gives the view of a value in the graph, and `rows` are some that it takes.

    An engine has loaded the model, so its nodes are valid: an error in reading one is a bug.
    Models that share `known_trees` have a node read only once, if they both have it.
    """
    found, view_of = Structure(), functools.cache(view_of)
    constants = constants_of(model, _LARGEST_CONSTANT)
    deciders = (n for n in model.graph.node if n.op_type.endswith(_DECIDERS) or table_read_by(n))
    predicted = subgraphs.varying(model, (name for node in deciders for name in node.output))
    walked: set[str] = set()
    tables = LeafTables(model)
    counters = {node.output[0]: terms for node, terms in counting_nodes(model)}
    predicted |= subgraphs.varying(model, counters)
    for source, trees, values in lowered_trees(model):
        view = view_of(source)
        found.splits += [Splits.of_tree(view, tree) for tree in tables.filled(trees, values[-1])]
        walked.update(values)
    for node in model.graph.node:
        varying = [name for name in node.input if name not in constants]
        if len(varying) != 1 or walked.intersection(node.output):
            continue
        if node.op_type in TREE_OPERATORS:
            view, trees = (
                view_of(varying[0]),
                tables.filled(_trees(node, known_trees), node.output[0]),
            )
            found.splits += [Splits.of_tree(view, tree) for tree in trees]
        elif node.op_type in (*COMPARISONS, "Binarizer") and with_edges:
            other = next((constants[name] for name in node.input if name in constants), None)
            found.splits += _edges(node, other, view_of(varying[0]), rows)
        elif node.output[0] in counters:
            found.vocabularies.append(_vocabulary(model, node, counters[node.output[0]], view_of))
        elif node.op_type in _ENCODERS and varying[0] not in predicted:
            found.categories += _categories(node, view_of(varying[0]), rows)
        elif node.op_type == "LinearClassifier":
            found.linear_labels.append(view_of(node.output[0]))
        elif node.op_type == "Imputer":
            attributes = attributes_of(node)
            key = "int64" if "imputed_value_int64s" in attributes else "float"
            if (marker := attributes.get(f"replaced_value_{key}", 0)) == marker:
                found.missing_markers.append((view_of(varying[0]), marker))
    return found


def _trees(node: onnx.NodeProto, known: KnownTrees | None) -> list[Tree]:
    if known is None:
        return trees_of(node)
    key = node.op_type, tuple(attribute.SerializeToString() for attribute in node.attribute)
    if key not in known:
        known[key] = trees_of(node)
    return known[key]


def readers_of(model: onnx.ModelProto, *names: str) -> Iterator[tuple[onnx.NodeProto, int]]:
    """Yield each node that gets these inputs' own values, and at which of its inputs."""
    reached = set(names)
    for node in all_nodes(model):
        for position in (n for n, given in enumerate(node.input) if given in reached):
            keeps = node.op_type in _KEEP_VALUES or node.op_type == "Gather"
            if keeps and (position == 0 or node.op_type == "Concat"):
                reached.update(node.output)
            else:
                yield node, position


def compares_its_inputs(model: onnx.ModelProto) -> bool:
    """Tell whether only trees and comparisons read the inputs, with no arithmetic before them."""
    readers = readers_of(model, *(value.name for value in real_inputs(model)))
    return all(node.op_type in (*TREE_OPERATORS, *COMPARISONS, "Binarizer") for node, _ in readers)


def _seen(view: View, rows: Any) -> Array | None:
    """Return a part's input, or None if the engine cannot run the nodes before it alone."""
    try:
        return np.asarray(view(rows))
    except RowsRefusedError:
        return None


def _edges(
    node: onnx.NodeProto, constant: onnx.TensorProto | None, view: View, rows: Any
) -> Iterator[Splits]:
    given = (
        onnx.numpy_helper.to_array(constant)
        if constant
        else attributes_of(node).get("threshold", 0)
    )
    if (seen := _seen(view, rows)) is None:
        return
    edges, width = np.ravel(given), math.prod(seen.shape[1:])
    if width == 1:
        yield Splits.by_feature(view, [edges])
    elif len(edges) in (1, width):
        yield Splits.by_feature(view, list(np.broadcast_to(edges, width)[:, None]))


def _categories(node: onnx.NodeProto, view: View, rows: Any) -> Iterator[Categories]:
    if (seen := _seen(view, rows)) is None:
        return
    attributes, is_text = attributes_of(node), seen.dtype == object
    for key in (*CATEGORY_KEYS, "keys_tensor"):
        values = np.asarray(attributes.get(key, ()), dtype=object).tolist()
        values = [value for value in values if value != EMPTY_MARK]
        if values and isinstance(values[0], str) == is_text:
            yield Categories(view, [values] * math.prod(seen.shape[1:]))


def _vocabulary(
    model: onnx.ModelProto, node: onnx.NodeProto, terms: Terms, view_of: Callable[[str], View]
) -> Vocabulary:
    """Join the tokens of each n-gram, and find the value that holds the whole documents."""
    makers = {name: maker for maker in model.graph.node for name in maker.output}
    value = documents = node.input[0]
    are_words = True
    while value in makers and makers[value].input:
        maker = makers[value]
        value = maker.input[-1 if maker.op_type == "Where" else 0]
        if maker.op_type in _TOKENIZERS:
            documents = value
            are_words &= not str(attributes_of(maker).get("tokenexp")).endswith((".", "(?s:.)"))
    texts = [(" " if are_words else "").join(own) for own in terms if EMPTY_MARK not in own]
    return Vocabulary(view_of(documents), texts, are_words)


class FeedTable:
    """Feeds that have a row for each sample, seen as a list of columns."""

    def __init__(self, feeds: Feeds) -> None:
        self._like = feeds
        self.columns = [c for value in feeds.values() for c in value.reshape(len(value), -1).T]

    @staticmethod
    def fits(feeds: Feeds) -> bool:
        shapes = [value.shape if isinstance(value, np.ndarray) else () for value in feeds.values()]
        same_rows = len({shape[:1] for shape in shapes}) == 1
        return same_rows and all(len(shape) in (1, 2) and all(shape) for shape in shapes)

    def build(self, columns: Columns) -> dict[str, Any]:
        feeds, start = {}, 0
        for name, like in self._like.items():
            own = np.stack(columns[start : (start := start + like[:1].size)], axis=1)
            feeds[name] = own.reshape(-1, *like.shape[1:]).astype(like.dtype)
        return feeds
