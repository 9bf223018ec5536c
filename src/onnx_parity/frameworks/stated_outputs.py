"""Reads what a user says that the outputs of a file stand for: `--output NAME=METHOD`."""

import re
from collections.abc import Mapping

import numpy as np

from onnx_parity.core.errors import UsageError, describe, unknown_name
from onnx_parity.frameworks.base import NOTHING, Binding, Role
from onnx_parity.frameworks.output_sample import OutputSample

INDICES = Role("predict", indexed=True)
# What an output can stand for, the most usual first. A user may name other methods of the model.
METHODS = (
    "predict",
    "predict_proba",
    "decision_function",
    "predict_log_proba",
    "transform",
    "transform with NaN for zero",
    "score_samples",
    "apply",
    "decision_path",
    "return_std",
    "return_cov",
    "kneighbors indices",
    "kneighbors distances",
    "classes_",
)
_SHORT = {
    "predict": "label labels",
    "predict_proba": "proba probability probabilities",
    "decision_function": "margin margins raw raw_score raw_scores output_margin logit logits",
    "predict as indices": "index indices class_index class_indices",
    "apply": "leaves",
    "return_std": "std",
    "return_cov": "cov",
    "kneighbors distances": "distances",
    "classes_": "classes",
}
_SPELLINGS = {short: method for method, words in _SHORT.items() for short in words.split()}
_SPELLINGS |= {method.lower().replace(" ", "_"): method for method in (*METHODS, *_SHORT)}
_COLUMN = re.compile(r"(.+?)\s*(?:\[\s*(?::\s*,\s*)?(\d+)\s*\]|:\s*(\d+))")
_CHANGES_THE_MODEL = ("_", "fit", "partial_fit", "set_")


def stated_roles(sample: OutputSample, stated: Mapping[str, str]) -> dict[str, Role | None]:
    """Return the role of each output that is named, or None where it is said to have none."""
    _require_outputs(stated, sample.names)
    roles = {name: _parsed(text) for name, text in stated.items()}
    if len(roles) == len(sample.names) and not any(roles.values()):
        raise UsageError(f"Every output is given as {NOTHING}. Leave at least one to compare.")
    for name, role in roles.items():
        if role is not None and (problem := _problem(sample, role)):
            raise UsageError(f"The output {name} cannot stand for {stated[name]}. {problem}")
    return roles


def confirm(binding: Binding, stated: Mapping[str, str]) -> None:
    """Raise a `UsageError` unless the outputs of a file of `export` are as the user says."""
    _require_outputs(stated, [*binding.roles, *binding.unmatched])
    for name, text in stated.items():
        own, said = binding.roles.get(name), _parsed(text)
        described = own.describe() if own else NOTHING
        if described != (said.describe() if said else NOTHING):
            raise UsageError(
                f"In the exported file the output {name} stands for {described}, and not for "
                f"{text}. `outputs` cannot change what is exported: correct it, or leave it out."
            )


def _require_outputs(stated: Mapping[str, str], names: list[str]) -> None:
    for name in stated:
        if name not in names:
            raise UsageError(
                f"{unknown_name('output', name, names)} The file has: {', '.join(names)}."
            )


def _parsed(text: str) -> Role | None:
    word, column = text.strip(), None
    if found := _COLUMN.fullmatch(word):
        word, column = found[1], int(found[2] or found[3])
    method = _SPELLINGS.get(re.sub(r"[\s-]+", "_", word.lower()), word)
    if column is None and method.lower() == NOTHING:
        return None
    is_indexed = method == INDICES.describe()
    return Role("predict" if is_indexed else method, column, indexed=is_indexed)


def _problem(sample: OutputSample, role: Role) -> str | None:
    """Say why the model cannot answer in a role."""
    source, method = sample.source, role.method
    if method not in METHODS and method.startswith(_CHANGES_THE_MODEL):
        return "That method gives no answers."
    if (answer := sample.answer(method)) is None:
        error = sample.errors.get(method)
        if error is not None and not isinstance(error, AttributeError):
            return f"The model refuses that call: {describe(error, 200)}"
        quick = (known for known in METHODS if known != "decision_path")
        own = [known for known in quick if sample.answer(known) is not None]
        own += [INDICES.describe()] if source.is_classifier and source.classes else []
        return f"The model has no such method. Choose from: {', '.join(own)}, {NOTHING}."
    if role.indexed and not (source.is_classifier and source.classes):
        return "Only a classifier of one target has class indices."
    if role.column is None:
        return None
    shape: tuple[int, ...] = () if isinstance(answer, list) else np.shape(answer)
    is_one_margin = method == "decision_function" and source.is_classifier and len(shape) == 1
    width = 2 if is_one_margin else shape[1] if len(shape) == 2 else 0
    if not width:
        return f"{method} has no columns."
    return f"{method} has the columns 0 to {width - 1}." if role.column >= width else None
