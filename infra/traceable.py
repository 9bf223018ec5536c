"""Fills the tables of docs/traceable.md from the tracer's registry. `make docs` runs it."""

import pkgutil
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from marked_tables import filled, table

import onnx_parity.convert.tracing.calls  # noqa: F401  it fills the registry
from onnx_parity.convert.tracing.lazy import GENERATORS
from onnx_parity.convert.tracing.objects.nearest import ACROSS_ROWS
from onnx_parity.convert.tracing.objects.registry import FIXED_METHODS, FUNCTIONS, METHODS

PAGE = Path(__file__).parents[1] / "docs" / "traceable.md"
# The heading of each owner in the registry, and what users write before its names.
_OWNERS = {
    "DataFrame": ("A DataFrame", "DataFrame."),
    "Series": ("A column", "Series."),
    "str": ("A column of text", "Series.str."),
    "dt": ("A column of dates or spans", "Series.dt."),
    "cat": ("A column of categories", "Series.cat."),
    "Categorical": ("A `pd.Categorical`", "Categorical."),
    "array": ("An array", "ndarray."),
    "sparse": ("A sparse matrix", "csr_matrix."),
    "row": ("One row, as in `apply(axis=1)`", ""),
    "value": ("One number, text or date", ""),
    "match": ("A match of `re`", "Match."),
    "set": ("A set of words", "set."),
}
_INTERNAL = {"bytes", "encoded", "fixed", "groups", "iloc", "index", "list", "loc", "objects"}
_INTERNAL |= {"operator"}
# Where users find the functions. A function is listed under the first that has it.
_MODULES = (
    *("builtins", "numpy", "numpy.linalg", "pandas", "pandas.DataFrame", "pandas.api.types"),
    *("scipy.special", "scipy.sparse", "scipy.spatial.distance", "sklearn.utils.validation"),
    *("sklearn.preprocessing", "sklearn.metrics.pairwise", "math", "bisect", "copy", "datetime"),
    *("datetime.date", "datetime.datetime", "re", "unicodedata", "statistics"),
    "dataclasses",
    *("builtins.dict", "pandas.Timestamp", "scipy.stats", "scipy.stats.norm"),
)
_SHORT = {"numpy": "np", "pandas": "pd"}
_ALIASES = {"absolute": "abs", "remainder": "mod", "isna": "isnull", "notna": "notnull"}
# The registry gives these to several owners at once, and the real class lacks them.
_NOT_REAL = {
    *(("DataFrame", "argmax"), ("DataFrame", "argmin")),
    *(("array", "dtypes"), ("array", "to_list"), ("sparse", "dtypes")),
}
_SUMMARY = METHODS["Series", "describe"].run  # its result may only be logged


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(set(names), key=lambda n: (n.lower(), n)))


def _methods(owner: str, *, for_logging: bool) -> Iterator[str]:
    for (own, name), operation in METHODS.items():
        is_public = name.isidentifier() and name != "del" and not name.startswith("_")
        is_wanted = own == owner and (operation.run is _SUMMARY) == for_logging
        if is_wanted and is_public and (own, name) not in _NOT_REAL:
            yield name


def _module_of(function: Any) -> str:
    for module in _MODULES:
        if getattr(pkgutil.resolve_name(module), function.__name__, None) == function:
            return module
    raise LookupError(f"Add the module of {function!r} to _MODULES in infra/traceable.py.")


def _functions(*, for_logging: bool) -> dict[str, list[str]]:
    """Return the functions' names as users write them, by package."""
    found = defaultdict[str, list[str]](list)
    if not for_logging:
        found["builtins"] += [function.__name__ for function in GENERATORS]
    for function, operation in FUNCTIONS.items():
        if (operation.run is _SUMMARY or function in (repr, ascii)) != for_logging:
            continue
        package, *inner = _module_of(function).split(".")
        prefix = inner if package == "builtins" else [_SHORT.get(package, package), *inner]
        # Which tests of a type there are depends on the release of pandas.
        name = re.sub(r"^is_\w+_dtype$", "is_*_dtype", function.__name__)
        found[package] += [".".join([*prefix, own]) for own in (name, _ALIASES.get(name, name))]
    return found


def _tables() -> dict[str, str]:
    if unknown := {owner for owner, _ in METHODS} - {*_OWNERS, *_INTERNAL}:
        raise LookupError(f"Add {sorted(unknown)} to _OWNERS or _INTERNAL in infra/traceable.py.")
    functions, fixed = _functions(for_logging=False), defaultdict(list)
    packages = dict.fromkeys(module.partition(".")[0] for module in _MODULES)
    for owner, name in FIXED_METHODS:
        fixed[owner.__name__].append(name)
    summaries = [
        *(
            [heading, _listed(prefix + name for name in names)]
            for owner, (heading, prefix) in _OWNERS.items()
            if (names := list(_methods(owner, for_logging=True)))
        ),
        *([f"`{own}`", _listed(names)] for own, names in _functions(for_logging=True).items()),
    ]
    return {
        "methods": table(
            ["On", "Methods and attributes"],
            [
                [heading, _listed(prefix + name for name in _methods(owner, for_logging=False))]
                for owner, (heading, prefix) in _OWNERS.items()
            ],
        ),
        "functions": table(
            ["Of", "Functions"], [[f"`{own}`", _listed(functions[own])] for own in packages]
        ),
        "fixed": table(
            ["A fixed", "Methods"],
            [[f"`{own}`", _listed(fixed[own])] for own in sorted(fixed, key=str.lower)],
        ),
        "logged": table(["On, or of", "Operations"], summaries),
        "refused": table(
            ["Operations", "Instead"],
            [[_listed(names.split()), advice] for names, advice in ACROSS_ROWS.items()],
        ),
    }


def page() -> str:
    return filled(PAGE, _tables())


if __name__ == "__main__":
    PAGE.write_text(page())
