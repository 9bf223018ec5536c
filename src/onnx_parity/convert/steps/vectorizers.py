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
from onnx_parity.convert.lookup import mapped
from onnx_parity.convert.text import letters
from onnx_parity.convert.text.characters import as_class, every_character, matched_by
from onnx_parity.convert.text.patterns import translated
from onnx_parity.convert.text.strings import PAD, characters, matches, split, without
from onnx_parity.convert.text.words import Words
from onnx_parity.convert.tracing.documents import traced_texts, traced_words
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.arithmetic import normalized
from onnx_parity.graph.stops import stopping
from onnx_parity.graph.values import BOOL, FLOAT, INT, TEXT, Accuracy, Value
from onnx_parity.inputs.columns import EMPTY_MARK, MARK_IN_TEXT

_ACCENTS = {"ascii": text.strip_accents_ascii, "unicode": text.strip_accents_unicode}
_SURROGATE = re.compile(r"[\ud800-\udfff]")  # UTF-8 has none, so no input of a file does

Spellings = Callable[[str], Iterable[list[str]]]  # the runs of tokens that count as a term


def tfidf_transformer(transformer: Any, x: Frame) -> Answers:
    if (entries := x.entries) is None:
        return {"transform": _weighted(transformer, x.numbers())}
    values = (
        entries.values.op("Log") + entries.values.constant(1)
        if transformer.sublinear_tf
        else entries.values
    )
    found = entries.with_values(
        values * entries.of_columns(transformer.idf_) if transformer.use_idf else values
    )
    found = found.normalized(transformer.norm) if transformer.norm else found
    return {"transform": x.conversion.as_block(found)}


def _weighted(transformer: Any, counts: Value, *, are_whole: bool = False) -> Value:
    if transformer.sublinear_tf and are_whole:
        counts = (counts.op("Log") + 1).op("Relu")
    elif transformer.sublinear_tf:
        is_present = counts.cast(BOOL).cast(counts.dtype)
        counts = (counts + (1 - is_present)).op("Log") + is_present
    if transformer.use_idf:
        counts = counts * transformer.idf_
    return normalized(counts, transformer.norm) if transformer.norm else counts


def documents_in(vectorizer: Any, x: Frame) -> Value:
    _refuse_settings(vectorizer)
    if isinstance(x.sample, pd.DataFrame):
        raise RefusedError(
            "It gets a DataFrame, and takes the names of its columns for the documents.",
            'Give it one column, as `rows["text"]` and not `rows[["text"]]`.',
        )
    documents = x.column(0).reshaped(-1)
    # `Tokenizer` adds no axis to an empty batch, which would then count as one document.
    is_empty = documents.op("Shape", dtype=INT).equals(0)
    documents = stopping(documents, is_empty, "a batch without documents")
    if x.conversion.marks_empty_text:
        documents = documents.replaced(documents.equals(EMPTY_MARK), "")
    return documents


def text_vectorizer(vectorizer: Any, x: Frame) -> Answers:
    counts = _counts(vectorizer, *tokens_of(vectorizer, documents_in(vectorizer, x), x.conversion))
    if not x.conversion.has_thresholds:  # float64 would double the time, for no visible gain
        counts = counts.at_most(Accuracy.FLOAT32)
    elif vectorizer.dtype != FLOAT:
        counts = counts.cast(np.float64)
    if isinstance(vectorizer, text.TfidfVectorizer):
        counts = _weighted(vectorizer._tfidf, counts, are_whole=True)
    return {"transform": counts}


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


def _is_among(tokens: Value, words: Collection[str]) -> Value:
    return mapped(tokens, sorted(words), np.ones(len(words), np.int64), 0).cast(BOOL)


def _own_tokens(words: Words, stop_words: set[str]) -> Value:
    """A user's tokenizer may give the empty string, which onnxruntime does not count."""
    dropped = words.present.op("Not")
    dropped = dropped.op("Or", _is_among(words.items, stop_words)) if stop_words else dropped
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
    words = split(documents, tokens.pattern, may_be_empty=not (in_the_way or tokens.only))
    dropped = []
    if in_the_way:
        dropped.append(_is_among(words, in_the_way))
    if tokens.only:
        dropped.append(matches(words, tokens.only).op("Not"))
    if dropped:
        words = without(words, functools.reduce(lambda a, b: a.op("Or", b), dropped))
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


def _counts(vectorizer: Any, tokens: Value, spellings: Spellings) -> Value:
    terms = sorted(
        (len(own), int(column), own)
        for term, column in vectorizer.vocabulary_.items()
        if not _SURROGATE.search(term)
        for own in spellings(term)
        if all(own)
    )
    if any(PAD in own for _, _, own in terms):
        raise RefusedError(
            f"Its vocabulary has the token {PAD!r}, with which the file fills up short documents.",
            "Add that token to stop_words, and fit again.",
        )
    width = len(vectorizer.vocabulary_)
    if all(column < width - 1 for _, column, _ in terms):
        terms.insert(0, (1, width - 1, [""]))  # no token is empty, but this gives the full width
    sizes = np.array([size for size, _, _ in terms])
    counts = tokens.op(
        "TfIdfVectorizer",
        dtype=FLOAT,
        width=width,
        mode="TF",
        max_skip_count=0,
        min_gram_length=int(sizes[0]),
        max_gram_length=int(sizes[-1]),
        ngram_counts=np.array([sizes[sizes < size].sum() for size in range(1, sizes[-1] + 1)]),
        ngram_indexes=np.array([column for _, column, _ in terms]),
        pool_strings=np.array([token for _, _, own in terms for token in own], TEXT),
    )
    dtype = np.dtype(vectorizer.dtype)
    if vectorizer.binary or dtype == BOOL:
        return counts.op("Sign")
    if dtype.itemsize < FLOAT.itemsize:
        most = np.iinfo(dtype).max
        return stopping(counts, counts > most, f"a term occurs more often than {dtype} can count")
    return counts
