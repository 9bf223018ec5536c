"""The job that builds a user's model in a run, where its bad files must not stop the others."""

from dataclasses import replace

from onnx_parity.core.errors import ParityError, StoreError
from onnx_parity.core.results.check import ALONE, Check, Link
from onnx_parity.core.suites.schema import Logged, OwnModel, Suite
from onnx_parity.jobs.model_files import (
    BrokenFileError,
    as_sentences,
    examine_entry,
    running_releases,
)
from onnx_parity.jobs.model_rows import UndecidedError


def build_model(suite: Suite, case: str) -> tuple[bytes | None, list[Check]]:
    entry, link = next(entry for entry in suite.models if entry.case == case), Link(case, "export")
    if entry.is_pattern:
        why = suite.unresolved.get(case, f"MLflow gave no model for {entry.estimator}.")
        return None, [link.whole("missing", why)]
    if case in suite.unresolved:  # fetching it now could give a version that no tag would reach
        return None, [link.whole("error", suite.unresolved[case], shareable=suite.unresolved[case])]
    logged = suite.logged.get(case, Logged())
    if logged.skipped:
        return None, [link.whole("skipped", logged.skipped)]
    bundle, (first, *others) = _built(suite, entry, logged, link)
    return bundle, [replace(first, releases=running_releases()), *others]


def _built(
    suite: Suite, entry: OwnModel, logged: Logged, link: Link
) -> tuple[bytes | None, list[Check]]:
    try:
        examined = examine_entry(
            suite, entry, suite.folder, "repaired" if entry.repairs else "stock"
        )
    except StoreError:
        raise
    except UndecidedError as error:
        return None, [link.whole("missing", str(error), shareable=error.shareable)]
    except ParityError as error:
        check = link.whole("error", str(error), shareable=error.shareable)
        if isinstance(error, BrokenFileError):
            file = {"form": "given" if logged.alone is None else ALONE, "sha256": error.sha256}
            check = replace(check, in_file=True, checked_file=file)
        return None, [check]
    said = as_sentences(examined.notes)
    return examined.bundle, [
        check.noted(said) if check.inputs == "data" else check for check in examined.checks
    ]
