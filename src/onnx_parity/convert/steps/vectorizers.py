"""Text vectorizers and TF-IDF."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction import text

from onnx_parity.convert.frame import Answers, Conversion, Frame
from onnx_parity.convert.passes.mapping import mapped
from onnx_parity.convert.text import letters
from onnx_parity.convert.text.characters import as_class, every_character, matched_by
from onnx_parity.convert.text.counting import Term, dense_counts, sparse_counts
from onnx_parity.convert.text.patterns import translated
from onnx_parity.convert.text.strings import PAD, characters, matches, moved_back, split, without
from onnx_parity.convert.text.words import Words
from onnx_parity.convert.tracing.documents import traced_texts, traced_words
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.arithmetic import normalized
from onnx_parity.graph.sparse import Entries
from onnx_parity.graph.stops import flat_unless_empty, stopping
from onnx_parity.graph.values import BOOL, FLOAT, Accuracy, Value
from onnx_parity.inputs.columns import EMPTY_MARK, MARK_IN_TEXT

_ACCENTS = {"ascii": text.strip_accents_ascii, "unicode": text.strip_accents_unicode}
_SURROGATE = re.compile(r"[\ud800-\udfff]")  # UTF-8 has none, so no input of a file does

Spellings = Callable[[str], Iterable[list[str]]]  # the runs of tokens that count as a term


def tfidf_transformer(transformer: Any, x: Frame) -> Answers:
    if (entries := x.entries) is None:
        step = x.numbers().step
        are_counts = step is not None and step.operator == "TfIdfVectorizer"
        return {"transform": _weighted(transformer, x.numbers(), of_text=are_counts)}
    return {"transform": x.conversion.as_block(_weighted_entries(transformer, entries))}


def _weighted_entries(transformer: Any, entries: Entries) -> Entries:
    values = (
        entries.values.op("Log") + entries.values.constant(1)
        if transformer.sublinear_tf
        else entries.values
    )
    found = entries.with_values(
        values * entries.of_columns(transformer.idf_) if transformer.use_idf else values
    )
    return found.normalized(transformer.norm) if transformer.norm else found


def _weighted(transformer: Any, counts: Value, *, of_text: bool) -> Value:
    if transformer.sublinear_tf and of_text:
        counts = (counts.op("Log") + 1).op("Relu")
    elif transformer.sublinear_tf:
        is_present = counts.cast(BOOL).cast(counts.dtype)
        counts = (counts + (1 - is_present)).op("Log") + is_present
    if transformer.use_idf:
        counts = counts * transformer.idf_
    if not of_text or transformer.norm not in ("l1", "l2"):
        return normalized(counts, transformer.norm) if transformer.norm else counts
    # One node, which leaves a row of zeros as it is. Few devices have it, but none reads text.
    found = counts.op("LpNormalization", p=int(transformer.norm[1]))
    return found.at_most(Accuracy.FLOAT32 if found.dtype == FLOAT else Accuracy.FLOAT64)


def documents_in(vectorizer: Any, x: Frame) -> Value:
    _refuse_settings(vectorizer)
    if isinstance(x.sample, pd.DataFrame):
        raise RefusedError(
            "It gets a DataFrame, and takes the names of its columns for the documents.",
            'Give it one column, as `rows["text"]` and not `rows[["text"]]`.',
        )
    # `Tokenizer` adds no axis to an empty batch, which would then count as one document.
    documents = flat_unless_empty(x.column(0), "a batch without documents")
    if x.conversion.marks_empty_text:
        documents = documents.replaced(documents.equals(EMPTY_MARK), "")
    return documents


def text_vectorizer(vectorizer: Any, x: Frame) -> Answers:
    tokens, spellings = tokens_of(vectorizer, documents_in(vectorizer, x), x.conversion)
    terms, width = _terms(vectorizer, spellings), len(vectorizer.vocabulary_)
    entries = sparse_counts(tokens, terms, width)
    counts = _as_stored(
        vectorizer, entries.values if entries else dense_counts(tokens, terms, width)
    )
    # On the dense form, float64 would double the time for no visible gain.
    if (entries or x.conversion.has_thresholds) and vectorizer.dtype != FLOAT:
        counts = counts.cast(np.float64)
    if not x.conversion.has_thresholds:  # either form then has outputs of the same type
        counts = counts.at_most(Accuracy.FLOAT32)
    weights = vectorizer._tfidf if isinstance(vectorizer, text.TfidfVectorizer) else None
    if entries is None:
        return {"transform": _weighted(weights, counts, of_text=True) if weights else counts}
    entries = entries.with_values(counts)
    return {"transform": (_weighted_entries(weights, entries) if weights else entries).as_block()}


def tokens_of(vectorizer: Any, documents: Value, conversion: Conversion) -> tuple[Value, Spellings]:
    """Return a row of tokens for each document, filled up with `PAD`."""
    if callable(vectorizer.analyzer):
        words = traced_words(vectorizer.analyzer, documents, conversion)
        return _own_tokens(words, set()), lambda term: [[term or EMPTY_MARK]]
    documents = _prepared(vectorizer, documents, conversion)
    if vectorizer.analyzer == "word" and vectorizer.tokenizer is not None:
        words = traced_words(vectorizer.tokenizer, documents, conversion)
        spellings = _spellings(vectorizer, may_hold_spaces=True)
        return (
            _own_tokens(words, _stop_words(vectorizer)),
            lambda term: ([token or EMPTY_MARK for token in own] for own in spellings(term)),
        )
    read = {"word": _words, "char": _characters, "char_wb": _characters_in_words}
    return read[vectorizer.analyzer](vectorizer, documents)


def _prepared(vectorizer: Any, documents: Value, conversion: Conversion) -> Value:
    if vectorizer.preprocessor is not None:
        return traced_texts(vectorizer.preprocessor, documents, conversion)
    if vectorizer.lowercase:
        documents = letters.lowered(documents)
    if callable(rule := vectorizer.strip_accents):
        return traced_texts(rule, documents, conversion)
    if not rule:
        return documents
    return letters.translated(documents, _changed_characters(rule), keeps_others=rule == "unicode")


def _stop_words(vectorizer: Any) -> set[str]:
    return {*(vectorizer.get_stop_words() or ())}


def _flags(tokens: Value, words: Collection[str]) -> Value:
    """Return 1 for a token that is among the words, and else 0."""
    return mapped(tokens, sorted(words), np.ones(len(words), np.int64), 0)


def _own_tokens(words: Words, stop_words: set[str]) -> Value:
    """A user's tokenizer may give the empty string, which onnxruntime does not count."""
    dropped = words.present.op("Not")
    if stop_words:
        dropped = dropped.op("Or", _flags(words.items, stop_words).cast(BOOL))
    tokens = stopping(words.items, words.items.equals(EMPTY_MARK), MARK_IN_TEXT)
    return without(tokens.replaced(tokens.equals(""), EMPTY_MARK), dropped)


def _spellings(vectorizer: Any, *, may_hold_spaces: bool) -> Spellings:
    (shortest, longest), stop_words = vectorizer.ngram_range, _stop_words(vectorizer)

    def spellings(term: str) -> Iterator[list[str]]:
        """A space in a term lies between two tokens, or else inside of one."""
        parts = term.split(" ")
        for size in (n for n in range(shortest, longest + 1) if may_hold_spaces or n == len(parts)):
            for cuts in itertools.combinations(range(1, len(parts)), size - 1):
                own = [" ".join(parts[a:b]) for a, b in itertools.pairwise((0, *cuts, None))]
                if stop_words.isdisjoint(own):
                    yield own

    return spellings


def _refuse_settings(vectorizer: Any) -> None:
    if vectorizer.input != "content":
        raise RefusedError(
            f"It has input={vectorizer.input!r}, and an ONNX file cannot open files.",
            "Set input='content', and give the documents themselves.",
        )
    if vectorizer.ngram_range[0] < 1:
        raise RefusedError(
            "Its ngram_range counts n-grams of no length.", "Start it at 1, and fit again."
        )


@functools.cache
def _changed_characters(rule: str) -> dict[str, str]:
    """For `ascii`, those that become some ASCII text. All others beyond ASCII vanish."""
    marked = (
        c
        for c in every_character()[0x80:]
        if unicodedata.combining(c) or not unicodedata.is_normalized("NFKD", c)
    )
    pairs = ((character, _ACCENTS[rule](character)) for character in marked)
    return {old: new for old, new in pairs if new != ("" if rule == "ascii" else old)}


def _words(vectorizer: Any, documents: Value) -> tuple[Value, Spellings]:
    tokens, stop_words = translated(vectorizer.token_pattern), _stop_words(vectorizer)
    counts_any = vectorizer.ngram_range[1] > 1 or not hasattr(vectorizer, "vocabulary_")
    if (
        tokens.may_be_empty
        and "" not in stop_words
        and (counts_any or "" in vectorizer.vocabulary_)
    ):
        raise RefusedError(
            f"Its token_pattern {vectorizer.token_pattern} matches the empty string, which it "
            "counts as a word. onnxruntime's tokenizer cannot.",
            "Make the pattern need a character, as with + in place of *, and fit again.",
        )

    # A stop word that is in no n-gram's way can stay, since no term is spelled with it.
    in_the_way = sorted(stop_words) if counts_any else []
    must_drop = tokens.only or (in_the_way and not hasattr(vectorizer, "vocabulary_"))
    words = split(documents, tokens.pattern, may_be_empty=not must_drop)
    if must_drop:
        dropped = [_flags(words, in_the_way).cast(BOOL)] if in_the_way else []
        dropped += [matches(words, tokens.only).op("Not")] if tokens.only else []
        words = without(words, functools.reduce(lambda a, b: a.op("Or", b), dropped))
    elif in_the_way:
        words = moved_back(words, _flags(words, in_the_way))
    return words, _spellings(vectorizer, may_hold_spaces=tokens.may_hold_spaces)


def _characters(vectorizer: Any, documents: Value) -> tuple[Value, Spellings]:
    shortest, longest = vectorizer.ngram_range
    spaces = as_class(matched_by(re.compile(r"\s+"))) + "{2,}"
    found = split(documents, f"{spaces}|(?s:.)")
    return (
        found.replaced(matches(found, spaces), " "),
        lambda term: [list(term)] if shortest <= len(term) <= longest else [],
    )


def _characters_in_words(vectorizer: Any, documents: Value) -> tuple[Value, Spellings]:
    shortest, longest = vectorizer.ngram_range

    def spellings(term: str) -> Iterator[list[str]]:
        is_whole = re.fullmatch(r" \S+ ", term)  # which counts even if it is too short
        if len(term) <= longest and (len(term) >= shortest or is_whole):
            yield list(term)

    words = split(documents, as_class(matched_by(re.compile(r"\S+"))) + "+")
    space = words.constant(" ")
    padded = space.op("StringConcat", words).op("StringConcat", space)
    return characters(padded.replaced(words.equals(PAD), "")).reshaped(0, -1), spellings


def _terms(vectorizer: Any, spellings: Spellings) -> list[Term]:
    terms = sorted(
        Term(len(own), int(column), own)
        for term, column in vectorizer.vocabulary_.items()
        if not _SURROGATE.search(term)
        for own in spellings(term)
        if all(own)
    )
    if any(PAD in term.tokens for term in terms):
        raise RefusedError(
            f"Its vocabulary has the token {PAD!r}, with which the file fills up short documents.",
            "Add that token to stop_words, and fit again.",
        )
    return terms


def _as_stored(vectorizer: Any, counts: Value) -> Value:
    dtype = np.dtype(vectorizer.dtype)
    if vectorizer.binary or dtype == BOOL:
        return counts.op("Sign")
    if dtype.itemsize < FLOAT.itemsize:
        most = np.iinfo(dtype).max
        return stopping(counts, counts > most, f"a term occurs more often than {dtype} can count")
    return counts
