"""The Python interface. Engines run in a supervised process, which later calls reuse."""

import atexit
import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

from onnx_parity.core.errors import RowsRefusedError, UsageError, asking_a_model
from onnx_parity.core.results.check import Check, case_id
from onnx_parity.core.results.report import Report
from onnx_parity.core.settings import apply_quiet_defaults
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.processes.pool import native_worker
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.jobs.messages import Examined, Form
from onnx_parity.reporting.terminal import as_text
from onnx_parity.runs.adhoc import as_report, complete
from onnx_parity.runs.execution.pairs import compare_all, pairs_of
from onnx_parity.runs.exported_file import check_destinations, with_files_written

if TYPE_CHECKING:
    import onnx

__all__ = ["Check", "Report", "UsageError", "assert_parity", "check", "compare", "export"]

Model: TypeAlias = "onnx.ModelProto | bytes | str | os.PathLike[str]"


class Settings(TypedDict, total=False):
    """The keywords that every function takes. They mean what the flags of the same name do."""

    targets: Sequence[str]
    skip_probes: Sequence[str]
    strict: bool
    atol: float
    rtol: float
    quantile: float
    exact: bool
    max_flips: float
    timeout: float


def check(
    estimator: Any,
    X: Any,
    model: "Model | None" = None,
    *,
    outputs: Mapping[str, str] | None = None,
    **settings: Unpack[Settings],
) -> Report:
    """Check a fitted estimator against its export, on the rows `X` and on probes.

    A function of the rows, an object with `predict` or an MLflow `PythonModel` can take its place.
    Without `model` the estimator is converted here, by the converters that this process has.
    `outputs` says what outputs stand for, as in `{"probabilities": "decision_function"}`.
    """
    given = None if model is None else _source(model)
    return _examined(_suite("check", settings, outputs), estimator, X, given, "stock")[0]


def export(
    estimator: Any,
    X: Any,
    path: str | os.PathLike[str] | None = None,
    portable: bool = False,
    *,
    with_std: bool = False,
    serving: str | os.PathLike[str] | None = None,
    outputs: Mapping[str, str] | None = None,
    **settings: Unpack[Settings],
) -> Report:
    """Convert a fitted estimator with repairs, check the file as `check` does, and write it.

    A function of the rows, an object with `predict` or an MLflow `PythonModel` can take its place.
    `path` is written only if the verdict is `pass`. Otherwise an older file there stays as it is.
    A `portable` file computes with standard operators only, so that GPUs and other engines run it.
    `with_std` adds the output `std`, which is what `predict(X, return_std=True)` gives second.
    `serving` is a folder to write the file to, with its schema, examples and Triton's config.
    `outputs` changes nothing in the file: it is an error if the file's outputs are not as it says.
    """
    if path is None and serving is None:
        raise UsageError("Say where to write the file: give `path`, `serving`, or both.")
    file, folder = (None if own is None else Path(own) for own in (path, serving))
    changes = {"with_std": with_std, "with_serving": folder is not None}
    suite = _suite("export", settings, outputs).model_copy(update=changes)
    check_destinations(file, folder)
    found = _examined(suite, estimator, X, None, "portable" if portable else "repaired")
    return with_files_written(*found, file, folder)


def _examined(
    suite: Suite, estimator: Any, X: Any, given: bytes | Path | None, form: Form
) -> tuple[Report, Examined]:
    from onnx_parity.frameworks.code.pickling import pickled_with_code
    from onnx_parity.frameworks.code.python_models import with_context_loaded
    from onnx_parity.frameworks.code.state import attributes_kept
    from onnx_parity.frameworks.rows import in_batches
    from onnx_parity.frameworks.sources import source_of
    from onnx_parity.jobs import own_model
    from onnx_parity.jobs.conversion import convert

    with warnings.catch_warnings(), attributes_kept(estimator):
        warnings.simplefilter("ignore")
        source = source_of(estimator := with_context_loaded(estimator))
        case = case_id(source.name)
        sample = next(in_batches(source, [X]))
        with attributes_kept(estimator):  # no stand-in for the rows may go to the worker
            model: Any = given
            if model is None:
                model = convert(case, source, sample, form, with_std=suite.with_std)
        arguments = (suite, case, estimator, X, model, form)
        with _worker() as worker:
            examined = pickled = None
            with contextlib.suppress(RowsRefusedError), asking_a_model():
                pickled = pickled_with_code((source.settings(), arguments))
            if pickled is not None:
                places = (Path.cwd(), list(map(os.path.abspath, sys.path)))
                examined = worker.call(
                    own_model.examine_pickled, *places, pickled, step_seconds=suite.timeout
                )
            # An estimator that cannot leave this process is checked in it, unsupervised.
            examined = examined or own_model.examine_objects(*arguments)
            checks = complete(worker, suite, examined.checks, examined.bundle)
            report = as_report(suite, checks, examined.notes)
            return replace(report, repairs=tuple(examined.repairs)), examined


def compare(
    a: Model,
    b: Model,
    inputs: Any = None,
    *,
    shapes: Mapping[str, int | Sequence[int]] | None = None,
    min_agreement: float | None = None,
    **settings: Unpack[Settings],
) -> Report:
    """Compare two ONNX models, or two folders of them.

    `inputs` is a dict of arrays by input name, an array, a DataFrame or a file. Without it, seeded
    inputs are made, in `shapes` where those name an input or a dimension. `min_agreement` is how
    much of each output a float16 or quantized `b` must keep.
    """
    suite = _suite("compare", settings, min_agreement=min_agreement)
    pairs = pairs_of(_source(a), _source(b), suite.chosen_targets)
    given = Path(inputs).absolute() if isinstance(inputs, str | os.PathLike) else inputs
    sizes = {
        name: [size] if isinstance(size, int) else size for name, size in (shapes or {}).items()
    }
    with _worker() as worker:
        return as_report(suite, *compare_all(worker, suite, pairs, given, sizes, ReadOptions()))


def assert_parity(
    estimator: Any,
    X: Any,
    model: "Model | None" = None,
    *,
    outputs: Mapping[str, str] | None = None,
    **settings: Unpack[Settings],
) -> None:
    """As `check`, but raise an AssertionError unless the verdict is `pass`."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    report = check(estimator, X, model, outputs=outputs, **settings)
    if report.verdict != "pass":
        raise AssertionError(
            f"The ONNX model is not shown to match the estimator.\n{as_text(report)}"
        )


def _suite(
    name: str,
    settings: Mapping[str, Any],
    outputs: Mapping[str, str] | None = None,
    min_agreement: float | None = None,
) -> Suite:
    apply_quiet_defaults()
    for key in settings.keys() - Settings.__annotations__.keys():
        raise TypeError(f"{name}() got an unexpected keyword argument {key!r}")
    listed: dict[str, Any] = {k: [v] if isinstance(v, str) else v for k, v in settings.items()}
    outputs = {} if outputs is None else outputs
    if not isinstance(outputs, Mapping) or not all(
        isinstance(word, str) for pair in outputs.items() for word in pair
    ):
        raise UsageError('Write `outputs` as a dict of names, like {"scores": "predict_proba"}.')
    suite = adhoc_suite(name, min_agreement=min_agreement, **listed)
    return suite.model_copy(update={"outputs": dict(outputs)})


def _source(model: Any) -> bytes | Path:
    if isinstance(model, str | os.PathLike):
        return Path(model).absolute()
    if hasattr(model, "SerializeToString"):
        try:
            return bytes(model.SerializeToString())
        except Exception as error:
            raise UsageError(
                "The model is over 2 GB. Save it with external data, and give its path."
            ) from error
    if not isinstance(model, bytes | bytearray):
        raise UsageError(
            f"The model is a {type(model).__name__}. Give a ModelProto, bytes or a path."
        )
    return bytes(model)


_idle: dict[int, list[Worker]] = {}  # by process: a forked child must not use its parent's
_lock = threading.Lock()


@contextlib.contextmanager
def _worker() -> Iterator[Worker]:
    with _lock:
        idle = _idle.setdefault(os.getpid(), [])
        worker = idle.pop() if idle else native_worker()
    try:
        yield worker
    except UsageError:
        idle.append(worker)
        raise
    except BaseException:  # after Ctrl-C it may still be busy
        worker.__exit__()
        raise
    idle.append(worker)


@atexit.register
def _close_workers() -> None:
    for worker in _idle.pop(os.getpid(), []):
        worker.__exit__()
