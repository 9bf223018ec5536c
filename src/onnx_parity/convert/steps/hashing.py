"""`HashingVectorizer` and `FeatureHasher`. The file hashes any term as they do."""

from collections.abc import Iterator
from typing import Any

from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.convert.hashed_terms import Terms, hashed
from onnx_parity.convert.steps.dictionaries import key_values
from onnx_parity.convert.steps.vectorizers import documents_in, tokens_of
from onnx_parity.convert.text.streams import between, size
from onnx_parity.convert.text.strings import PAD, matches
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.values import TEXT, Value, joined
from onnx_parity.inputs.columns import EMPTY_MARK
from onnx_parity.inputs.records import Records, TermLists


def hashing_vectorizer(vectorizer: Any, x: Frame) -> Answers:
    tokens, _ = tokens_of(vectorizer, documents_in(vectorizer, x), x.conversion)
    found = hashed(vectorizer, list(_terms(vectorizer, tokens)), size(tokens))
    if vectorizer.binary:
        found = found.with_values(found.values.constant(1).op("Expand", size(found.values)))
    found = found.normalized(vectorizer.norm) if vectorizer.norm else found
    return {"transform": x.conversion.as_block(found)}


def _terms(vectorizer: Any, tokens: Value) -> Iterator[Terms]:
    """Yield the n-grams of each length. `char_wb` has a `PAD` between two words."""
    shortest, longest = (1, 1) if callable(vectorizer.analyzer) else vectorizer.ngram_range
    is_there = tokens.equals(PAD).op("Not")
    if callable(vectorizer.analyzer) or (vectorizer.analyzer == "word" and vectorizer.tokenizer):
        tokens = tokens.replaced(tokens.equals(EMPTY_MARK), "")
    run, is_whole = tokens, is_there
    for length in range(1, longest + 1):
        if length >= shortest:
            yield Terms(run, is_whole)
        elif vectorizer.analyzer == "char_wb" and length > 2:  # a short word counts as it is
            yield Terms(run, is_whole.op("And", matches(run, " [^ ]+ ")))
        if vectorizer.analyzer == "word":
            run = run.op("StringConcat", run.constant(" "))
        tokens, is_there = _moved_left(tokens, PAD), _moved_left(is_there, False)
        run, is_whole = run.op("StringConcat", tokens), is_whole.op("And", is_there)


def _moved_left(values: Value, last: Any) -> Value:
    return between(joined([values, values.filled([last])]), 1, 2**62, axis=1)


def feature_hasher(hasher: Any, x: Frame) -> Answers:
    if hasher.input_type == "dict" and isinstance(x.sample, Records):
        terms = [Terms.of_key(*own) for own in key_values(x)]
    elif hasher.input_type == "string" and isinstance(x.sample, TermLists):
        terms = [Terms(x.blocks[0], x.blocks[0].equals("").op("Not"))]
    elif hasher.input_type == "string" and all(block.dtype == TEXT for block in x.blocks):
        names = joined(x.blocks)
        if x.conversion.marks_empty_text:
            names = names.replaced(names.equals(EMPTY_MARK), "")
        terms = [Terms(names, names.filled([True] * names.width, bool))]
    else:
        raise RefusedError(
            f"It has input_type={hasher.input_type!r}, and gets no dictionaries or rows of texts.",
            "Give it a dictionary for each row, with input_type='dict'.",
        )
    return {"transform": x.conversion.as_block(hashed(hasher, terms, size(x.blocks[0])))}
