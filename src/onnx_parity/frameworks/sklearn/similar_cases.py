"""Names the cases of the catalogue that an estimator resembles."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.sklearn.parts import parts


def similar_cases(estimator: Any, traits: Sequence[str]) -> Iterator[str]:
    """Yield the ids that the catalogue would give to the model's parts, the most specific first."""
    kinds = {type(part.estimator): part.estimator for part in parts(estimator)}
    for general in (False, True):
        for cls, part in kinds.items():
            problem = ""
            with contextlib.suppress(AttributeError, TypeError):
                problem = "binary-" if len(part.classes_) == 2 else "multiclass-"
            variants = [*traits, "strings"] if general else list(_settings(part))
            for prefix, variant in itertools.product({problem, ""}, variants):
                yield f"sklearn/{cls.__name__}/{prefix}{variant}"


def _settings(part: Any) -> Iterator[str]:
    if is_users(part):
        return
    for key, value in part.get_params(deep=False).items():
        if isinstance(value, str | bool):
            yield f"{key}={value}"
    if getattr(part, "is_categorical_", None) is not None:
        yield "categorical_features=0"
    if getattr(part, "analyzer", None) == "word" and part.ngram_range[1] > 1:
        yield from (*(["stop_words-bigrams"] if part.stop_words else []), "ngram_range=1..2")
    if hasattr(part, "calibrated_classifiers_") and hasattr(part.estimator, "steps"):
        yield "calibrated-pipeline"
