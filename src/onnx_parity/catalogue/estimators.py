"""Cases for every estimator that skl2onnx registers, from its tags and the tables in `recipes`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from skl2onnx import get_latest_tested_opset_version
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from onnx_parity.catalogue import recipes
from onnx_parity.catalogue.case import Case, GraphRules, family_of
from onnx_parity.convert.stock import allowed_options
from onnx_parity.core.results import globs
from onnx_parity.frameworks.sklearn.private import StrOptions, operator_names

Value = TypeVar("Value")

_SHORT = {"float32": "f32", "float64": "f64", "int64": "i64"}
_NOT_NUMBERS = ("text", "dicts", "categories", "names")
_WHOLE_NUMBERS = ("counts", "codes", "labels", "binary-labels")


def registered() -> list[type]:
    classes = (cls for cls in operator_names if cls.__module__.startswith("sklearn."))
    return sorted((c for c in classes if not c.__name__.startswith("_")), key=lambda c: c.__name__)


def cases() -> Iterator[Case]:
    for cls in registered():
        try:
            settings = _merged(recipes.SETTINGS, cls.__name__)
            estimator = cls(**settings)
        except TypeError:  # it has required arguments, and no table gives them
            yield Case(f"sklearn/{cls.__name__}/no-case", family_of(cls), None)
        else:
            yield from _Estimator(estimator).cases()


def _entries(table: Mapping[str, Value], name: str) -> list[Value]:
    return [value for glob, value in table.items() if globs.matches(glob, name)]


def _merged(table: Mapping[str, Mapping[str, Value]], name: str) -> dict[str, Value]:
    return {key: value for entry in _entries(table, name) for key, value in entry.items()}


class _Estimator:
    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        self._name = type(estimator).__name__
        self._tags = get_tags(estimator)
        self._allowed = allowed_options(type(estimator))
        self._listed = next(iter(_entries(recipes.PROBLEMS, self._name)), None)
        self._problems = self._listed or list(self._suited_problems())
        # Converters take another path for two classes than for more, so variants need both.
        self._main = [p for p in self._problems[:2] if p in (self._problems[0], "multiclass")]

    def cases(self) -> Iterator[Case]:
        for problem in self._problems:
            for dtype in _dtypes(problem):
                yield self._case(problem, _SHORT.get(dtype, "strings"), dtype=dtype)
        if self._listed is None and self._tags.target_tags.single_output:
            whole = "count-regression" if is_regressor(self._estimator) else "counts"
            if is_classifier(self._estimator) and "multiclass" not in self._problems:
                whole = "codes"
            case = self._case(whole, "", dtype="int64")
            yield replace(case, id=f"sklearn/{self._name}/i64", derived=True)
        yield from self._parameter_variants()
        yield from self._option_variants()
        main = self._main[-1]
        if globs.matches(recipes.TENSOR_OPS, self._name):
            rules = GraphRules(lacks=recipes.ML_OPERATORS)
            yield self._case(main, "tensor-ops", black_op=recipes.ML_OPERATORS, graph=rules)
        if globs.matches(recipes.SWEPT, self._name):
            newest = {"newest": get_latest_tested_opset_version()}
            for label, opset in ({str(n): n for n in recipes.OPSETS} | newest).items():
                yield self._case(main, f"opset-{label}", opset=opset)

    def _suited_problems(self) -> Iterator[str]:
        targets, takes_gaps = self._tags.target_tags, self._tags.input_tags.allow_nan
        if is_classifier(self._estimator):
            yield "binary"
            if self._tags.classifier_tags.multi_class:
                yield from ("multiclass", "string-labels")
            wanted = {
                "multi-label": self._tags.classifier_tags.multi_label,
                "multi-class-outputs": targets.multi_output
                and hasattr(self._estimator, "predict_proba"),
                "gaps": takes_gaps,
            }
        elif is_regressor(self._estimator):
            wanted = {
                "regression": targets.single_output,
                "multi-output": targets.multi_output,
                "gaps-regression": takes_gaps,
            }
        else:
            wanted = {"multiclass": True}
        yield from (problem for problem, suits in wanted.items() if suits)

    def _case(self, problem: str, variant: str, **more: Any) -> Case:
        """Return one case. Its id omits a regressor's or transformer's default problem."""
        is_usual = problem == self._problems[0] and problem != "binary"
        inputs = self._tags.input_tags
        suffix = "+codes" if inputs.categorical else "+positive" if inputs.positive_only else ""
        plain = {"zipmap": False} if "zipmap" in self._allowed else {}
        keys = {
            "estimator": self._estimator,
            "data": problem if self._listed else problem + suffix,
            **more,
            "options": plain | more.get("options", {}),
        }
        name = variant if is_usual else f"{problem}-{variant}"
        return Case(f"sklearn/{self._name}/{name}", family_of(type(self._estimator)), **keys)

    def _parameter_variants(self) -> Iterator[Case]:
        declared = {f"{key}={value}": {key: value} for key, value in self._declared_choices()}
        for label, parameters in (declared | _merged(recipes.VARIANTS, self._name)).items():
            for companions in self._for_choice(recipes.COMPANIONS, label):
                parameters = {**parameters, **companions}
            data = next(iter(self._for_choice(recipes.OTHER_DATA, label)), "")
            if data is None:
                continue
            estimator = clone(self._estimator).set_params(**parameters)
            once = label.startswith(("metric=", "algorithm=")) or data[:1].isalpha()
            for problem in self._main[:1] if once else self._main:
                case = self._case(problem, label, estimator=estimator, derived=True)
                yield replace(case, data=data if data[:1].isalpha() else case.data + data)

    def _for_choice(self, table: Mapping[tuple[str, str], Value], label: str) -> list[Value]:
        return [
            value
            for (classes, choice), value in table.items()
            if globs.matches(classes, self._name) and globs.matches(choice, label)
        ]

    def _declared_choices(self) -> Iterator[tuple[str, Any]]:
        """Yield each string or boolean that a parameter declares and does not already have."""
        current = self._estimator.get_params(deep=False)
        for key, constraints in getattr(self._estimator, "_parameter_constraints", {}).items():
            if key in recipes.INERT or key not in current or not isinstance(constraints, list):
                continue
            choices: list[Any] = []
            for constraint in constraints:
                if isinstance(constraint, StrOptions):
                    choices += sorted(constraint.options - (constraint.deprecated or set()))
                elif constraint is bool or (
                    isinstance(constraint, str) and constraint == "boolean"
                ):
                    choices += [False, True]
            yield from ((key, choice) for choice in choices if str(choice) != str(current[key]))

    def _option_variants(self) -> Iterator[Case]:
        for label, options in recipes.OPTIONS.items():
            key, value = next(iter(options.items()))
            if value not in (self._allowed.get(key) or ()):
                continue
            if key == "raw_scores" and not hasattr(self._estimator, "decision_function"):
                continue  # there is nothing for the scores to be compared with
            problems = self._main
            if key in ("zipmap", "output_class_labels") and "string-labels" in self._problems:
                problems = ["binary", "string-labels"] if value is True else ["multiclass"]
            yield from (self._case(problem, label, options=options) for problem in problems)


def _dtypes(problem: str) -> list[str]:
    if problem in _NOT_NUMBERS:
        return ["float32" if problem == "dicts" else "object"]
    return ["float32", "float64", *(["int64"] if problem in _WHOLE_NUMBERS else [])]
