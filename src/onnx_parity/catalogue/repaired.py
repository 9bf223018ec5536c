"""The file that `export` writes, for each stock case with the usual options."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from onnx_parity.catalogue.case import Case, with_repairs
from onnx_parity.convert.repairs import repair_names
from onnx_parity.core.results import globs
from onnx_parity.core.suites.loading import builtin_expectations

# Faults whose repair covers only some of their cases, and the cases that `export` refuses.
REFUSED = {
    "neighbours-metrics": "*metric={braycurtis,canberra,correlation,hamming,mahalanobis,"
    "nan_euclidean,seuclidean}",
    "int64-mixed-types": "*GaussianMixture/i64",
    "refused-settings": "*/KNNImputer/weights=distance",
}
# The cases for which `export` writes no file, since it has none or its own check fails.
_WITHOUT_FILE = {
    REFUSED["neighbours-metrics"]: "It has no converter for this metric.",
    REFUSED["int64-mixed-types"]: "On integers, scikit-learn truncates a mixture's scores.",
    REFUSED["refused-settings"]: "On float32 rows, scikit-learn blurs the distances.",
    "*kernel=precomputed": "It has no converter for a precomputed kernel.",
    "*/VarianceThreshold/i64": "An output of integers cannot pass a missing value on.",
    "*/{pca-boosting,stacked-under-tree}": "On float32 rows, a rounded sum crosses a tree's split.",
}
# Faults that the repairs of other names cure along the way.
CURED_BY_OTHERS = ("int64-mixed-types", "refused-settings")


def repaired_faults() -> set[str]:
    """The boosters' faults are left out: their families have repaired cases of their own."""
    return {e.name for e in builtin_expectations()} & {*repair_names(), *CURED_BY_OTHERS}


def cases_of(fault: str, stock: Iterable[Case]) -> Iterator[Case]:
    """A case that differs from another by a converter's option only has no form of its own."""
    [expectation] = (entry for entry in builtin_expectations() if entry.name == fault)
    patterns = {glob.partition(":")[0] for s in expectation.symptom for glob in s.checks}
    any_pattern = re.compile("|".join(globs.compiled(pattern).pattern for pattern in patterns))
    for case in stock:
        if (
            case.is_plain
            and any_pattern.fullmatch(case.id)
            and not globs.matches(REFUSED.get(fault, ""), case.id)
        ):
            yield case


def cases(stock: Iterable[Case]) -> tuple[list[Case], list[Case]]:
    """Return those whose stock file has a fault that `export` repairs, and the others."""
    stock = list(stock)
    faulty = {
        case.id: case for fault in sorted(repaired_faults()) for case in cases_of(fault, stock)
    }
    others = (c for c in stock if c.listed_as and c.is_plain and c.estimator is not None)
    return (
        [_exported(case) for case in faulty.values()],
        [_exported(case, _why_no_file(case)) for case in others if case.id not in faulty],
    )


def _why_no_file(case: Case) -> str | None:
    return next((why for glob, why in _WITHOUT_FILE.items() if globs.matches(glob, case.id)), None)


def _exported(case: Case, why_no_file: str | None = None) -> Case:
    return replace(
        case,
        id=f"repaired/{case.id.partition('/')[2]}",
        family="repaired",
        options={},
        graph=None,
        convert=with_repairs,
        showcase=False,
        why_no_file=why_no_file,
    )
