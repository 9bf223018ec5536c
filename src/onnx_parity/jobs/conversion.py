"""Gets the file that a user's model is checked against: the stock export, or the repaired one."""

import contextlib
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx

from onnx_parity.convert.exact import exact_file
from onnx_parity.convert.stock import advice_for, has_converter, stock_file
from onnx_parity.core.errors import (
    ParityError,
    RefusedError,
    RowsRefusedError,
    UsageError,
    asking_a_model,
    describe,
)
from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.results.failure import Failure
from onnx_parity.engines.processes.child import NativeFaultError, announce, guarded
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.code.served import Served
from onnx_parity.frameworks.rows import first_rows
from onnx_parity.jobs.messages import Form
from onnx_parity.jobs.portable import limits_of
from onnx_parity.transforms.lowering.model import lowered
from onnx_parity.transforms.lowering.narrowing import narrowed
from onnx_parity.transforms.lowering.operator import CannotLowerError
from onnx_parity.verify.advice import with_advice
from onnx_parity.verify.diagnosis.exports import explain_conversion


@dataclass(frozen=True)
class Converted:
    model: onnx.ModelProto
    options: dict[str, Any] | None = None  # that made it, where they are known
    repairs: list[str] | None = None  # None unless `export` made it
    notes: list[str] = field(default_factory=list)
    fallback: "Converted | None" = None  # to check instead, if this one does not pass
    sha256: str | None = None  # of the user's file, where there is one


def has_stock_file(source: Framework) -> bool:
    """Users' own code has no stock export, unless they have registered a converter for it."""
    model = source.model
    return not isinstance(model, Served) and (not is_users(model) or has_converter(type(model)))


def _require_deviation(source: Framework, rows: Any) -> None:
    try:
        with asking_a_model():
            source.call("return_std", first_rows(source, rows, 1))
    except RowsRefusedError:
        fix = (
            "Let it return both as a tuple or as two columns, and leave the option out."
            if source.ends_in_code
            else "Gaussian processes, BayesianRidge and ARDRegression have one."
        )
        raise UsageError(
            f"--with-std needs a model whose predict takes return_std, which the {source.name} "
            f"does not. {fix}"
        ) from None


def convert(
    case: str, source: Framework, rows: Any, form: Form, *, with_std: bool = False
) -> Converted | Check:
    """Return the file, or the check that says why there is none."""
    options = {"return_std": True} if with_std else {}
    if with_std:
        _require_deviation(source, rows)
    if form == "stock" and not has_stock_file(source):
        form = "repaired"
    announce("Converting the model")
    try:
        with guarded("convert"):
            if form == "stock":
                return Converted(*stock_file(source, rows, case))
            repaired = exact_file(source, rows, options)
            notes = [f"Warning: {text}" for text in repaired.warnings]
            exact = Converted(repaired.model(), options, repaired.repairs, notes)
            return _portable(exact) if form == "portable" else exact
    except RefusedError as error:
        return refusal(case, error)
    except CannotLowerError as error:
        reason = f"it has no portable file, since {error}. Leave --portable out."
        return _not_converted(case, Failure("unsupported", reason, type(error).__name__))
    except Exception as error:
        failure = Failure.of(error)
        if form != "stock":
            is_bug = not isinstance(error, ParityError | MemoryError)
            return _own_bug(case, error) if is_bug else _not_converted(case, failure)
        if advice := advice_for(error):  # in place of skl2onnx's own, which is a page long
            failure = replace(
                failure, reason=f"{failure.reason.partition(' It usually')[0]} {advice}"
            )
        check = _not_converted(case, failure)
        if not isinstance(error, NativeFaultError):
            check = explain_conversion(
                check,
                source,
                rows,
                lambda step, given: stock_file(step, first_rows(step, given), case),
            )
        return with_advice([check], source, ["f32"])[0]


def _portable(exact: Converted) -> Converted:
    def with_model(model: onnx.ModelProto, *notes: str) -> Converted:
        return replace(exact, model=model, notes=[*exact.notes, *notes, *limits_of(model)])

    if (narrow := narrowed(exact.model)) is None:
        return with_model(lowered(exact.model))
    first = with_model(lowered(narrow), "The main arithmetic is in float32, for every device.")
    wide = with_model(lowered(exact.model), "In float32 the file did not match the model.")
    return replace(first, fallback=wide)


def _not_converted(case: str, failure: Failure) -> Check:
    return Link(case, "export").failed("convert", failure, "Could not convert the estimator")


def _own_bug(case: str, error: Exception) -> Check:
    what = "A bug of onnx-parity stopped the conversion, which says nothing about the model"
    check = Link(case, "export").failed("convert", Failure.of(error), what, status="missing")
    frames = reversed(traceback.extract_tb(error.__traceback__))
    places = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
    return check.advised(f"Please report it. It was raised at {', from '.join(places[:4])}.")


def refusal(case: str, error: RefusedError) -> Check:
    step = "/".join(error.steps) or error.estimator
    subject = f'the step "{step}" ({error.estimator})' if error.steps else step or "it"
    reason = f"there is no exact file for {subject}. {error}"
    return replace(
        _not_converted(case, Failure("unsupported", reason, "RefusedError")), step=step or None
    )


def with_export_command(
    checks: Sequence[Check], source: Framework, rows: Any, command: str
) -> list[Check]:
    """End each failure with the `export` command, if that has repairs for this model."""
    repairs = []
    if any(check.fails for check in checks):
        announce("Looking for repairs")
        try:
            with contextlib.suppress(RefusedError, ParityError), guarded("repairs"):
                repairs = exact_file(source, rows).repairs
        except Exception as error:  # it must show, and must not cost the verdict
            bug = f"A bug of onnx-parity ({describe(error, 200)}) stopped the search for repairs."
            return [check.noted(bug) if check.fails else check for check in checks]
    advice = f"There are repairs for this model ({', '.join(repairs)}). Run: {command}"
    return [
        replace(c.advised(advice), export_command=command) if repairs and c.fails else c
        for c in checks
    ]
