"""The `Runner` for a fitted model. It lays the model's answers out as an export's outputs."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array, Leaves, as_array, flatten, kind_of
from onnx_parity.core.results.check import REAL_INPUTS
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.runner import FLOAT32_TIE, Function, Result, Runner
from onnx_parity.engines.session import Feeds
from onnx_parity.frameworks.base import Framework, Role
from onnx_parity.frameworks.code.outputs import described, laid_out, named_results
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.feeding import Feeder
from onnx_parity.inputs.table import Table

Answers = dict[str, Any]  # by method
_MOST_REPEATS = 8  # tie-breaks in a row that give nothing new
_MOST_RECORDED = 16
_UNKNOWN = onnx.TypeProto()


@dataclass(eq=False)
class SourceRunner(Runner):
    source: Framework
    feeder: Feeder
    roles: Mapping[str, Role]
    types: Mapping[str, onnx.TypeProto]
    is_users: bool = False  # then real rows that it refuses are bad input, and no result

    must_accept = REAL_INPUTS
    is_source = True

    @classmethod
    def of(
        cls, source: Framework, rows: Any, exported: onnx.ModelProto, roles: Mapping[str, Role]
    ) -> "SourceRunner":
        types = {output.name: output.type for output in exported.graph.output}

        def is_category(text: str) -> bool:
            encoders = source.structure().categories
            return any(text in values for e in encoders for values in e.by_feature if values)

        feeder = Feeder(exported, Table(rows), is_category, source.category_codes)
        running = "get the expected outputs"
        return cls(source.library, source, feeder, roles, types, running=running, may_reject=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.example: Columns | None = None  # rows that show what the feeds' text stands for
        self.like: Leaves = {}  # outputs of the export, whose shapes choose among valid layouts

    def batch(self, name: str, columns: Columns, part: int = 0, given: Any = None) -> Batch:
        """`given` are the user's own rows, which the model then gets untouched.

        Other rows are built in the container and the types of the user's.
        """
        rows = self.feeder.table.build(columns) if given is None else given
        feeds = self.feeder.feeds(columns, rows)
        return Batch(name, len(columns[0]), feeds, part=part, columns=columns, given=rows)

    def ask(self, rows: Any) -> Answers:
        # Each method gets a copy, since `copy=False` lets one overwrite its rows.
        with np.errstate(all="ignore"):
            return {
                method: self.source.call(method, copy.deepcopy(rows))
                for method in dict.fromkeys(role.method for role in self.roles.values())
            }

    def _compute(self, batch: Batch, like: Leaves | None) -> Result:
        try:
            return Result({}, raw=self.ask(self._rows(batch)))
        except Exception as error:
            if self.is_users and batch.name == "data":
                raise self.source.refusal(error) from error
            raise

    def columns_of(self, feeds: Feeds) -> Columns:
        return self.feeder.columns_of(feeds, self.example)

    def _columns(self, batch: Batch) -> Columns:
        return self.columns_of(batch.feeds) if batch.columns is None else batch.columns

    def _rows(self, batch: Batch) -> Any:
        return self.feeder.table.build(self._columns(batch)) if batch.given is None else batch.given

    def _leaves(self, rows: Any) -> Leaves:
        return flatten(self.outputs(self.ask(rows)))

    def laid_out_like(self, result: Result, actual: Leaves) -> Leaves:
        self.like = actual or self.like
        return flatten(self.outputs(result.raw))

    def near(self, batch: Batch) -> Function:
        def answer(feeds: Feeds) -> Leaves:
            if batch.columns is None:
                return self._leaves(self.feeder.table.build(self.columns_of(feeds)))
            columns = self.feeder.columns(dict(feeds), batch.columns)
            return self._leaves(self.feeder.table.build(columns))

        return answer

    def margins(self, batch: Batch) -> Array | None:
        if not any(role.method == "predict_proba" for role in self.roles.values()):
            return None
        try:
            return as_array(self.source.call("decision_function", copy.deepcopy(self._rows(batch))))
        except AttributeError:
            return None

    def tie_breaks(self, batch: Batch, within: float = 0) -> Iterator[Leaves]:
        for other in self.source.tie_breaks(within):
            changed = replace(self, source=other)
            yield flatten(self.outputs(changed.ask(self._rows(batch))))

    def recorded(self, batch: Batch, result: Result) -> Batch:
        """Return the batch with all that later stages need, since they cannot ask the model."""
        outputs = self.outputs(result.raw)
        expected = {name: _as_type(outputs[name], self.types[name]) for name in self.roles}
        tied = self.source.tied_rows(self._rows(batch))
        others = self._tie_breaks_in(batch, tied, flatten(outputs)) if tied else {}
        return Batch(batch.name, batch.rows, batch.feeds, expected, tied, tie_breaks=others)

    def described(self, batch: Batch) -> dict[str, Any]:
        """Say how users' code returns the outputs, so that a server can return them alike."""
        result, roles = self.result_for(batch), self.roles
        if result is None or not roles or not self.source.ends_in_code:
            return {}
        if not any(role.parts for role in roles.values()):
            return described({name: result.raw[role.method] for name, role in roles.items()}, None)
        first = next(iter(roles.values()))
        found = named_results(answer := result.raw[first.method], first.parts)
        parts = {name: role.part for name, role in roles.items() if role.part in found}
        return described({name: found[part] for name, part in parts.items()}, answer, parts)

    def _tie_breaks_in(self, batch: Batch, rows: list[int], expected: Leaves) -> Leaves:
        """Return the distinct outputs of some rows under other tie-breaks, stacked."""
        axes = {  # multi-output models put the targets before the rows
            name: leaf.shape.index(batch.rows)
            for name, leaf in expected.items()
            if batch.rows in leaf.shape[:2]
        }
        found: dict[str, Leaves] = {}
        repeats = 0
        tied = self.batch(batch.name, take(self._columns(batch), rows))
        tries = self.tie_breaks(tied, FLOAT32_TIE)  # two engines may round such distances apart
        for leaves in itertools.islice(tries, _MOST_RECORDED):
            moved = {name: np.moveaxis(leaves[name], axis, 0) for name, axis in axes.items()}
            by_row = {name: leaf for name, leaf in moved.items() if len(leaf) == len(rows)}
            key = repr([leaf.tolist() for leaf in by_row.values()])
            repeats = repeats + 1 if key in found else 0
            found[key] = by_row
            if repeats >= _MOST_REPEATS:
                break
        names = next(iter(found.values()), {})
        return {name: np.stack([leaves[name] for leaves in found.values()]) for name in names}

    def outputs(self, answers: Answers) -> dict[str, Any]:
        """Apply the converter's conventions. Any other difference of shape stays, and fails."""
        if first := next((role for role in self.roles.values() if role.parts), None):
            return self._parts(first.parts, named_results(answers[first.method], first.parts))
        return {
            name: self.output(name, role, answers[role.method]) for name, role in self.roles.items()
        }

    def _parts(self, usual: tuple[str, ...], found: dict[str, Any]) -> dict[str, Any]:
        """A part that is lacking, further or out of its usual place matches no output."""
        kept = {part for part, own in zip(usual, found, strict=False) if part == own}
        outputs = {}
        for name, role in self.roles.items():
            if role.part in kept:
                outputs[name] = self._shaped(name, laid_out(found[role.part], self.types[name]))
            else:
                outputs[name] = np.empty(0)
        # Not by its name, which `get_dummies` takes from a cell.
        further = {f"column {n} of the result": part for n, part in enumerate(found, 1)}
        return outputs | {
            name: laid_out(found[part], _UNKNOWN)
            for name, part in further.items()
            if part not in kept
        }

    def _shaped(self, name: str, array: Array) -> Array:
        """One value for each row may be a column, or a flat array."""
        got = self.like.get(name)
        if array.ndim and got is not None and {array.shape[1:], got.shape[1:]} == {(), (1,)}:
            return array.reshape(-1, *got.shape[1:]) if got.ndim else array
        return array

    def output(self, name: str, role: Role, answer: Any) -> Any:
        declared, got = self.types[name], self.like.get(name)
        is_zipmap = declared.sequence_type.elem_type.HasField("map_type")
        is_by_row = self.source.ends_in_code and role.method != "predict_proba"
        if isinstance(answer, list) and not is_by_row:  # an array per target of a classifier
            arrays = [as_array(item) for item in answer]
            if declared.HasField("sequence_type") or len({a.shape for a in arrays}) > 1:
                return arrays
            answer = np.stack(arrays)
        array = laid_out(answer, declared) if self.source.ends_in_code else as_array(answer)
        # Not the declared shape, which skl2onnx gets wrong in both directions.
        row_shape = got.shape[1:] if got is not None and got.ndim else None
        if (
            role.method == "decision_function"
            and array.ndim == 1
            and self.source.is_classifier
            and (is_zipmap or row_shape == (2,) or role.column is not None)
        ):
            pair = [array, -array] if role.opposed else [role.total - array, array]
            array = np.stack(pair, axis=1)
        labels = self.source.classes or []
        classes = list(range(len(labels))) if role.indexed else labels
        if role.method == "predict" and self.source.is_classifier:
            if role.indexed:
                order = np.argsort(as_array(labels))  # CatBoost's classes need not be sorted
                array = order[np.searchsorted(as_array(labels), array, sorter=order)]
            array = _as_type(array, declared)  # labels such as 1.0 are exported as integers
        if is_zipmap and array.shape[1:] == (len(classes),):
            return [dict(zip(classes, row, strict=True)) for row in array.tolist()]
        if role.column is not None:
            array = array[:, role.column]
        return self._shaped(name, array)


def _as_type(value: Any, declared: onnx.TypeProto) -> Any:
    if isinstance(value, list):
        return [_as_type(item, declared.sequence_type.elem_type) for item in value]
    if isinstance(value, dict) or kind_of(value) == "string" or not declared.tensor_type.elem_type:
        return value
    with np.errstate(all="ignore"):
        cast = value.astype(onnx.helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type))
    only_rounds = kind_of(value) == kind_of(cast) == "float"
    return cast if only_rounds or (kind_of(cast) != "string" and (cast == value).all()) else value
