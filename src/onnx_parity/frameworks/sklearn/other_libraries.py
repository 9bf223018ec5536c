"""Reads the categories, bins and caps of feature-engine's and category_encoders' fitted steps.

Neither library is imported here: a user who has such a step has loaded it.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.frameworks.sklearn.parts import Part
from onnx_parity.inputs.structure import Categories, Knots, Splits, Structure, then

PACKAGES = ("category_encoders", "feature_engine")


def package_of(step: Any) -> str:
    return type(step).__module__.partition(".")[0]


def input_names(step: Any) -> list[Any]:
    """Return the names that a step gives to the columns of an array."""
    return list(getattr(step, "feature_names_in_", ()))


def structure_of_step(part: Part) -> Structure:
    step, found = part.estimator, Structure()
    if package_of(step) not in PACKAGES:
        return found

    def view_of(names: Any) -> Any:
        return then(part.view, functools.partial(_columns, step, list(names)))

    if categories := dict(_categories(step)):
        found.categories.append(Categories(view_of(categories), list(categories.values())))
    state = vars(step)
    edges = {name: own for name, own in state.get("binner_dict_", {}).items() if np.iterable(own)}
    if edges:
        bins = [np.array(own, float) for own in edges.values()]
        found.splits.append(Splits.by_feature(view := view_of(edges), bins))
        found.knots.append(Knots(view, type(step).__name__, bins, are_steps=True))
    for caps in filter(None, map(state.get, ("left_tail_caps_", "right_tail_caps_"))):
        ends = [np.array([own], float) for own in caps.values()]
        are_bends = not state.get("add_indicators")
        found.splits.append(Splits.by_feature(view := view_of(caps), ends, are_bends=are_bends))
        found.knots.append(Knots(view, type(step).__name__, ends, are_steps=True))
    return found


def object_columns(steps: Sequence[Any]) -> list[Any]:
    """Return the columns that feature-engine took for categories, which it does only by type."""
    own = (vars(step) for step in steps if package_of(step) == "feature_engine")
    return [n for state in own if state.get("ignore_format") is False for n in state["variables_"]]


def _columns(step: Any, names: Sequence[Any], rows: Any) -> Array:
    table = pd.DataFrame(rows)
    table = table if hasattr(rows, "iloc") else table.set_axis(input_names(step), axis=1)
    return np.asarray(table[names])


def _categories(step: Any) -> Iterator[tuple[Any, list[Any]]]:
    state = vars(step)
    if package_of(step) == "feature_engine":
        tables = state.get("encoder_dict_") or state.get("category_dict_") or {}
        yield from ((name, list(own)) for name, own in tables.items())
        return
    mapping = vars(state.get("ordinal_encoder") or step).get("mapping") or {}
    if not isinstance(mapping, Mapping):
        mapping = {own["col"]: own["mapping"] for own in mapping if "mapping" in own}
    lumped = state.get("min_group_lumping_") or {}
    for name in (name for name in mapping if name in input_names(step)):
        own = mapping[name] if isinstance(mapping[name], Mapping) else mapping[name].index
        yield name, [*own, *lumped.get(name, ())]
