"""The rows that verify every category and every word."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.columns import Columns, put
from onnx_parity.inputs.coverage.class_outputs import Ask, class_outputs
from onnx_parity.inputs.coverage.combinations import CombinationCoverage
from onnx_parity.inputs.coverage.derived_categories import ROWS_PER_CATEGORY, DerivedCategories
from onnx_parity.inputs.coverage.saturation import Item, Saturation
from onnx_parity.inputs.coverage.tally import Rows, Tally
from onnx_parity.inputs.probes.context import ProbeContext

_WORDS_ALONE = 5000  # in a larger vocabulary, several words share a document

Change = tuple[int, Any, Sequence[Any]]  # a column, its value in one row, and what that verifies


def _require_text(column: Array, known: Sequence[Any], index: int) -> None:
    """To the model, each of those would be an unknown category."""
    if column.dtype.kind not in "iufb" or not all(isinstance(own, str) for own in known):
        return
    values = [float(own) for own in known if own.isdecimal()]
    values += [own == "True" for own in known if own in ("True", "False")]
    if np.isin(values, column).any():
        raise UsageError(
            f"Column {index} of the rows, counted from 0, has numbers or booleans that the model "
            "knows as text. Give that column as text, as it was in training."
        )


def _put_categories(items: Sequence[Item], columns: Columns) -> None:
    for row, (index, value) in enumerate(items):
        put(columns, index, row, value)


def _put_words(items: Sequence[Item], columns: Columns) -> None:
    for row, (index, term) in enumerate(items):
        columns[index][row] = f"{term} {rest}" if (rest := columns[index][row]) else term


class TermCoverage:
    def __init__(self, context: ProbeContext, file: onnx.ModelProto, ask: Ask) -> None:
        self._context = context
        self._saturation = Saturation(context, lambda: class_outputs(context, file, ask))
        self._own_categories = context.categories_in(context.structure)
        for index, known in self._own_categories.items():
            _require_text(context.columns[index], known, index)
        self._derived = [
            DerivedCategories(context, own, self._saturation)
            for own in context.structure.categories
        ]
        self._combinations = [
            CombinationCoverage(context, own) for own in context.structure.hashed_categories
        ]
        self._own_words = context.vocabularies_in(context.structure)
        self._analyzers = [
            (vocabulary.terms, vocabulary.build_analyzer())
            for vocabulary in context.structure.vocabularies
            if vocabulary.build_analyzer
        ]

    def categories(self) -> Iterator[Rows]:
        changes = [
            (n, value, [value])
            for n, values in self._context.categories.items()
            for value in values
        ]
        yield from self._rows("categories", changes * ROWS_PER_CATEGORY)
        items = [(index, value) for index, value, _ in changes]
        yield from self._saturation.retries(items, _put_categories, self._with_items, self._size)
        for derived in self._derived:
            yield from derived.rows()
        if any(derived.categories for derived in self._derived):  # the file may know more
            for encoder in self._context.candidate.categories:
                yield from DerivedCategories(self._context, encoder, self._saturation).rows()
        for combinations in self._combinations:
            yield from combinations.rows()

    def words(self, wanted: Callable[[str], bool]) -> Iterator[Rows]:
        """Put each word in two documents that share no other word.

        Two words that have changed places then show. So does a word's own weight, which
        normalising would cancel in a document of that word alone.
        """
        changes: list[Change] = []
        items: list[Item] = []
        for index, every in self._context.vocabularies.items():
            terms = [term for term in every if wanted(term)]
            items += [(index, term) for term in terms]
            size = -(-len(terms) // _WORDS_ALONE)
            groups = [terms[start : start + size] for start in range(0, len(terms), size or 1)]
            stride = -(-len(terms) // max(size, 2))
            groups += [terms[start::stride] for start in range(stride)]
            changes += [(index, text := " ".join(g), self._counted(g, text)) for g in groups]
        yield from self._rows("words", changes)
        yield from self._saturation.retries(items, _put_words, self._with_words, self._size)

    def _counted(self, terms: list[str], document: str) -> list[str]:
        """Return the terms that the model finds in a document. Only those are verified by it."""
        for known, analyze in self._analyzers:
            missed = {term for term in terms if term in known}.difference(analyze(document))
            terms = [term for term in terms if term not in missed]
        return terms

    @property
    def _size(self) -> int:
        known = (*self._context.categories.values(), *self._context.vocabularies.values())
        return self._context.batch_rows(sum(map(len, known)))

    def _rows(self, purpose: str, changes: Sequence[Change]) -> Iterator[Rows]:
        context = self._context
        rng, size = context.rng(f"coverage {purpose}"), self._size
        for start in range(0, len(changes), size):
            part = changes[start : start + size]
            columns = context.changed_rows(rng, [{index: value} for index, value, _ in part])
            if purpose == "words" and context.structure.own_code:
                part = self._arriving(part, columns)
            yield self._verifying(part, columns)

    def _verifying(self, changes: Sequence[Change], columns: Columns) -> Rows:
        items = [[(index, item) for item in own] for index, _, own in changes]
        return self._saturation.verifying(columns, items)

    def _with_items(self, items: Sequence[Item], columns: Columns) -> Rows:
        return self._verifying([(index, value, [value]) for index, value in items], columns)

    def _with_words(self, items: Sequence[Item], columns: Columns) -> Rows:
        changes: list[Change] = [
            (index, None, self._counted([term], columns[index][row]))
            for row, (index, term) in enumerate(items)
        ]
        own_code = self._context.structure.own_code
        return self._verifying(self._arriving(changes, columns) if own_code else changes, columns)

    def _arriving(self, changes: Sequence[Change], columns: Columns) -> list[Change]:
        """Keep the words that users' code leaves in a document, and hands to their vectorizer."""
        found = [set[str]() for _ in changes]
        for vocabulary in self._context.structure.vocabularies:
            seen = self._context.seen_by(vocabulary.view, columns)
            analyze = vocabulary.build_analyzer() if vocabulary.build_analyzer else str.split
            for terms, text in zip(found, () if seen is None else seen[:, 0], strict=False):
                if isinstance(text, str):
                    terms.update(term for term in analyze(text) if term in vocabulary.terms)
        return [
            (index, value, [term for term in terms if term in own])
            for (index, value, terms), own in zip(changes, found, strict=True)
        ]

    def tallies(self) -> dict[str, Tally]:
        found, is_verified = {}, self._saturation.is_verified
        for kind, own in (("categories", self._own_categories), ("words", self._own_words)):
            found[kind] = tally = Tally()
            for index, items in own.items():
                left = [repr(item) for item in items if not is_verified((index, item))]
                where = "in an earlier step's output" if index is None else f"in column {index}"
                tally.add(len(items), left, f"{{}} {where}")
        for derived in self._derived:
            left = [repr(own[1]) for own in derived.categories if not is_verified((derived, own))]
            found["categories"].add(len(derived.categories), left, "{} in an earlier step's output")
        for model, names in self._context.hashed_names.items():
            for feature, hashes in model.hashes.items():
                unnamed = [own for own in hashes.tolist() if own not in names.get(feature, ())]
                template = f"the one with the hash {{}} in feature {feature}"
                found["categories"].add(len(unnamed), unnamed, template)
        found["combinations"] = Tally()
        for combinations in self._combinations:
            combinations.add_to(found["combinations"])
        return found
