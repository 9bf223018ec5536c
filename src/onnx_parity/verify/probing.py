"""Runs the probes of a suite through a comparison. `check` and `compare` share this."""

from collections.abc import Callable, Iterable, Iterator

from onnx_parity.core.errors import UsageError
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.processes.child import guarded
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.probes import all_probes
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.verify.comparison import Comparison

PROBE_SAMPLE = 256  # rows that probes start from
ToBatch = Callable[[str, Columns], Batch]


def probe_checks(
    comparison: Comparison,
    names: Iterable[str],
    context: Callable[[], ProbeContext],
    to_batch: ToBatch,
) -> Iterator[Check]:
    """Yield a check for each probe that applies."""
    link, probes = comparison.link, all_probes()
    for name in (name for name in names if name in probes):
        try:
            with guarded(f"{link.name(name)} rows"):
                columns = probes[name](context())
                batch = columns and _accepted(comparison, name, columns, to_batch)
        except UsageError:
            raise
        except Exception as error:
            yield link.failed("run", Failure.of(error), "Could not get the expected outputs", name)
        else:
            if batch:
                yield comparison.check(batch)


def _accepted(
    comparison: Comparison, name: str, columns: Columns, to_batch: ToBatch
) -> Batch | None:
    """Return the rows that the reference accepts, found by halving each group that it rejects."""
    batch = to_batch(name, columns)
    result = comparison.run_reference(batch)
    if not isinstance(result, Failure) or result.type != "rejected":
        return batch

    def within(rows: list[int]) -> list[int]:
        halves = (rows[: len(rows) // 2], rows[len(rows) // 2 :]) if rows[1:] else ()
        return [
            row
            for half in halves
            for row in (
                half
                if comparison.reference.accepts(to_batch(name, take(columns, half)))
                else within(half)
            )
        ]

    rows = within(list(range(batch.rows)))
    return to_batch(name, take(columns, rows)) if rows else None
