"""Works out what each output stands for in a file whose converter options are unknown.

What the user states comes first, then an output's name, and then its type and shape. Values choose
only among the converter's conventions for one method, among outputs that are alike in all else,
and the method of a further output. They never excuse an output from the method that it is owed to.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array, as_array, kind_of
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.frameworks.base import NOTHING, Binding, Framework, Role
from onnx_parity.frameworks.output_sample import OutputSample
from onnx_parity.frameworks.stated_outputs import INDICES, METHODS, stated_roles

_SCORES = ("predict_proba", "decision_function")
# Names that settle the method, if the model has it. The first that matches counts.
_EXTRA_NAMES = {
    r"score_samples": ("score_samples",),
    r"decision_leaf": ("apply",),
    r"decision_path": ("decision_path",),
    r"log_?prob": ("predict_log_proba", "score_samples"),
    r"(^|_|cov)std|(^|_)cov": ("return_std", "return_cov"),
}
_CLASS_LIST = r"class_?labels|classes|names"
# Names that settle it only beside the main outputs. In place of those they would hide a lost step.
_MARGINS, _ANY_SCORES, _INDICES = r"margin|logit|decision|raw", r"score", r"index|indices|idx"
_PROBABILITY = r"prob|(^|_)pr?(_|\d|$)"
# The words that stand around a class in a name such as `prob_of_churn`.
_AROUND_CLASS = r"pr?|prob[a-z]*|pred[a-z]*|scores?|logits?|margins?|log|class|output|of|is"
# A further output of their shape is compared with these, whether or not its values agree.
_STOCK_EXTRAS = ("score_samples", "apply", "decision_path", "return_std", "return_cov", "classes_")
_IN_WORDS = {
    "decision_function": "margins (decision_function)",
    INDICES.describe(): "the index of each class",
}


def guess_binding(
    source: Framework, rows: Any, file: OnnxRunner, stated: Mapping[str, str] | None = None
) -> Binding:
    """`stated` gives the method of some outputs, in the user's words."""
    sample = OutputSample(source, rows, file)
    given = stated_roles(sample, stated or {})
    if sample.actual:
        return _Matcher(sample, given).binding()
    found = {**source.bind(file.model, {}).roles, **given}  # the checks say why it does not run
    roles = {name: role for name, role in found.items() if role}
    return Binding(roles, [name for name in sample.names if name not in roles], [])


def _is_named(name: str, pattern: str) -> bool:
    return re.search(pattern, name.lower()) is not None


class _Matcher:
    def __init__(self, sample: OutputSample, stated: Mapping[str, Role | None]) -> None:
        self._sample, self._source, self._stated = sample, sample.source, stated
        self._main = self._source.main_roles({})
        self._raw = self._source.main_roles({"raw_scores": True})
        self._scores = next((role for role in self._main if role.method in _SCORES), None)
        self._classes = self._source.classes or []
        self._roles: dict[str, Role] = {}

    def binding(self) -> Binding:
        for name, role in self._stated.items():
            if role is not None:
                self._bind(name, role)
        self._bind_class_columns()
        for name in self._open():
            if role := self._named_role(name):
                self._bind(name, role)
        for role in reversed(self._owed()):  # scores first, since labels can be floats too
            self._bind_fitting(role)
        for name in self._open():
            if role := self._role_of_further(name):
                self._bind(name, role)
        names = self._sample.names
        roles = {name: self._roles[name] for name in names if name in self._roles}
        unmatched = [name for name in names if name not in roles]
        if all(role.method == "classes_" for role in roles.values()):
            return Binding(roles, unmatched, [role.method for role in self._main])
        advice = {name: text for name in roles if (text := self._advice(name))}
        return Binding(roles, unmatched, [], list(self._absent()), advice)

    def _open(self) -> list[str]:
        return [n for n in self._sample.names if n not in self._roles and n not in self._stated]

    def _owed(self) -> list[Role]:
        """Return the main roles that have no output. The user may put another form in its place."""
        covered = {role.method for role in self._roles.values()}
        stated = {role.method for role in self._stated.values() if role}
        if stated & {"decision_function", "predict_log_proba"}:
            covered.add("predict_proba" if self._source.is_classifier else "predict")
        if "transform with NaN for zero" in stated:
            covered.add("transform")
        return [role for role in self._main if role.method not in covered]

    # The converter's conventions

    def _forms(self, name: str, role: Role) -> list[Role]:
        """Return the documented ways to lay out a method's answer, the usual one first."""
        if role.column is None and role.method in (*_SCORES, "predict_log_proba"):
            role = replace(role, column=self._column_named(name))
        forms = [role]
        if role.method == "decision_function":
            stock = (own for own in (*self._main, *self._raw) if own.method == role.method)
            forms = [*(replace(own, column=role.column) for own in stock), role]
        elif "_proba" in role.method and role.column is None and len(self._classes) == 2:
            forms.append(replace(role, column=1))
        if role.method in _SCORES and INDICES in self._stated.values():
            forms += [replace(form, indexed=True) for form in forms]  # the keys of a ZipMap
        return forms

    def _is_one_column(self, name: str) -> bool:
        shapes = [value.shape[1:] for value in self._sample.values(name)]
        return self._sample.holds_floats(name) and shapes in ([()], [(1,)])

    def _column_named(self, name: str) -> int | None:
        """Return the column of the class that an output of one column is named after."""
        if not self._is_one_column(name):
            return None
        words = [word for word in _words(name) if not re.fullmatch(_AROUND_CLASS, word)]
        is_number = not any(word.isalpha() for word in words)
        if not words or (is_number and not _is_named(name, _PROBABILITY)):
            return None  # the number in `output_0` is no class
        labels = [_words(str(label).removesuffix(".0")) for label in self._classes]
        indices = [[str(column)] for column in range(len(labels))]
        return next((own.index(words) for own in (labels, indices) if words in own), None)

    def _fits(self, name: str, role: Role) -> bool:
        return any(self._sample.has_shape_of(name, form) for form in self._forms(name, role))

    def _resembles(self, name: str, role: Role) -> bool:
        return any(self._sample.resembles(name, form) for form in self._forms(name, role))

    def _bind(self, name: str, role: Role) -> None:
        forms = self._forms(name, role)
        shares = {form: self._sample.share_off(name, form) for form in forms}
        fitting = {form: share for form, share in shares.items() if share is not None}
        self._roles[name] = min(fitting, key=fitting.__getitem__, default=forms[0])

    def _bind_class_columns(self) -> None:
        """Bind a file that has an output for each class, as with `zipmap="columns"`."""
        sample, classes = self._sample, self._classes
        if self._scores is None or len(classes) < 2:
            return
        single = [name for name in self._open() if self._is_one_column(name)]
        columns = _named_after(classes, single)
        if not columns:
            pattern = f"{_MARGINS}|label|predict(?!.*prob)|score_samples"
            columns = [name for name in single if not _is_named(name, pattern)]
            stems = {re.sub(r"\d+", "", name) for name in columns}
            # Two outputs can as well be the positive class's score and something else.
            is_pair = len(stems) == 1 and len(sample.names) > 2
            if len(classes) == 2 and not (is_pair or self._resemble_columns(columns)):
                return
        if len(columns) == len(classes):
            named = {self._column_named(name): name for name in columns}
            if named.keys() == set(range(len(classes))):
                columns = [named[column] for column in range(len(classes))]
            for column, name in enumerate(columns):
                self._bind(name, replace(self._scores, column=column))

    def _resemble_columns(self, names: Sequence[str]) -> bool:
        return self._scores is not None and all(
            self._resembles(name, replace(self._scores, column=column))
            for column, name in enumerate(names)
        )

    # Names, types and shapes

    def _answered(self, name: str, methods: Iterable[str]) -> list[Role]:
        """A forest's decision paths are huge, so only an output of text is compared with them."""
        is_text = any(kind_of(value) == "string" for value in self._sample.values(name))
        asked = (method for method in methods if is_text or method != "decision_path")
        return [Role(method) for method in asked if self._sample.answer(method) is not None]

    def _named_role(self, name: str) -> Role | None:
        for pattern, methods in _EXTRA_NAMES.items():
            if _is_named(name, pattern) and (roles := self._answered(name, methods)):
                return next((role for role in roles if self._fits(name, role)), roles[0])
        if _is_named(name, _CLASS_LIST) and self._fits(name, Role("classes_")):
            return Role("classes_")
        if _is_named(name, "prob") and self._scores:
            return self._scores
        predict = next((role for role in self._main if role.method == "predict"), None)
        if _is_named(name, f"{_MARGINS}|{_ANY_SCORES}|{_INDICES}"):
            return None
        if self._scores and self._sample.holds_floats(name) and not _is_named(name, "label"):
            return None  # "predictions" and "class_1" can be scores
        return predict if _is_named(name, "label|class|predict|variable") else None

    def _takes_type(self, name: str, role: Role) -> bool:
        return role.method == "predict" or self._sample.holds_floats(name) == self._is_float(role)

    def _is_float(self, role: Role) -> bool:
        is_label = role.method == "predict" and len(self._main) > 1
        return not is_label and role.method != "kneighbors indices"

    def _bind_fitting(self, role: Role) -> None:
        """Give a main role to one of the outputs that have its type and shape."""
        sample, place = self._sample, self._main.index(role)

        def is_label(name: str) -> bool:
            predict = Role("predict")
            is_named = role != predict and predict in self._owed() and _is_named(name, "predict")
            return is_named and self._resembles(name, predict) and not self._resembles(name, role)

        def rank(name: str) -> tuple[bool, bool, int]:
            is_other_type = sample.holds_floats(name) != self._is_float(role)
            distance = abs(sample.names.index(name) - place)
            return is_other_type, not self._resembles(name, role), distance

        is_scores = role == self._scores
        fitting = [
            name
            for name in self._open()
            if self._fits(name, role)
            and (self._takes_type(name, role) or len(self._main) == 1)
            and not (is_scores and is_label(name))
            and not (role.method == "predict" and self._is_named_as_scores(name))
        ]
        if not fitting:
            return
        best = min(fitting, key=rank)
        # Right values further back must not draw the role away from a broken output in its place.
        first = next(name for name in fitting if self._layout(name) == self._layout(best))
        is_explained = first == best or any(
            self._resembles(first, other) for other in self._all_roles(first)
        )
        self._bind(best if is_explained else first, role)

    def _layout(self, name: str) -> tuple[bool, list[int]]:
        return self._sample.holds_floats(name), [value.size for value in self._sample.values(name)]

    def _is_named_as_scores(self, name: str) -> bool:
        is_named = _is_named(name, f"{_MARGINS}|{_ANY_SCORES}")
        return self._scores is not None and is_named and self._sample.holds_floats(name)

    def _role_of_further(self, name: str) -> Role | None:
        """Return the role of an output that is left. While a main role has none, it is that."""
        owed, holds_floats = self._owed(), self._sample.holds_floats(name)
        if alike := [role for role in owed if self._is_float(role) == holds_floats]:
            return alike[0]
        suggested = self._suggested_roles(name)
        if owed and not suggested:
            return owed[0]
        if _is_named(name, "confidence") and self._is_one_column(name) and not owed:
            return None  # the largest probability resembles that of a class that mostly wins
        taken = {role.method for role in self._roles.values()}
        stock = [*self._raw, *self._answered(name, _STOCK_EXTRAS)]
        free = [role for role in stock if role.method not in taken]
        extras = [role for role in free if role.method in _STOCK_EXTRAS]
        known = suggested or [*free, *self._main, *self._all_roles(name)]
        for roles in (
            (role for role in known if self._resembles(name, role)),
            (role for role in suggested or extras if self._fits(name, role)),
            suggested,
            (role for role in self._main if self._has_values_like(name, role)),
        ):
            if role := next(iter(roles), None):
                return role
        return None

    def _suggested_roles(self, name: str) -> list[Role]:
        if not self._sample.holds_floats(name):
            has_indices = self._source.is_classifier and self._classes
            is_named = _is_named(name, _INDICES) and not _is_named(name, "lea(f|ves)")
            return [INDICES] if has_indices and is_named else []
        if _is_named(name, _MARGINS):
            return self._answered(name, ["decision_function"])
        if _is_named(name, _PROBABILITY) and self._column_named(name) is not None:
            return self._answered(name, ["predict_proba"])
        if _is_named(name, _ANY_SCORES) and self._scores:
            return self._answered(name, ["decision_function", "score_samples", "predict_proba"])
        return []

    def _has_values_like(self, name: str, role: Role) -> bool:
        """Tell whether an output holds labels or probabilities, right or wrong."""
        values = self._sample.values(name)
        if not self._fits(name, role):
            return False
        if role.method == "predict":
            labels = set(self._classes)
            return all(set(value.ravel().tolist()) <= labels for value in values)
        is_proba = role.method == "predict_proba" and self._sample.holds_floats(name)
        return is_proba and all(map(_are_probabilities, values))

    def _all_roles(self, name: str) -> list[Role]:
        classes = self._classes if self._source.is_classifier else []
        roles = self._answered(name, METHODS)
        columns = [
            replace(role, column=column)
            for role in roles
            if role.method in _SCORES
            for column in reversed(range(len(classes)))
        ]
        return [*roles, *([INDICES] if classes else []), *columns]

    # What to tell the user

    def _advice(self, name: str) -> str | None:
        """Give the flag for an output that holds something else than its role, should it fail."""
        own = self._sample.share_off(name, role := self._roles[name])
        if own == 0:
            return None
        for other in self._all_roles(name):
            shares = (self._sample.share_off(name, form) for form in self._forms(name, other))
            if other.describe() != role.describe() and 0 in shares:
                held = _IN_WORDS.get(other.describe(), other.describe())
                return (
                    f"The output {name} holds {held}, and not {role.describe()}. If that is meant, "
                    f"pass {_flag(name, other.describe())}, or set `outputs` in Python or a suite."
                )
        is_shared = list(self._roles.values()).count(role) > 1
        if name in self._stated or (own is not None and role in self._main and not is_shared):
            return None
        return (
            f"The output {name} was taken for {role.describe()}. If it is something else, pass "
            f"{_flag(name, 'METHOD')} or {_flag(name, NOTHING)}, or set `outputs` in Python or a "
            "suite."
        )

    def _absent(self) -> Iterator[str]:
        """Say what the model gives and the file does not."""
        for role in self._owed():
            if role.method != "predict" or not self._label_follows():
                yield f"The model has no output for {role.method}."

    def _label_follows(self) -> bool:
        """Tell whether the label is the class with the largest score, which the file does give."""
        classes, labels = self._classes, self._sample.answer("predict")
        for method in _SCORES:
            columns = {role.column for role in self._roles.values() if role.method == method}
            scores = self._sample.answer(method) if columns else None
            if not classes or labels is None or scores is None or isinstance(scores, list):
                continue
            scores = as_array(scores)
            is_whole = None in columns or len(classes) in (2, len(columns))
            if is_whole and scores.shape[1:] in ((), (len(classes),)):
                best = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
                return bool(np.array_equal(as_array(classes)[best], as_array(labels).ravel()))
        return False


def _words(text: str) -> list[str]:
    """Split a name into words and numbers. An ending such as `:0` only numbers the tensor."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r":\d+$", "", text))
    return re.findall(r"[^\W\d_]+|(?:(?<![^\W_])-)?\d+", spaced.lower())


def _flag(name: str, method: str) -> str:
    return f"`--output {shlex.quote(f'{name}={method}')}`"


def _named_after(classes: Sequence[Any], names: Sequence[str]) -> list[str]:
    """Return each class's output, if all are named as one prefix and the class."""
    for prefix in (name.removesuffix(str(classes[0])) for name in names):
        if set(columns := [f"{prefix}{label}" for label in classes]) <= set(names):
            return columns
    return []


def _are_probabilities(values: Array) -> bool:
    sum_to_one = values.size > len(values) and np.allclose(values.sum(axis=-1), 1, atol=1e-3)
    return bool(sum_to_one and ((values >= 0) & (values <= 1)).all())
