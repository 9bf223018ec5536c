"""Plants faults in exports, and counts who notices. Usage: detection.py [SEED]

The witness shares nothing with the product's probes or comparator. It runs the untouched and the
changed file on random rows. A fault is real if, on a row where the untouched file agrees with
scikit-learn, a label changes or a value moves by more than 1e-4 of that output's largest.
"""

import contextlib
import functools
import multiprocessing
import os
import sys
import warnings
import zlib
from collections import Counter
from typing import Any

from large_models import LARGE

from onnx_parity.convert.stock import export
from onnx_parity.frameworks.binding import guess_binding

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import onnx
import onnxruntime
from faults import FAULTS, Hint
from measuring import scratch

from onnx_parity.catalogue.all_cases import catalogue
from onnx_parity.catalogue.case import convert
from onnx_parity.core.comparator.leaves import flatten
from onnx_parity.core.results import globs
from onnx_parity.core.suites.loading import builtin_expectations, load_suite
from onnx_parity.frameworks.runner import SourceRunner
from onnx_parity.frameworks.sources import source_of
from onnx_parity.graph.reading import copy_of
from onnx_parity.verify.export import Export, on_primary

_CASES = "sklearn/*/{f32,binary-f32,multiclass-f32,smoke-*}"
_TRIES, _WITNESS_ROWS, _REAL = 4, 1000, 1e-4
_RANK = {"skipped": 0, "pass": 0, "warn": 1, "missing": 1, "fail": 2, "error": 2}


def _outputs(model: onnx.ModelProto, rows: Any) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return flatten(dict(zip(names, session.run(None, {"X": rows}), strict=True)))


def _far_rows(a: dict[str, Any], b: dict[str, Any], rows: int, share: float) -> Any:
    far = np.zeros(rows, bool)
    for name, value in a.items():
        if value.shape[:1] != (rows,):
            continue
        if name not in b or b[name].shape != value.shape:
            return ~np.zeros(rows, bool)
        differs = value != b[name]
        if value.dtype.kind == "f":
            bound = share * np.abs(value[np.isfinite(value)]).max(initial=0)
            differs = ~np.isclose(value, b[name], 0, bound, equal_nan=True)
        far |= differs.reshape(rows, -1).any(axis=1)
    return far


class Subject:
    def __init__(self, case: str, seed: int) -> None:
        self.case, self.suite = case, load_suite("smoke").model_copy(update={"seed": seed})
        options: dict[str, Any]
        if case in LARGE:
            self.estimator, self.rows, self.seen = LARGE[case](np.random.default_rng(seed))
            options = {"zipmap": False} if hasattr(self.estimator, "classes_") else {}
            self.model = export(self.estimator, self.rows, case, options)
        else:
            recipe = catalogue()[case]
            self.estimator, self.rows = recipe.train(seed)
            self.model = convert(recipe, self.estimator, self.rows)
            self.seen, options = None, dict(recipe.options)
        self.source = source_of(self.estimator)
        self.binding = self.source.bind(self.model, options)

    def truth(self, rows: Any) -> dict[str, Any]:
        runner = SourceRunner.of(self.source, rows, self.model, self.binding.roles)
        runner.like = _outputs(self.model, rows)
        return flatten(runner.outputs(runner.ask(rows)))

    def is_real(self, changed: onnx.ModelProto, hint: Hint, rng: np.random.Generator) -> bool:
        """Each cell of a witness row comes from a held-out row of its own, or from `seen`."""
        others = self.seen
        if others is None:
            picks = rng.integers(len(self.rows), size=(_WITNESS_ROWS, self.rows.shape[1]))
            others = np.take_along_axis(self.rows, picks, axis=0)
        rows = np.concatenate([self.rows, others])
        with contextlib.suppress(Exception):  # a file that does not run is too easy to count
            for column, value in hint.items():
                rows[len(self.rows) :, column] = value
            before = _outputs(self.model, rows)
            was_right = ~_far_rows(self.truth(rows), before, len(rows), _REAL / 2)
            return bool(
                (was_right & _far_rows(before, _outputs(changed, rows), len(rows), _REAL)).any()
            )
        return False

    def statuses(self, model: onnx.ModelProto) -> dict[str, int]:
        """Check a file as `check` does, which is not told what its outputs are."""
        file = on_primary(self.suite, model)
        binding = guess_binding(self.source, self.rows[:100], file)
        checks = Export(self.suite, self.case, self.source, self.rows, file, binding).checks()
        return {check.id: _RANK[check.status] for check in checks}

    def is_allclose(self, model: onnx.ModelProto) -> bool:
        actual = _outputs(model, self.rows)
        return all(
            name in actual
            and want.shape == actual[name].shape
            and (
                np.allclose(actual[name], want, 1e-5, 1e-5, True)
                if want.dtype.kind == "f"
                else (want == actual[name]).all()
            )
            for name, want in self.truth(self.rows).items()
        )


def examine(case: str, seed: int, known: list[str]) -> list[tuple[str, str, bool, bool]]:
    """Return for each trial: the fault, the case, and whether each of the two raised an alarm."""
    warnings.simplefilter("ignore")
    subject = Subject(case, seed)
    if case not in LARGE and (
        not isinstance(subject.rows, np.ndarray)
        or subject.rows.dtype != np.float32
        or subject.rows.ndim != 2
    ):
        return []
    # A probe on which the export has a known fault can show no other, and is left out.
    before = {
        c: rank
        for c, rank in subject.statuses(subject.model).items()
        if not any(globs.matches(g, c) for g in known)
    }
    mishandles_nan = any(globs.matches(g, f"{case}:export:ort-cpu:missing-values") for g in known)
    is_close = subject.is_allclose(subject.model)
    trials = [
        (
            "untouched",
            case,
            any(rank == 2 or c.endswith((":coverage", ":variation")) for c, rank in before.items()),
            not is_close,
        )
    ]
    for name, fault in FAULTS.items():
        seen = set()
        for attempt in range(_TRIES):
            rng = np.random.default_rng([seed, attempt, zlib.crc32(f"{case} {name}".encode())])
            changed = copy_of(subject.model)
            hint = fault(changed, rng)
            file = changed.SerializeToString()
            if hint and mishandles_nan and np.isnan(list(hint.values())).any():
                continue
            if hint is not None and file not in seen and subject.is_real(changed, hint, rng):
                seen.add(file)
                after = subject.statuses(changed)
                skipped = {c for c in after if any(globs.matches(g, c) for g in known)}
                is_worse = any(
                    rank > before.get(c, 0) for c, rank in after.items() if c not in skipped
                )
                trials.append((name, case, is_worse, is_close and not subject.is_allclose(changed)))
    return trials


def main(seed: int) -> None:
    known = [g for entry in builtin_expectations() for s in entry.symptom for g in s.checks]
    # The converter's own faults with NaN in forests, and with letters beyond ASCII.
    known += ["large/forest-*:missing-values", "large/words:*:text-non-ascii"]
    parts = ("data", "model", "file", "outputs")
    cases = [
        case
        for case in catalogue()
        if globs.matches(_CASES, case)
        and not any(
            globs.matches(g, f"{case}:export:ort-cpu:{part}") for g in known for part in parts
        )
    ]
    trials = []
    with multiprocessing.Pool() as pool:
        job = functools.partial(examine, seed=seed, known=known)
        for found in filter(None, pool.imap_unordered(job, [*LARGE, *cases])):
            trials += found
            wrong = [name for name, _, alarm, _ in found if alarm == (name == "untouched")]
            print(f"{found[0][1]}: {len(found) - 1} faults", *wrong, sep="; ", file=sys.stderr)
    print("| Fault | Trials | onnx-parity | `assert_allclose` |\n|---|---|---|---|")
    planted = [trial for trial in trials if trial[0] != "untouched"]
    groups = {name: [t for t in trials if t[0] == name] for name in (*FAULTS, "untouched")}
    groups |= {"in large models": [t for t in planted if t[1] in LARGE], "all": planted}
    for name, chosen in groups.items():
        alarms = Counter(n for trial in chosen for n in (2, 3) if trial[n])
        shares = (f"{alarms[n]} ({alarms[n] / max(len(chosen), 1):.1%})" for n in (2, 3))
        print(f"| {name} | {len(chosen)} | {' | '.join(shares)} |")
    for name, case, alarm, _ in trials:
        if alarm == (name == "untouched"):
            print("False alarm:" if alarm else f"Missed, {name}:", case)


if __name__ == "__main__":
    with scratch():
        main(int(sys.argv[1]) if sys.argv[1:] else 6)  # the probes were tuned on lower seeds
