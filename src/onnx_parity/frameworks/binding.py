"""Works out what each output stands for in a file whose converter options are unknown.

An output's name, type and values decide, and not its position. One that looks like a label or a
probability is compared as that, whether or not its values agree.
"""

import contextlib
import functools
import re
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.diff import compare
from onnx_parity.core.comparator.leaves import Array, Leaves, as_array, flatten, kind_of, output_of
from onnx_parity.core.comparator.measures import scaled_error
from onnx_parity.core.comparator.tolerance import ScaledTolerance
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.processes.child import guarded
from onnx_parity.frameworks.base import Binding, Framework, Role
from onnx_parity.frameworks.runner import SourceRunner

_EXTRAS = ("score_samples", "apply", "decision_path", "classes_")
_SCORES = ("predict_proba", "decision_function")
_CLOSE = 1e-2  # an unusual role has to fit the values; otherwise the usual one fails them
_NAMES = {
    "predict": r"label|class(?!es)|predict|variable",
    "predict_proba": r"prob",
    "decision_function": r"score|margin|logit|decision_f|raw",
}
_CLASS_LIST = r"class_?labels|classes|names"
_NO_FIT, _SHAPE_FITS, _VALUES_FIT = range(3)


def guess_binding(source: Framework, rows: Any, file: OnnxRunner) -> Binding:
    outputs = _Outputs(source, rows, file)
    bindings = list(source.possible_bindings(file.model))
    whole = max(
        bindings,
        key=lambda b: (
            sum(outputs.fit(*r) == _VALUES_FIT for r in b.roles.items()),
            -len(b.unmatched),
        ),
    )
    if not outputs.actual:  # the export stage will report why it does not run
        return Binding(whole.roles, whole.unmatched, [])
    usual = source.main_roles({})
    candidates = [*usual, *source.main_roles({"raw_scores": True})]
    candidates += [role for b in bindings for role in b.roles.values() if role.column is None]
    if len(source.classes or ()) == 2:
        candidates += [
            replace(r, column=1) for r in candidates if r.method in _SCORES and not r.opposed
        ]
    candidates += (
        [Role("predict", indexed=True), Role("decision_function")] if source.is_classifier else []
    )
    candidates = list(dict.fromkeys([*candidates, *map(Role, _EXTRAS)]))

    names, roles = [output.name for output in file.model.graph.output], {}
    for name in names:
        # Its position counts only among roles that fit equally well.
        own = [whole.roles[name]] if name in whole.roles else []
        own = [replace(role, indexed=False) for role in own] + own + candidates
        if role := next((role for role in own if outputs.fit(name, role) == _VALUES_FIT), None):
            roles[name] = role
    for name in (name for name in names if name not in roles):
        taken = {(role.method, role.column) for role in roles.values()}
        placed = whole.roles.get(name)
        free = [
            r
            for r in (placed, *candidates)
            if r and (r.method, r.column) not in taken and not r.indexed
        ]
        alike = [
            r for r in (placed, *candidates) if r and not r.indexed and outputs.looks_like(name, r)
        ]
        fitting = [r for r in (*alike, *free) if outputs.fit(name, r)]
        unused = [
            r for r in (placed, *usual) if r in free and r.method not in {m for m, _ in taken}
        ]
        if role := next(iter([*fitting, *alike, *unused]), None):
            roles[name] = role
    roles = {name: roles[name] for name in names if name in roles}
    return Binding(roles, [name for name in names if name not in roles], [], outputs.absent(roles))


class _Outputs:
    """What the file and the model give for the same rows."""

    def __init__(self, source: Framework, rows: Any, file: OnnxRunner) -> None:
        self._source, self._runner = source, SourceRunner.of(source, rows, file.model, {})
        self.actual: Leaves = {}
        self.fit = functools.cache(self._fit)
        self._answer = functools.cache(self._ask)
        with contextlib.suppress(Exception), guarded("guess"):
            self.actual = self._runner.like = file(
                self._runner.feeder.feeds(self._runner.feeder.table.columns)
            )

    def _ask(self, method: str) -> Any:
        with contextlib.suppress(Exception):
            runner = replace(self._runner, roles={"": Role(method)})
            return runner.ask(runner.feeder.table.columns)[method]
        return None

    def _leaves(self, name: str) -> Leaves:
        return {leaf: value for leaf, value in self.actual.items() if output_of(leaf) == name}

    def _fit(self, name: str, role: Role) -> int:
        if role.method == "classes_" and _is_named_as_an_answer(name):
            return _NO_FIT
        if (answer := self._answer(role.method)) is None:
            return _NO_FIT
        try:
            expected = flatten({name: self._runner.output(name, role, answer)})
        except Exception:
            return _NO_FIT
        diff = compare(expected, self._leaves(name), ScaledTolerance())
        if diff.mismatches:
            return _NO_FIT
        off = [
            scaled_error(leaf) > _CLOSE if leaf.is_float else leaf.bad
            for leaf in diff.leaves.values()
        ]
        return _VALUES_FIT if all(np.mean(mask) < 0.1 for mask in off if mask.size) else _SHAPE_FITS

    def looks_like(self, name: str, role: Role) -> bool:
        """Tell whether the output's name, or the kind of its values, is that of a role."""
        if self._answer(role.method) is None or role.method not in _NAMES:
            return False
        named = [method for method, words in _NAMES.items() if re.search(words, name.lower())]
        values = [v for leaf, v in self._leaves(name).items() if not leaf.endswith("{keys}")]
        are_floats = all(kind_of(value) == "float" for value in values)
        if role.method == "predict" and self._source.is_classifier:
            labels = set(self._source.classes or ())
            is_labels = self.fit(name, role) and all(
                set(v.ravel().tolist()) <= labels for v in values
            )
            return bool(
                is_labels or (named == ["predict"] and not are_floats and self.fit(name, role))
            )
        if role.method == "predict_proba" and are_floats and self.fit(name, role):
            return role.method in named or all(map(_are_probabilities, values))
        return are_floats and named[-1:] == [role.method] and bool(self.fit(name, role))

    def absent(self, roles: dict[str, Role]) -> list[str]:
        """Say what the model gives and the file does not."""
        used, warnings = {role.method for role in roles.values()}, []
        # A list of classes without a name that says so may be a label output that has broken.
        has_stray_list = any(
            role.method == "classes_" and not re.search(_CLASS_LIST, name.lower())
            for name, role in roles.items()
        )
        for method in (role.method for role in self._source.main_roles({})):
            if method in used or (
                method == "predict" and not has_stray_list and self._follows_from_scores(roles)
            ):
                continue
            if method == "predict_proba" and "decision_function" in used:
                margins = ", ".join(n for n, r in roles.items() if r.method == "decision_function")
                warnings.append(
                    f"The file has no probabilities: {margins} holds margins (decision_function)."
                )
            else:
                warnings.append(f"The model has no output for {method}.")
        for name in (
            name for name, role in roles.items() if role.indexed and role.method == "predict"
        ):
            warnings.append(f"The file has no labels: {name} holds the index of each class.")
        return warnings

    def _follows_from_scores(self, roles: dict[str, Role]) -> bool:
        """Tell whether the label is the class with the largest score, which the file does give."""
        classes = self._source.classes
        for role in (role for role in roles.values() if role.method in _SCORES and classes):
            with contextlib.suppress(Exception):
                scores = as_array(self._answer(role.method))
                best = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
                return bool((as_array(classes)[best] == as_array(self._answer("predict"))).all())
        return False


def _is_named_as_an_answer(name: str) -> bool:
    """An output such as "label" must answer each row, and cannot pass as the list of classes."""
    name = name.lower()
    return not re.search(_CLASS_LIST, name) and any(re.search(w, name) for w in _NAMES.values())


def _are_probabilities(values: Array) -> bool:
    is_one_column = values.size == len(values)
    sum_to_one = is_one_column or np.allclose(values.sum(axis=-1), 1, atol=1e-3)
    return bool(sum_to_one and ((values >= 0) & (values <= 1)).all())
