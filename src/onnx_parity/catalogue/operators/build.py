"""The jobs that list the operator cases, and build one."""

import functools
from collections.abc import Iterator

import numpy as np
import onnx

from onnx_parity.catalogue.operators import edges, standard
from onnx_parity.catalogue.operators.case import Contents, NothingToCheckError, OperatorCase
from onnx_parity.core.errors import ParityError, StoreError, describe
from onnx_parity.core.results.check import OPERATOR_CASES, Check, Link
from onnx_parity.core.results.report import CaseRecord
from onnx_parity.core.storage.bundle import Batch, Bundle, pack
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.opening import open_session
from onnx_parity.engines.processes.child import guarded, restart_clock
from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import copy_of
from onnx_parity.jobs.stages import check_operator_case
from onnx_parity.transforms.transform import with_rewritten
from onnx_parity.verify.comparison import check_file

_own_cases: dict[str, dict[str, OperatorCase]] = {}  # of the last suite


@functools.cache
def _builtin() -> dict[str, OperatorCase]:
    return {case.id: case for case in (*standard.cases(), *edges.cases())}


def _own(suite: Suite, *, afresh: bool = False) -> dict[str, OperatorCase]:
    key = repr((suite.folder, suite.seed, suite.cuts, suite.test_folders))
    if afresh or key not in _own_cases:
        _own_cases.clear()
        _own_cases[key] = {case.id: case for case in _read_own(suite)}
    return _own_cases[key]


def _read_own(suite: Suite) -> Iterator[OperatorCase]:
    if suite.cuts or suite.test_folders:
        from onnx_parity.catalogue.operators import cuts, folders  # slow to import

        yield from (case for cut in suite.cuts for case in cuts.cases(cut, suite))
        yield from (case for f in suite.test_folders for case in folders.cases(f, suite.folder))


def list_cases(suite: Suite, with_builtin: bool) -> list[CaseRecord]:
    cases = (_builtin() if with_builtin else {}) | _own(suite, afresh=True)
    return [CaseRecord(c.id, c.family, operator=c.operator) for c in cases.values()]


def build_case(suite: Suite, case: str) -> tuple[bytes | None, list[Check]]:
    bundle, checks = built(suite, case)
    return pack(bundle) if bundle else None, checks


def built(suite: Suite, case: str) -> tuple[Bundle | None, list[Check]]:
    link = Link(case, "export")
    try:
        recipe = (_builtin() if case.startswith(OPERATOR_CASES) else _own(suite)).get(case)
        if recipe is None:
            return None, [link.whole("missing", "This worker does not find the case.")]
        restart_clock()
        with guarded("make"):
            bundle = _bundle_with_outputs(case, recipe.make(), suite)
    except NothingToCheckError as reason:
        return None, [link.whole("skipped", str(reason))]
    except StoreError:
        raise
    except Exception as error:
        said = f"Could not make the case: {describe(error)}"
        shareable = error.shareable if isinstance(error, ParityError) else None
        return None, [link.whole("error", said, shareable=shareable)]
    if invalid := check_file(link, bundle.model):
        return bundle, [invalid]
    checks = check_operator_case(link, suite, bundle)
    loads = all(check.inputs for check in checks)
    return with_rewritten(bundle, suite) if loads else bundle, checks


def _bundle_with_outputs(case: str, contents: Contents, suite: Suite) -> Bundle:
    """Return the case's bundle, running the oracle for any outputs that are not stored."""
    model, batches = copy_of(contents.model), []
    for number, (feeds, outputs) in enumerate(contents.sets):
        if outputs is None:
            oracle = open_session(suite.known_targets[contents.oracle], model.SerializeToString())
            outputs = dict(oracle.run(feeds))
        batches.append(Batch(f"data-{number}" if number else "data", 1, feeds, outputs))
    for value in (value for value in model.graph.output if not value.HasField("type")):
        answer = batches[0].expected[value.name]
        value.CopyFrom(_declared(value.name, answer))
    file = model.SerializeToString()
    return Bundle(case, file, {}, None, batches, {}, contents.oracle, contents.own_tolerance)


def _declared(name: str, answer: object) -> onnx.ValueInfoProto:
    return subgraphs.typed_like(name, answer if isinstance(answer, list) else np.asarray(answer))
