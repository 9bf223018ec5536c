"""Exports the models of tests/public_styles, and judges each file with plain onnxruntime.

The judge uses nothing of the product, so that the two cannot share a mistake.
"""

import argparse
import dis
import importlib
import itertools
import sys
import sysconfig
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from measuring import scratch
from onnxruntime.capi import onnxruntime_pybind11_state as native

import onnx_parity
from onnx_parity.core.errors import ParityError

RIGHT, REFUSED, NOT_PASSED, WRONG = OUTCOMES = ("right", "refused", "not passed", "WRONG")
_TYPES = {"double": "f8", "float": "f4", "int64": "i8", "bool": "?", "string": "O"}
_RUN_ERRORS = (native.Fail, native.InvalidArgument, native.RuntimeException)
_DELIBERATE = ("cannot answer exactly", "unknown category")
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_GAPS = (np.nan, None, "")
Answer = dict[str, Any]  # by output, an array with a row for each sample


@dataclass
class Judgement:
    wrong: list[str] = field(default_factory=list)
    stops: list[str] = field(default_factory=list)  # deliberate, on hostile rows that have answers
    compared: int = 0  # hostile rows


def answer_of(model: Any, rows: Any) -> Answer:
    """Call the real code, and name the parts of its result as the file's outputs are named."""
    if hasattr(model, "classes_"):
        parts = {"label": model.predict(rows.copy())}
        if hasattr(model, "predict_proba"):
            parts["probabilities"] = model.predict_proba(rows.copy())
        elif hasattr(model, "decision_function"):
            parts["scores"] = model.decision_function(rows.copy())
    elif hasattr(model, "load_context"):
        parts = _named(model.predict(None, rows.copy()))
    else:
        parts = _named(getattr(model, "predict", getattr(model, "transform", model))(rows.copy()))
    return {name: _laid_out(part, len(rows)) for name, part in parts.items()}


def _named(result: Any) -> dict[str, Any]:
    if isinstance(result, list) and isinstance(result[0], Mapping):
        result = pd.DataFrame(result)
    if isinstance(result, pd.DataFrame | Mapping):
        return {str(name): part for name, part in result.items()}
    if isinstance(result, tuple):
        return {f"variable_{n}": part for n, part in enumerate(result)}
    return {"variable": result}


def _renamed(answer: Answer, session: Any) -> Answer:
    """An output cannot have the name of an input."""
    own = {f"{value.name}_out": value.name for value in session.get_inputs()}
    return {own.get(name, name): values for name, values in answer.items()}


def _laid_out(part: Any, count: int) -> Any:
    """Return numbers, dates as nanoseconds, or text whose gaps are empty."""
    table = pd.DataFrame(part.toarray() if hasattr(part, "toarray") else part).infer_objects()
    values = table.to_numpy().reshape(count, -1)
    if values.dtype.kind in "mM":
        return values.astype(f"{values.dtype.kind}8[ns]").astype(np.int64)
    return np.where(pd.isna(values), "", values) if values.dtype == object else values


def difference(expected: Answer, actual: Answer) -> str:
    """Describe the first difference, or return the empty string. Only floats may be rounded."""
    if list(expected) != list(actual):
        return f"the outputs are {list(actual)}, not {list(expected)}"
    for name, wanted in expected.items():
        got = actual[name]
        if got.shape != wanted.shape:
            return f"{name} has the shape {got.shape}, not {wanted.shape}"
        if wanted.dtype.kind == "f" and got.dtype != object:
            same = np.isclose(got, wanted, rtol=1e-4, atol=1e-5, equal_nan=True)
        elif wanted.dtype.kind == "f":  # a column of nothing but gaps has no type of its own
            same = np.isnan(wanted) & (got == "")
        else:
            same = got.astype(object) == wanted.astype(object)
        if not same.all():
            row = np.argwhere(~same)[0, 0]
            return f"{name} is {got[row].tolist()}, not {wanted[row].tolist()}"
    return ""


def _run(session: Any, rows: Any) -> Answer | str:
    """Return the file's answer, or the message with which it stops."""
    table, feeds = pd.DataFrame(rows), {}
    for value in session.get_inputs():
        own = table[[value.name]] if value.name in table else table
        array = _laid_out(own, len(table)) if value.type != "tensor(string)" else _texts(own)
        dtype = _TYPES[value.type[len("tensor(") : -1]]
        feeds[value.name] = array.astype(dtype).reshape(len(table), *value.shape[1:])
    try:
        found = session.run(None, feeds)
    except _RUN_ERRORS as error:
        return str(error)
    outputs = zip(session.get_outputs(), found, strict=True)
    answer = {value.name: np.atleast_2d(np.asarray(array).T).T for value, array in outputs}
    return _renamed(answer, session)


def _texts(table: Any) -> Any:
    return np.where(table.isna(), "", table.to_numpy(object))


def _is_own_raise(error: BaseException) -> bool:
    """Tell a `raise` or `assert` of the user's from a library's error, even a wrapped one."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or error.__context__ is not None:
        return False
    code = last.tb_frame.f_code
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return (
        is_raise
        and Path(code.co_filename).is_file()
        and not code.co_filename.startswith(_LIBRARIES)
    )


def _readings(row: Any, training: Any) -> Iterator[Any]:
    """Yield the rows that the file cannot tell from this one, since its gaps are all empty text.

    A gap stands for the kind that the training rows hold. If they hold none, any kind may be meant.
    """
    table, known, options = pd.DataFrame(row), pd.DataFrame(training), {}
    for name, column in table.items():
        if column.dtype.kind == "O" and _texts(column)[0] == "":
            held = known[name][_texts(known[name]) == ""].unique()
            gaps = [pd.Series([gap], table.index, column.dtype) for gap in held]
            options[name] = gaps or [pd.Series([gap], table.index, object) for gap in _GAPS]
    for chosen in itertools.product(*options.values()):
        reading = table.assign(**dict(zip(options, chosen, strict=True)))
        yield reading.iloc[:, 0] if isinstance(row, pd.Series) else reading


def _judge_row(session: Any, model: Any, readings: Sequence[Any], judgement: Judgement) -> None:
    answers, errors = [], []
    for reading in readings:
        try:
            answers.append(answer_of(model, reading))
        except Exception as error:
            errors.append(error)
    if not answers and not all(map(_is_own_raise, errors)):
        return  # a library refuses the row, and the file may do anything
    judgement.compared += 1
    got, shown = _run(session, readings[0]), pd.DataFrame(readings[0]).iloc[0].to_dict()
    if isinstance(got, str):
        if not errors:
            starts = [got.index(words) for words in _DELIBERATE if words in got]
            found = judgement.stops if starts else judgement.wrong
            found.append(f"{got[min(starts, default=0) :][:160]}, on {shown}")
    elif not answers:
        judgement.wrong.append(f"it answers where the code raises {errors[0]!r}, on {shown}")
    elif all(differences := [difference(answer, got) for answer in answers]):
        judgement.wrong.append(f"{differences[0]}, on {shown}")


def judge(path: Path, model: Any, rows: Any, fresh: Any, hostile: Sequence[Any] = ()) -> Judgement:
    """Compare a file with the real code: on `fresh` at once, and on each single row of `hostile`.

    `rows` are those that the export was given.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # it would log each stop
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    judgement, got = Judgement(), _run(session, fresh)
    if fault := got if isinstance(got, str) else difference(answer_of(model, fresh), got):
        judgement.wrong.append(f"{fault}, on the fresh rows")
    for row in hostile:
        _judge_row(session, model, list(_readings(row, rows)), judgement)
    return judgement


def attempt(case: Any, path: Path, *, twice: bool = False) -> tuple[str, str]:
    """Export and judge a case, and return its outcome with a remark."""
    try:
        report = onnx_parity.export(case.model, case.rows.copy(), path)
    except ParityError as error:
        return REFUSED, str(error)
    if report.verdict != "pass":
        failed = [check for check in report.checks if check.fails or check.status == "missing"]
        is_refused = any(check.failure == "unsupported" for check in failed)
        remark = failed[0].message if failed else f"The verdict is {report.verdict}."
        return REFUSED if is_refused else NOT_PASSED, remark
    judgement = judge(path, *case)
    if judgement.wrong:
        return WRONG, f"{judgement.wrong[0]} (the first of {len(judgement.wrong)})"
    if twice:
        again = path.with_suffix(".again.onnx")
        onnx_parity.export(case.model, case.rows.copy(), again)
        if not again.exists() or again.read_bytes() != path.read_bytes():
            return WRONG, "A second export does not give the same bytes."
    remark = f"{judgement.compared} hostile rows"
    if judgement.stops:
        remark += f", but it stops on {len(judgement.stops)}: {judgement.stops[0]}"
    return RIGHT, remark


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="cases; by default all")
    parser.add_argument("--twice", action="store_true", help="require the same bytes again")
    options = parser.parse_args(arguments)
    sys.path.append(str(Path(__file__).absolute().parents[1] / "tests"))
    totals = Counter[str]()
    with scratch():
        cases = importlib.import_module("public_styles").CASES
        if unknown := [name for name in options.names if name not in cases]:
            parser.error(f"There is no case {unknown[0]}. Choose from {', '.join(cases)}.")
        for name in options.names or cases:
            case, started = cases[name](), time.perf_counter()
            outcome, remark = attempt(case, Path(f"{name}.onnx"), twice=options.twice)
            totals[outcome] += 1
            seconds, remark = time.perf_counter() - started, " ".join(remark.split())
            print(f"{name:32}{outcome:11}{seconds:5.1f} s  {remark}", flush=True)
    print(f"{totals.total()} models: " + ", ".join(f"{totals[key]} {key}" for key in OUTCOMES))
    return int(totals[WRONG] > 0)


if __name__ == "__main__":
    sys.exit(main())
