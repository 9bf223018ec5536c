"""Finds the first node that diverges between two targets or two files.

A node diverges if its output differs even when it is given the other side's inputs. Otherwise
it only propagates an earlier difference.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator import measures
from onnx_parity.core.comparator.diff import Diff
from onnx_parity.core.comparator.leaves import Leaves, kind_of, output_of
from onnx_parity.core.comparator.tolerance import BITWISE, ScaledTolerance
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.session import Feeds
from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import real_inputs
from onnx_parity.verify.diagnosis import tracing
from onnx_parity.verify.diagnosis.failed_check import FailedCheck

_ROWS_AFTER = 4
_MOST_ISOLATED = 40


@dataclass(frozen=True)
class Piece:
    """The smallest subgraph that shows the fault."""

    model: onnx.ModelProto
    feeds: Feeds
    expected: Leaves
    diff: Diff


@dataclass(frozen=True)
class Location:
    text: str
    node: str | None = None
    table: Sequence[dict[str, Any]] = ()
    piece: Piece | None = None
    vanished: bool = False


def locate(failed: FailedCheck, other: OnnxRunner, extra_runners: Sequence[OnnxRunner]) -> Location:
    traces = _Traces(failed, other)
    finals = {value.name for value in failed.candidate.model.graph.output}
    diff = failed.between(
        traces.outputs(other, traces.theirs), traces.outputs(failed.candidate, traces.ours)
    )
    if diff.agrees:
        return Location("With the inner values exposed, the difference is gone.", vanished=True)
    differing = failed.candidate.as_own(
        dict.fromkeys((*diff.differing, *diff.mismatches), np.zeros(0))
    )
    nodes = subgraphs.needed_for(failed.candidate.model, finals & set(map(output_of, differing)))
    # One engine gives identical bits for identical nodes, so there any change is a clue.
    same_target = other.spec == failed.candidate.spec
    for tolerance in [failed.tolerance, BITWISE] if same_target else [failed.tolerance]:
        if location := traces.search(nodes, tolerance, extra_runners):
            return location
    return Location("No node diverges alone: small differences add up along the graph.")


class _Traces:
    def __init__(self, failed: FailedCheck, other: OnnxRunner) -> None:
        self._failed, self._side, self._other = failed, failed.candidate, other
        self._is_one_file = other.file == self._side.file
        self.theirs = tracing.trace(other, failed.feeds)
        self.ours = tracing.trace(
            self._side, failed.feeds, self.theirs if self._is_one_file else None
        )
        self._values = tracing.by_value(self.ours)
        self._twins = self._matched()

    @staticmethod
    def outputs(side: OnnxRunner, traced: Leaves) -> Leaves:
        names = {value.name for value in side.model.graph.output}
        return side.as_shared({n: leaf for n, leaf in traced.items() if output_of(n) in names})

    def _matched(self) -> dict[str, Leaves]:
        """Return the other side's counterpart of each value: by name, or else by its contents."""
        theirs, tolerance = tracing.by_value(self.theirs), self._failed.tolerance
        if self._is_one_file:
            return theirs
        producers = [
            {name: node.op_type for node in side.model.graph.node for name in node.output}
            for side in (self._side, self._other)
        ]
        twins = {}
        for name, ours in self._values.items():
            twin = theirs.get(name, {})
            if [leaf.shape for leaf in twin.values()] != [leaf.shape for leaf in ours.values()]:
                twin = {}
            # Exporters number their values, so one name can mean another thing in each file.
            if "" in ours and producers[0].get(name) != producers[1].get(name):
                equal = next(tracing.equals_of(ours[""], self.theirs, tolerance), None)
                if equal is not None:
                    twin = {"": self.theirs[equal].reshape(ours[""].shape).astype(ours[""].dtype)}
            if twin:
                twins[name] = twin
        finals = self._side.as_own(self.outputs(self._other, self.theirs))
        return twins | tracing.by_value(finals)

    def search(
        self,
        nodes: Sequence[onnx.NodeProto],
        tolerance: ScaledTolerance,
        extra_runners: Sequence[OnnxRunner],
    ) -> Location | None:
        rows: list[tuple[onnx.NodeProto, str, str]] = []
        found: tuple[int, Piece] | None = None
        isolated = 0
        for node in nodes:
            for name in (name for name in node.output if name in self._twins):
                finding = "agrees"
                if not tracing.inner_diff(self._twins[name], self._values[name], tolerance).agrees:
                    piece, isolated = self._isolated(node, name, tolerance), isolated + 1
                    finding = "carried" if piece is None else "diverges"
                    if piece is not None and found is None:
                        found = len(rows), piece
                rows.append((node, name, finding))
            if isolated > _MOST_ISOLATED or (found and len(rows) > found[0] + _ROWS_AFTER):
                break
        if found is None:
            return None
        position, piece = found
        constant = {n.output[0] for n in piece.model.graph.node if n.op_type == "Constant"}
        suspects = [n for n in piece.model.graph.node if n.output[0] not in constant]
        first = (suspects or piece.model.graph.node)[0]
        text = f'First differs at node "{tracing.name_of(first)}" ({first.op_type}).'
        if len(suspects) > 1:
            text += f" It is the first of {len(suspects)} that the other file has no values for."
        table = self._table(rows[max(position - 1, 0) :], extra_runners)
        return Location(text, tracing.name_of(first), table, piece)

    def _isolated(
        self, node: onnx.NodeProto, name: str, tolerance: ScaledTolerance
    ) -> Piece | None:
        """Run the subgraph for `name` on the other side's inputs. Return it if it still differs."""
        model, feeds = self._side.model, dict(self._side.own_feeds(self._failed.feeds))
        varying = subgraphs.varying(model, feeds)
        given = {n: t[""] for n, t in self._twins.items() if "" in t and n not in node.output}
        given = {n: value for n, value in given.items() if n in varying and n not in feeds}
        inputs = [*real_inputs(model), *map(subgraphs.typed_like, given, given.values())]
        expected = {name + part: leaf for part, leaf in self._twins[name].items()}
        outputs = tracing.declared(model, [name], self.ours)
        piece = subgraphs.piece(model, subgraphs.needed_for(model, [name], given), inputs, outputs)
        feeds = {value.name: (feeds | given)[value.name] for value in piece.graph.input}
        diff = tracing.inner_diff(
            expected, tracing.run_piece(self._side, piece, feeds, expected), tolerance
        )
        return None if diff.agrees else Piece(piece, feeds, expected, diff)

    def _table(
        self, rows: Sequence[tuple[onnx.NodeProto, str, str]], extra_runners: Sequence[OnnxRunner]
    ) -> list[dict[str, Any]]:
        columns = {self._side.label: self._values}
        for runner in extra_runners:
            with contextlib.suppress(RowsRefusedError):
                with asking_a_model():
                    traced = tracing.trace(runner, self._failed.feeds, self.ours)
                columns[runner.label] = tracing.by_value(traced)
        table = []
        for node, name, finding in rows:
            part, twin = max(self._twins[name].items(), key=lambda item: item[1].size)
            diffs = {
                label: tracing.inner_diff({"": twin}, {"": values[name][part]}, ScaledTolerance())
                for label, values in columns.items()
                if part in values.get(name, {})
            }
            own = diffs.get(self._side.label)
            at = int(np.argmax(own.leaves[""].error)) if own and own.leaves and twin.size else 0
            shown = {self._other.label: twin} | {
                label: columns[label][name][part] for label in diffs
            }
            table.append(
                {
                    "node": tracing.name_of(node),
                    "operator": node.op_type,
                    "type": "string" if kind_of(twin) == "string" else twin.dtype.name,
                    "shape": list(twin.shape),
                    "finding": finding,
                    "values": {
                        k: str(v.flat[at])[:24] if at < v.size else "" for k, v in shown.items()
                    },
                    "errors": {label: _error(diff) for label, diff in diffs.items()},
                }
            )
        return table


def _error(diff: Diff) -> float | None:
    """Return the largest error, or None if it has no size: a shape, a NaN or a string differs."""
    unbounded = diff.mismatches or any(np.isinf(leaf.error).any() for leaf in diff.leaves.values())
    return None if unbounded else measures.max_abs_error(diff) or 0.0
