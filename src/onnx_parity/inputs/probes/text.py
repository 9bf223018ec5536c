"""Documents built from the model's own vocabulary.

Each kind is a probe of its own, so that a known fault with one does not hide a new one in another.
"""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns
from onnx_parity.inputs.probes import Probe, probe
from onnx_parity.inputs.probes.context import NoRowsError, ProbeContext, sampled
from onnx_parity.inputs.probes.matching import matching

_TERMS = 24  # drawn for each kind of document
_VOCABULARY_TERMS = 150
_SAMPLES = 100  # of each token pattern
_DOTTED_I, _SIGMA = "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "\N{GREEK CAPITAL LETTER SIGMA}"
_ACCENTED = str.maketrans("aeiouc", "àéïöüç")

Writer = Callable[[list[str]], Iterator[str]]


def text_columns(context: ProbeContext) -> dict[int, list[str]]:
    """Return the columns that reach a text vectorizer, each with the terms to write from."""
    are_words = all(vocabulary.are_words for vocabulary in context.structure.vocabularies)
    return {
        index: terms
        if terms and are_words
        else sorted(
            {*terms, *(word for text in context.columns[index] for word in str(text).split())}
        )
        for index, terms in context.vocabularies.items()
    }


def _draw(rng: np.random.Generator, terms: list[str], most: int) -> list[str]:
    return [terms[index] for index in rng.permutation(sampled(rng, len(terms), most))]


def _text_probe(name: str) -> Callable[[Writer], Probe]:
    """Register a probe whose documents are written from a seeded draw of the model's terms."""

    def rows(writer: Writer, context: ProbeContext) -> Columns | None:
        if context.structure.vocabularies and not context.vocabularies:
            raise NoRowsError("no input column reaches a text vectorizer unchanged")
        rng, changes = context.rng(name), []
        for index, terms in text_columns(context).items():
            plain = [term for term in terms if term.isascii()]
            chosen = _draw(rng, plain, _VOCABULARY_TERMS if name == "text-vocabulary" else _TERMS)
            if name == "text-non-ascii":
                chosen += _draw(rng, [term for term in terms if not term.isascii()], _TERMS)
            documents = list(writer(chosen))
            if name == "text-non-ascii":
                documents += _capitals(rng, terms, context.columns[index])
            if name == "text-punctuation":
                documents += _tokens(rng, context, plain)
            changes += [{index: document} for document in documents]
        return context.with_values(rng, changes)

    return lambda writer: probe(name)(functools.partial(rows, writer))


def _capitals(rng: np.random.Generator, terms: list[str], documents: Array) -> Iterator[str]:
    """Write capitals whose small letter is not one fixed character: İ, and Σ, which has two."""
    for term in _draw(rng, terms, _TERMS // 3):
        yield f"{_DOTTED_I}{term}"
    for term in _draw(rng, [term for term in terms if "i" in term], _TERMS // 3):
        yield term.replace("i\N{COMBINING DOT ABOVE}", "i").replace("i", _DOTTED_I)
    for term in _draw(rng, [term for term in terms if f"{_SIGMA} " in f"{term.upper()} "], _TERMS):
        yield from (term.upper(), f"A{term.upper()}.")
    own = {word for text in documents for word in str(text).split() if not word.isascii()}
    for word in _draw(rng, sorted(own), _TERMS // 3):
        yield f"{word.upper()} {word.title()}"


def _tokens(rng: np.random.Generator, context: ProbeContext, terms: list[str]) -> Iterator[str]:
    """Write text that an alternative of a token pattern matches, though an earlier one may win."""
    patterns = {vocabulary.pattern or "" for vocabulary in context.structure.vocabularies}
    for pattern in sorted(patterns - {""}):
        yield from matching(pattern, rng, terms, _SAMPLES)


def _pairs(terms: list[str]) -> Iterator[tuple[str, str]]:
    """Split each n-gram, so that what is put between its words matters; pair up the rest."""
    for term, following in zip(terms, terms[1:] + terms[:1], strict=True):
        first, _, rest = term.strip().partition(" ")
        yield first, rest or following


@_text_probe("text-vocabulary")
def _vocabulary(terms: list[str]) -> Iterator[str]:
    yield from terms
    for first, second in _pairs(terms[:_TERMS]):
        yield from (f"{second} {first}", f"{first} {first} {first} {second}")
        yield from (
            f"{first} the {second}",
            f"{first} unheardof {second}",
        )  # a stop word, a stranger
    yield " ".join(terms)


@_text_probe("text-non-ascii")
def _non_ascii(terms: list[str]) -> Iterator[str]:
    for first, second in _pairs(terms):
        yield from (f"{first} {second}", f"{first}é {second}", f"{first} чай {second}")
        yield from (f"{first.translate(_ACCENTED)} {second}", f"{first}茶 {second} ☕")
        yield f"{first} {second} é".upper()


@_text_probe("text-case")
def _case(terms: list[str]) -> Iterator[str]:
    for first, second in _pairs(terms):
        yield from (
            f"{first} {second}".upper(),
            f"{first} {second}".title(),
            f"{first.upper()} {second}",
        )


@_text_probe("text-punctuation")
def _punctuation(terms: list[str]) -> Iterator[str]:
    for first, second in _pairs(terms):
        yield from (f"{first}, {second}!", f"({first})-{second}...", f"{first}_{second} {second}")
        yield from (f"  {first}\t{second}\n", f'"{first}"/{second}42')
    for first, second in itertools.islice(_pairs(terms), _TERMS // 3):  # what cleaning code removes
        yield from (f"<{first}>{second}</span>", f"http://example.test/{first}?id={second}")
        yield from (f"#{first} {second}@example.test", f"12.50 {first} {second} 10,000")


@_text_probe("text-short-words")
def _short_words(terms: list[str]) -> Iterator[str]:
    for first, second in _pairs(terms):
        yield from (f"{first} a {second}", f"i {first} x 7 {second} b", f"{first}'s {second}")


@_text_probe("text-empty")
def _empty(terms: list[str]) -> Iterator[str]:
    yield from ("", " ", "\n", "?!", *terms[:1], "")
