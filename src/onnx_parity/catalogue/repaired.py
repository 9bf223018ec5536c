"""The repaired form of each case whose stock export has a fault that `export` repairs."""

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
    # scikit-learn truncates a mixture's scores on integers, and blurs float32 distances.
    "int64-mixed-types": "*GaussianMixture/i64",
    "refused-settings": "*/KNNImputer/weights=distance",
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


def cases(stock: Iterable[Case]) -> Iterator[Case]:
    stock = list(stock)
    faulty = {
        case.id: case for fault in sorted(repaired_faults()) for case in cases_of(fault, stock)
    }
    for name, case in faulty.items():
        yield replace(
            case,
            id=f"repaired/{name.partition('/')[2]}",
            family="repaired",
            options={},
            graph=None,
            convert=with_repairs,
            showcase=False,
        )
