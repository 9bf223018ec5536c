"""Documents built from the model's own vocabulary.

Each kind is a probe of its own, so that a known fault with one does not hide a new one in another.
"""

from collections.abc import Callable, Iterator

import numpy as np

from onnx_parity.oracles.table import Columns
from onnx_parity.probes.material import Material, sampled

_TERMS = 24  # drawn for each kind of document
_VOCABULARY_TERMS = 150
_ACCENTED = str.maketrans("aeiouc", "àéïöüç")

Writer = Callable[[list[str]], Iterator[str]]


def text_columns(material: Material) -> dict[int, list[str]]:
    """Return the columns that reach a text vectorizer, each with the terms that it knows."""
    found: dict[int, set[str]] = {}
    strings = material.indices("O")
    for part in material.parts:
        if not hasattr(part.estimator, "build_analyzer") or not strings:
            continue
        seen = material.seen_by(part.view)
        index = None if seen is None else material.source_of(seen[:, 0])
        if index is None and len(strings) == 1:  # a step before it rewrites the text
            index = strings[0]
        if index is not None:
            terms = found.setdefault(index, set())
            terms.update(getattr(part.estimator, "vocabulary_", ()))
            if part.estimator.analyzer != "word" or not terms:
                terms.update(word for text in material.columns[index] for word in str(text).split())
    return {index: sorted(terms) for index, terms in found.items()}


def _pairs(terms: list[str]) -> Iterator[tuple[str, str]]:
    """Split each n-gram, so that what is put between its words matters; pair up the rest."""
    for term, following in zip(terms, terms[1:] + terms[:1], strict=True):
        first, _, rest = term.strip().partition(" ")
        yield first, rest or following


def _vocabulary(terms: list[str]) -> Iterator[str]:
    yield from terms
    for first, second in _pairs(terms[:_TERMS]):
        yield from (f"{second} {first}", f"{first} {first} {first} {second}")
        yield from (
            f"{first} the {second}",
            f"{first} unheardof {second}",
        )  # a stop word, a stranger
    yield " ".join(terms)


def _non_ascii(terms: list[str]) -> Iterator[str]:
    for first, second in _pairs(terms):
        yield from (f"{first} {second}", f"{first}é {second}", f"{first} чай {second}")
        yield from (f"{first.translate(_ACCENTED)} {second}", f"{first}茶 {second} ☕")
        yield f"{first} {second} é".upper()


def _case(terms: list[str]) -> Iterator[str]:
    for first, second in _pairs(terms):
        yield from (
            f"{first} {second}".upper(),
            f"{first} {second}".title(),
            f"{first.upper()} {second}",
        )


def _punctuation(terms: list[str]) -> Iterator[str]:
    for first, second in _pairs(terms):
        yield from (f"{first}, {second}!", f"({first})-{second}...", f"{first}_{second} {second}")
        yield from (f"  {first}\t{second}\n", f'"{first}"/{second}42')


def _short_words(terms: list[str]) -> Iterator[str]:
    for first, second in _pairs(terms):
        yield from (f"{first} a {second}", f"i {first} x 7 {second} b", f"{first}'s {second}")


def _empty(terms: list[str]) -> Iterator[str]:
    yield from ("", " ", "\n", "?!", *terms[:1], "")


def _probe(name: str, writer: Writer) -> Callable[[Material], Columns | None]:
    def probe(material: Material) -> Columns | None:
        rng = material.rng(name)
        changes = []
        for index, terms in text_columns(material).items():
            plain = [term for term in terms if term.isascii()]
            chosen = _draw(rng, plain, _VOCABULARY_TERMS if writer is _vocabulary else _TERMS)
            if writer is _non_ascii:
                chosen += _draw(rng, [term for term in terms if not term.isascii()], _TERMS)
            changes += [{index: document} for document in writer(chosen)]
        return material.with_values(rng, changes)

    return probe


def _draw(rng: np.random.Generator, terms: list[str], most: int) -> list[str]:
    return [terms[index] for index in rng.permutation(sampled(rng, len(terms), most))]


TEXT_PROBES = {
    name: _probe(name, writer)
    for name, writer in {
        "text-vocabulary": _vocabulary,
        "text-non-ascii": _non_ascii,
        "text-case": _case,
        "text-punctuation": _punctuation,
        "text-short-words": _short_words,
        "text-empty": _empty,
    }.items()
}
