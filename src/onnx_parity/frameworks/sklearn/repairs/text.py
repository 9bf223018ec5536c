"""Text vectorizers and TF-IDF."""

import functools
import sys
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.feature_extraction import text

from onnx_parity.core.building.arithmetic import normalized
from onnx_parity.core.building.values import BOOL, FLOAT, TEXT, Accuracy, Value
from onnx_parity.frameworks.base import RefusedError
from onnx_parity.frameworks.building.lookup import mapped
from onnx_parity.frameworks.building.strings import PAD, characters, concatenated, split, without
from onnx_parity.frameworks.sklearn.repairs.frame import Frame
from onnx_parity.frameworks.sklearn.repairs.patterns import SPACE, translated
from onnx_parity.frameworks.sklearn.repairs.registry import Answers, repair

_ACCENTS = {"ascii": text.strip_accents_ascii, "unicode": text.strip_accents_unicode}
_LOWER_CASE = (
    "onnxruntime and Python can differ on text with İ, with a Greek sigma at the end of a word, or "
    "with letters of the newest Unicode versions."
)


def _has_ngrams(vectorizer: Any, x: Frame) -> bool:
    return bool(vectorizer.analyzer == "word" and vectorizer.ngram_range[1] > 1)


def _is_sublinear(step: Any, x: Frame) -> bool:
    return bool(step.sublinear_tf)


@repair("zero-row-norm", text.TfidfTransformer)
@repair("sublinear-tf", text.TfidfTransformer, when=_is_sublinear)
def _tfidf(transformer: Any, x: Frame) -> Answers:
    return {"transform": _weighted(transformer, x.numbers())}


def _weighted(transformer: Any, counts: Value, *, are_whole: bool = False) -> Value:
    if transformer.sublinear_tf and are_whole:
        counts = (counts.op("Log") + 1).op("Relu")
    elif transformer.sublinear_tf:
        is_present = counts.cast(BOOL).cast(counts.dtype)
        counts = (counts + (1 - is_present)).op("Log") + is_present
    if transformer.use_idf:
        counts = counts * transformer.idf_
    return normalized(counts, transformer.norm) if transformer.norm else counts


@repair("tokenizer-non-ascii", text.CountVectorizer, when=lambda e, _: e.analyzer != "char")
@repair("tokenizer-short-words", text.CountVectorizer, when=_has_ngrams)
@repair(
    "stop-words-in-ngrams",
    text.CountVectorizer,
    when=lambda e, x: _has_ngrams(e, x) and e.stop_words,
)
@repair(
    "character-ngram-spaces",
    text.CountVectorizer,
    when=lambda e, _: e.analyzer in ("char", "char_wb"),
)
@repair("strip-accents", text.CountVectorizer, when=lambda e, _: e.strip_accents)
@repair("sublinear-tf", text.TfidfVectorizer, when=_is_sublinear)
def _vectorizer(vectorizer: Any, x: Frame) -> Answers:
    for setting in ("analyzer", "preprocessor", "tokenizer", "strip_accents"):
        if callable(getattr(vectorizer, setting)):
            raise RefusedError(
                f"Its {setting} is a Python function, which ONNX cannot run.",
                "Use token_pattern, stop_words and strip_accents instead, or prepare the text "
                "before the model.",
            )
    documents = _prepared(vectorizer, x)
    if vectorizer.analyzer == "word":
        counts = _counts(vectorizer, _words(vectorizer, documents, x), lambda term: term.split(" "))
    else:
        counts = _counts(vectorizer, _characters(vectorizer, documents), list)
    if not x.conversion.has_thresholds:  # float64 would double the time, for no visible gain
        counts = counts.at_most(Accuracy.FLOAT32)
    elif vectorizer.dtype != FLOAT:
        counts = counts.cast(np.float64)
    if isinstance(vectorizer, text.TfidfVectorizer):
        counts = _weighted(vectorizer._tfidf, counts, are_whole=True)
    return {"transform": counts}


def _prepared(vectorizer: Any, x: Frame) -> Value:
    documents = x.column(0).reshaped(-1)
    if vectorizer.lowercase:
        x.conversion.warnings.add(_LOWER_CASE)
        documents = documents.op(
            "StringNormalizer", case_change_action="LOWER", locale="C.UTF-8", is_case_sensitive=1
        )
    if vectorizer.strip_accents:
        documents = _without_accents(documents, vectorizer.strip_accents)
    return documents


@functools.cache
def _changed_characters(rule: str) -> dict[str, str]:
    """For `ascii`, those that become some ASCII text. All others beyond ASCII vanish."""
    every = (chr(code) for code in range(0x80, sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)
    marked = (
        c for c in every if unicodedata.combining(c) or not unicodedata.is_normalized("NFKD", c)
    )
    pairs = ((character, _ACCENTS[rule](character)) for character in marked)
    return {old: new for old, new in pairs if new != ("" if rule == "ascii" else old)}


def _without_accents(documents: Value, rule: str) -> Value:
    letters, changes = characters(documents), {**_changed_characters(rule), PAD: ""}
    new = mapped(letters, list(changes), np.array(list(changes.values()), TEXT), PAD)
    others = letters
    if rule == "ascii":
        others = letters.replaced(
            letters.op("RegexFullMatch", dtype=BOOL, pattern=r"[^\x00-\x7f]"), ""
        )
    return concatenated(new.replaced(new.equals(PAD), others))


def _words(vectorizer: Any, documents: Value, x: Frame) -> Value:
    tokens = translated(vectorizer.token_pattern)
    if tokens.has_alternatives:
        x.conversion.warnings.add(
            "Where two alternatives of the token_pattern match, Python takes the first and "
            "onnxruntime the longest. Put the longer ones first."
        )
    is_plain = not (vectorizer.stop_words or tokens.only)
    words, dropped = split(documents, tokens.pattern, may_be_empty=is_plain), None
    if vectorizer.lowercase:
        words = _with_final_sigmas(words, vectorizer)
    if stop_words := sorted(vectorizer.get_stop_words() or ()):
        needed = _has_ngrams(vectorizer, x) or vectorizer.vocabulary_.keys() & stop_words
        dropped = (
            mapped(words, stop_words, np.ones(len(stop_words), np.int64), 0).cast(BOOL)
            if needed
            else None
        )
    if tokens.only:
        unlike = words.op("RegexFullMatch", dtype=BOOL, pattern=tokens.only).op("Not")
        dropped = unlike if dropped is None else dropped.combined("Or", unlike)
    return words if dropped is None else without(words, dropped)


def _with_final_sigmas(words: Value, vectorizer: Any) -> Value:
    """onnxruntime ends a Greek word that was in capitals with the sigma of its inside."""
    known = {word for term in vectorizer.vocabulary_ for word in term.split(" ")}
    known |= set(vectorizer.get_stop_words() or ())
    right = {word[:-1] + "σ": word for word in sorted(known) if word.endswith("ς")}
    if not (wrong := [word for word in right if word not in known]):
        return words
    found = mapped(words, wrong, np.array([right[word] for word in wrong], TEXT), "")
    return found.replaced(found.equals(""), words)


def _characters(vectorizer: Any, documents: Value) -> Value:
    if vectorizer.analyzer == "char":
        found = split(documents, f"[{SPACE}]{{2,}}|(?s:.)")
        return found.replaced(
            found.op("RegexFullMatch", dtype=BOOL, pattern=f"[{SPACE}]{{2,}}"), " "
        )
    words = split(documents, f"[^{SPACE}]+")
    space = words.constant(" ")
    padded = space.op("StringConcat", words).op("StringConcat", space)
    return characters(padded.replaced(words.equals(PAD), "")).reshaped(0, -1)


def _counts(vectorizer: Any, tokens: Value, tokens_of: Callable[[str], list[str]]) -> Value:
    terms = sorted(
        (len(t := tokens_of(term)), int(n), t) for term, n in vectorizer.vocabulary_.items()
    )
    sizes = np.array([size for size, _, _ in terms])
    shortest, longest = vectorizer.ngram_range
    if vectorizer.analyzer == "char_wb":  # a word that is shorter than the n-grams counts whole
        shortest = min(shortest, int(sizes[0]))
    if not vectorizer.fixed_vocabulary_ and sizes[-1] > longest:
        raise RefusedError("Its tokens hold spaces.", "Use a token_pattern that matches no space.")
    counts = tokens.op(
        "TfIdfVectorizer",
        dtype=FLOAT,
        width=len(terms),
        mode="TF",
        max_skip_count=0,
        min_gram_length=min(shortest, int(sizes[-1])),
        max_gram_length=min(longest, int(sizes[-1])),
        ngram_counts=np.array([sizes[sizes < size].sum() for size in range(1, sizes[-1] + 1)]),
        ngram_indexes=np.array([column for _, column, _ in terms]),
        pool_strings=np.array([token for _, _, own in terms for token in own], TEXT),
    )
    return counts.op("Sign") if vectorizer.binary else counts
