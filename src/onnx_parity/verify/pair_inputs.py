"""The inputs of `compare`'s check `data`: the user's, or generated ones that A takes."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx

from onnx_parity.core.results.check import Check
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.session import Feeds
from onnx_parity.inputs.axes import shapes_in_words
from onnx_parity.inputs.generated import Shapes, generate, names_in
from onnx_parity.inputs.given import given_feeds
from onnx_parity.inputs.graph_structure import FeedTable, has_structure
from onnx_parity.inputs.other_shapes import other_shapes
from onnx_parity.inputs.typical import with_typical_values
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.pair import Pair
from onnx_parity.verify.signatures import Signatures
from onnx_parity.verify.trials import batch_of
from onnx_parity.verify.variation import Variation

_ENOUGH_VALUES, _MOST_DRAWS = 32, 16
_MOST_VAIN_SEARCHES = 2  # then it is the values that A refuses, and not the sizes


class PairInputs:
    def __init__(
        self,
        comparison: Comparison,
        pair: Pair,
        model: onnx.ModelProto,
        signatures: Signatures,
        notes: list[str],
    ) -> None:
        """`model` is A. The first inputs are read or made at once, so that bad ones are told."""
        self._comparison, self._pair, self._model, self._notes = comparison, pair, model, notes
        self._inputs, self._has_columns = signatures.shared, signatures.has_columns
        self._seed, self._parts = comparison.suite.seed, itertools.count()
        self._rng = np.random.default_rng([self._seed, 1 << 16])
        names = names_in(self._inputs)  # without the dimensions that B fixes
        self._shapes = {name: shape for name, shape in pair.shapes.items() if name in names}
        self._refusals: list[Failure] = []
        self._taken = 0
        if pair.inputs is None:
            self.first: Feeds = self._draw(0, self._shapes)
        else:
            self._given = given_feeds(pair.inputs, self._inputs, pair.reading, notes)
            self.first = next(self._given)

    def batches(self) -> Iterator[Batch]:
        """Yield those that A does not refuse."""
        if self._pair.inputs is None:
            found = self._generated()
        else:
            found = filter(None, map(self._offer, itertools.chain([self.first], self._given)))
        for batch in found:
            self._taken += 1
            is_first = self._taken == 1  # part 0 is the one that is timed
            yield replace(batch, part=0) if is_first and batch.part else batch

    def refusal(self) -> Check | None:
        """After `batches`: return the check that says what could not be compared, if anything."""
        is_given, link = self._pair.inputs is not None, self._comparison.link
        if not self._refusals or (self._taken and not is_given):
            return None
        if is_given:
            what = f"A refuses {'some of ' if self._taken else ''}the given inputs"
            fix = "Give inputs that it takes."
        else:
            what = f"A refuses all {len(self._refusals)} generated inputs. For the first it says"
            fix = "Give `--data`, or a `--shape` that it takes."
        name = "refused-data" if self._taken else "data"
        return link.failed("run", self._refusals[0], what, name, "missing").advised(fix)

    def _offer(self, feeds: Feeds) -> Batch | None:
        """Return None if A refuses. A crash, or a program that fails, is left for the check."""
        batch = batch_of("data", feeds, next(self._parts))
        result = self._comparison.run_reference(batch)
        may_refuse = self._comparison.reference.may_reject
        if isinstance(result, Failure) and result.type == "error" and may_refuse:
            self._refusals.append(result)
            return None
        return batch

    def _draw(self, number: int, shapes: Shapes) -> Feeds:
        return generate(self._model, self._inputs, shapes, self._seed, number)

    def _generated(self) -> Iterator[Batch]:
        is_typical = has_structure(self._model, has_columns=False)
        has_moved = False
        for number, batch in enumerate(self._draws()):
            is_typical = is_typical or (number == 0 and self._is_stuck(batch))
            typical = None
            if is_typical or (number == 0 and self._has_columns and FeedTable.fits(batch.feeds)):
                feeds = with_typical_values(self._model, batch.feeds, self._rng)
                typical = self._offer(feeds) if feeds else None
            if number == 0:
                shapes = shapes_in_words(batch.feeds) or "none"
                self._notes.append(f"The inputs were generated with seed {self._seed}: {shapes}.")
            if typical and not has_moved:
                whose = "Their values" if is_typical else "Some of their values"
                self._notes.append(f"{whose} come from the ranges that the graph of A shows.")
                has_moved = True
            if not (is_typical and typical):
                yield batch
            if typical:
                yield typical
            if self._comparison.is_large and "data" in self._comparison.first_failing:
                return  # no further draw can change the verdict

    def _draws(self) -> Iterator[Batch]:
        """A few numbers, or one switch, say little in a single draw. A switch may change sizes."""
        smallest = min((np.size(value) for value in self.first.values()), default=_ENOUGH_VALUES)
        draws = min(_MOST_DRAWS, -(-_ENOUGH_VALUES // max(smallest, 1)))
        shapes: Shapes = self._shapes
        refused = 0
        for number in range(draws):
            batch = self._offer(self._draw(number, shapes) if number else self.first)
            if batch is None and refused < _MOST_VAIN_SEARCHES:
                for other in other_shapes(self._model, self._inputs, self.first, self._shapes):
                    if batch := self._offer(self._draw(number, other)):
                        shapes = other
                        break
            if batch is None:
                refused += 1
            else:
                yield batch
        if 0 < refused < draws:
            self._notes.append(f"A refused {refused} of the {draws} draws of generated inputs.")

    def _is_stuck(self, batch: Batch) -> bool:
        if (result := self._comparison.reference.result_for(batch)) is None:
            return False
        trial = Variation()
        trial.observe(batch, result.leaves)
        return bool(trial.stuck(self._model))
