"""Reads from a fitted estimator what probes need: trees, thresholds, categories and words."""

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer

from onnx_parity.core.errors import RowsRefusedError
from onnx_parity.frameworks.boosting.asked_trees import asked_trees
from onnx_parity.frameworks.boosting.catboost_categories import CategoryFeatures
from onnx_parity.frameworks.boosting.catboost_names import hashes_of, names_for
from onnx_parity.frameworks.boosting.libraries import Boosted, ensemble_of
from onnx_parity.frameworks.code.calls import called_models
from onnx_parity.frameworks.code.contents import contents_of, is_library_model
from onnx_parity.frameworks.code.served import Served
from onnx_parity.frameworks.sklearn import dictionaries, hashed_words
from onnx_parity.frameworks.sklearn.alike import alike_columns
from onnx_parity.frameworks.sklearn.asked_trees import DecisionTrees, HistogramTrees
from onnx_parity.frameworks.sklearn.fitted_tables import knots, stored_rows
from onnx_parity.frameworks.sklearn.other_libraries import structure_of_step
from onnx_parity.frameworks.sklearn.parts import (
    Part,
    last_part,
    methods_of,
    own_categories,
    own_code_of,
    parts,
    with_codes,
)
from onnx_parity.frameworks.sklearn.tree_tables import histogram_table, tree_table
from onnx_parity.inputs.hashed_categories import HashedCategories
from onnx_parity.inputs.structure import (
    Categories,
    OwnCode,
    Splits,
    Structure,
    View,
    Vocabulary,
    rows_of,
    then,
)


def structure_of(estimator: Any) -> Structure:
    """Behind users' code, it has every model that the code holds, called or not."""
    return _structure(estimator, list(parts(estimator)))


def _narrowed(estimator: Any, rows: Any) -> Structure:
    def used(step: Any, view: View) -> list[Any]:
        """Other rows may reach a model that lies in one list or dict with a called one."""
        try:
            given = view(copy.deepcopy(rows))
        except RowsRefusedError:
            return []
        found = {id(model): model for model in called_models(methods_of(step), rows_of(given))}
        for group in contents_of(own_code_of(step)).groups:
            if any(id(model) in found for model in group):
                found |= {id(model): model for model in group if is_library_model(model)}
        return list(found.values())

    return _structure(estimator, list(parts(estimator, held=used)))


def _structure(estimator: Any, every: list[Part]) -> Structure:
    methods = (getattr(estimator, name, None) for name in ("predict_proba", "predict", "transform"))
    found = Structure(predict=next(filter(None, methods), len))
    if isinstance(estimator, Served):
        found.predict = estimator
    found.alike_columns = functools.partial(alike_columns, estimator)
    found.hashes_values = any(
        isinstance(p.estimator, FeatureHasher) or hasattr(p.estimator, "hash_method") for p in every
    )
    pieces = (own_code_of(part.estimator) for part in every)
    if contents := [contents_of(code) for code in pieces if code is not None]:
        found.own_code = OwnCode(
            [value for own in contents for value in own.literals],
            [value for own in contents for value in own.values],
            [function for own in contents for function in own.functions],
            functools.partial(_narrowed, estimator),
        )
        found = sum(map(structure_of_step, every), found)
        every = [part for part in every if is_library_model(part.estimator)]
    last = last_part(estimator).estimator
    if own_code_of(last) is not None:
        linear = (p for p in every if _is_linear(p.estimator) and is_classifier(p.estimator))
        found.linear_labels += [
            estimator.predict if p.estimator is last else then(p.view, p.estimator.predict)
            for p in linear
        ]
    elif is_classifier(last) and any(_is_linear(part.estimator) for part in parts(last)):
        found.linear_labels.append(estimator.predict)
    tables, tree_estimators = [], []
    for part in every:
        inner, view = part.estimator, part.view
        if isinstance(inner, Boosted):
            found += _boosted(part)
            continue
        if hasattr(inner, "tree_"):
            tables.append(tree_table(inner))
            tree_estimators.append(inner)
            found.splits.append(Splits.of_tree(with_codes(inner, view), tables[-1]))
        elif hasattr(inner, "_predictors"):
            found += _histogram_boosting(part)
        elif getattr(inner, "clip", False) and hasattr(inner, "data_min_"):
            ends = list(zip(inner.data_min_, inner.data_max_, strict=True))
            found.splits.append(Splits.by_feature(view, ends, are_bends=True))
        elif thresholds := _thresholds(inner):
            found.splits.append(Splits.by_feature(view, thresholds))
        found.stored_rows += stored_rows(part)
        found.knots += knots(part)
        codes = getattr(inner, "n_categories_", ())  # of CategoricalNB
        if categories := own_categories(inner) or [list(range(count)) for count in codes]:
            found.categories.append(Categories(view, categories))
        if hasattr(inner, "build_analyzer"):
            found.vocabularies.append(_vocabulary(part, every))
        elif isinstance(inner, DictVectorizer):
            found.categories_by_rows.append(functools.partial(dictionaries.categories_of, part))
        elif isinstance(inner, FeatureHasher):
            found.categories_by_rows.append(
                functools.partial(hashed_words.categories_of, part, every)
            )
        marker = getattr(inner, "missing_values", None)
        if isinstance(marker, str | int | float | np.number) and marker == marker:
            found.missing_markers.append((view, marker))
        if hasattr(inner, "kneighbors"):
            found.neighbours.append(then(view, functools.partial(_nearest, inner)))
    if tables:
        found.library_trees.append(DecisionTrees(tables, tree_estimators))
    return found


def _vocabulary(part: Part, every: list[Part]) -> Vocabulary:
    vectorizer, view = part.estimator, part.view
    terms, are_words = getattr(vectorizer, "vocabulary_", ()), vectorizer.analyzer == "word"
    if isinstance(vectorizer, HashingVectorizer):
        terms = hashed_words.MadeUpTerms(vectorizer, every)
    own_code = (vectorizer.analyzer, vectorizer.preprocessor, vectorizer.tokenizer)
    if vectorizer.input != "content" or any(map(callable, own_code)):  # it may not take strings
        return Vocabulary(view, terms, are_words)
    pattern = vectorizer.token_pattern if are_words else None
    return Vocabulary(view, terms, are_words, pattern, vectorizer.build_analyzer)


def _is_linear(estimator: Any) -> bool:
    return not isinstance(estimator, Boosted) and hasattr(estimator, "coef_")


def _boosted(part: Part) -> Structure:
    ensemble = ensemble_of(part.estimator)
    features = then(part.view, ensemble.features)
    found = Structure([Splits.of_tree(features, tree) for tree in ensemble.trees])
    if ensemble.trees or not (ensemble.refusal or ensemble.weights is not None):
        found.library_trees.append(asked_trees(part.estimator, ensemble))
    known = {feature: set[Any]() for feature in ensemble.truncated}
    for tree in ensemble.trees:
        for node, codes in tree.category_sets.items():
            known[tree.features[node]].update(codes.tolist())

    def categories(named: Mapping[int, Sequence[Any]]) -> list[Categories]:
        by_feature = {n: sorted(codes) for n, codes in known.items()}
        # Each split has a way for a missing category, whether or not training had one.
        by_feature |= {n: [*values, np.nan] for n, values in named.items()}
        listed = [by_feature.get(n) for n in range(max(by_feature, default=-1) + 1)]
        return [Categories(part.view, listed)] if listed else []

    def by_rows(rows: Any) -> list[Categories]:
        return categories(ensemble.categories_in(rows_of(part.view(rows))))

    if ensemble.coded or (ensemble.unplaced and not ensemble.categories):
        found.categories_by_rows.append(by_rows)
    else:
        found.categories += categories(ensemble.categories)
    if not np.isnan(ensemble.missing):
        found.missing_markers.append((part.view, ensemble.missing))
    if ensemble.category_features:
        found += _hashed(part.view, features, ensemble.category_features)
    return found


def _hashed(view: View, features: View, own: CategoryFeatures) -> Structure:
    tables = [statistics.combination for statistics in own.statistics]
    hashed = HashedCategories(view, own.plain, own.columns, own.flags, tables, hashes_of, names_for)
    borders = {(c.column, c.border) for t in tables for c in t.conditions if c.hash is None}
    columns, thresholds = np.reshape(sorted(borders), (-1, 2)).T
    return Structure(
        [Splits(features, columns.astype(int), thresholds)], hashed_categories=[hashed]
    )


def _nearest(model: Any, rows: Any) -> Any:
    return np.sort(model.kneighbors(rows, return_distance=False))


def _histogram_boosting(part: Part) -> Structure:
    model, view = part.estimator, with_codes(part.estimator, part.view)
    tables = [histogram_table(tree) for trees in model._predictors for tree in trees]
    splits = [Splits.of_tree(view, table, is_rounded=True) for table in tables]
    return Structure(splits, library_trees=[HistogramTrees(tables, model)])


def _thresholds(estimator: Any) -> list[Any]:
    """Return, for each feature, the values at which the estimator changes its rule."""
    if hasattr(estimator, "bin_edges_"):
        return list(estimator.bin_edges_)
    name = {"Binarizer": "threshold", "BernoulliNB": "binarize"}.get(type(estimator).__name__)
    threshold = getattr(estimator, name) if name else None
    return [] if threshold is None else [[threshold]] * getattr(estimator, "n_features_in_", 0)
