"""Random `ai.onnx.ml` nodes with every setting, and rows that probe them."""

import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
CUTS = np.float32([-np.inf, -1.5, -1e-45, 0, 1e-45, 0.3, 1, 2, 3, np.inf])
WIDTH = 3


def model_of(operator, rows, outputs=1, version=3, constants=(), **attributes):
    """The outputs' types and shapes are those that onnxruntime gives."""
    names = [f"Y{n}" for n in range(outputs)]
    weights = [numpy_helper.from_array(c, f"C{n}") for n, c in enumerate(constants)]
    inputs = ["X", *(weight.name for weight in weights)]
    node = helper.make_node(operator, inputs, names, domain="ai.onnx.ml", **attributes)
    kind = helper.np_dtype_to_tensor_dtype(rows.dtype)
    given = [helper.make_tensor_value_info("X", kind, [None, *rows.shape[1:]])]
    results = [onnx.ValueInfoProto(name=name) for name in names]
    graph = helper.make_graph([node], "test", given, results, weights)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def tree_rows(rng, dtype=np.float32):
    """On and beside each cut, and NaN."""
    cuts = CUTS.astype(dtype)
    beside = [np.nextafter(cuts, dtype(side)) for side in (-np.inf, np.inf)]
    return rng.choice(np.r_[cuts, *beside, np.full(4, np.nan, dtype)], (300, WIDTH))


def _shape(rng, depth):
    """Return the children of each node of a random tree, or None for a leaf."""
    children, depths = [None], [0]
    for node, level in enumerate(depths):  # which grows
        if level < depth and (not node or rng.random() < 0.7):
            children[node] = (len(children), len(children) + 1)
            children += [None, None]
            depths += [level + 1] * 2
    return children


def old_trees(rng, prefix, ids_of, weights=None, modes=MODES):
    """`ids_of` gives, for a tree's number, the outputs that one of its leaves has weights for."""
    nodes, leaves = [], []
    for tree in range(rng.integers(5, 9)):
        for node, pair in enumerate(_shape(rng, rng.integers(0, 5))):
            test = (rng.integers(WIDTH), rng.choice(modes), rng.choice(CUTS), rng.integers(2))
            nodes.append((tree, node, *(test if pair else (0, "LEAF", 0.0, 0)), *(pair or (0, 0))))
            for output in () if pair else ids_of(tree):
                leaves.append((tree, node, output, (weights or rng.normal)()))
    keys = "treeids nodeids featureids modes values missing_value_tracks_true"
    keys = [f"nodes_{key}" for key in f"{keys} truenodeids falsenodeids".split()]
    keys += [f"{prefix}_{key}" for key in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]
    return {key: np.array(column).tolist() for key, column in zip(keys, columns, strict=True)}


def _floats(rng, *shape):
    return rng.normal(size=shape).ravel().tolist()


def _labels(rng, count, key="classlabels_ints"):
    if rng.integers(2):
        return {"classlabels_strings": [f"class {n}" for n in range(count)]}
    return {key: list(range(count)) if count == 2 else (np.arange(count) * 7 - 3).tolist()}


def tree_regressor(rng):
    count, rows = int(rng.integers(1, 4)), tree_rows(rng, rng.choice([np.float32, np.float64]))
    layouts = [lambda t: range(count), lambda t: [t % count], lambda t: [rng.integers(count)]]
    settings = old_trees(rng, "target", layout := rng.choice(layouts)) | {
        "aggregate_function": rng.choice(["SUM", "AVERAGE", "MIN", "MAX"]),
        "post_transform": rng.choice(TRANSFORMS),
    }
    if rng.integers(2) and layout is not layouts[-1]:  # onnxruntime drops it without a weight
        settings["base_values"] = _floats(rng, count)
    return model_of("TreeEnsembleRegressor", rows, n_targets=count, **settings), rows


def tree_classifier(rng):
    count, rows = int(rng.integers(3, 6)), tree_rows(rng)
    settings = old_trees(rng, "class", rng.choice([lambda t: range(count), lambda t: [t % count]]))
    settings |= {"post_transform": rng.choice(TRANSFORMS)}
    settings |= {"base_values": _floats(rng, count)} if rng.integers(2) else {}
    labels = _labels(rng, count, "classlabels_int64s")
    return model_of("TreeEnsembleClassifier", rows, 2, **settings, **labels), rows


def tree_classifier_of_two(rng):
    rows, ids = tree_rows(rng), [[0], [0], [1], [0, 1]][rng.integers(4)]
    settings = old_trees(rng, "class", lambda t: ids, rng.choice([None, lambda: rng.random() / 3]))
    settings |= {"post_transform": rng.choice(TRANSFORMS)}
    if bases := rng.integers(2 if ids == [1] else 3):
        settings["base_values"] = _floats(rng, bases)
    labels = _labels(rng, 2, "classlabels_int64s")
    return model_of("TreeEnsembleClassifier", rows, 2, **settings, **labels), rows


def tree_ensemble(rng):
    dtype, count = rng.choice([np.float32, np.float64]), int(rng.integers(1, 4))
    roots, branches, leaves = [], [], 0
    for _ in range(rng.integers(1, 6)):
        children, start = _shape(rng, rng.integers(1, 5)), len(branches)
        inner = [node for node, pair in enumerate(children) if pair]
        roots.append(start)
        for node in inner:
            sides = [
                (start + inner.index(c), 0) if children[c] else ((leaves := leaves + 1) - 1, 1)
                for c in children[node]
            ]
            branches.append([*sides[0], *sides[1]])
    modes = rng.integers(7, size=len(branches))
    sets = [np.r_[rng.permutation(4)[: rng.integers(1, 5)], np.nan] for _ in modes]
    keys = ("nodes_truenodeids", "nodes_trueleafs", "nodes_falsenodeids", "nodes_falseleafs")
    settings = dict(zip(keys, np.transpose(branches).tolist(), strict=True))
    tensors = {"nodes_splits": rng.choice(CUTS, len(modes)), "leaf_weights": _floats(rng, leaves)}
    if 6 in modes:
        tensors["membership_values"] = np.concatenate(list(itertools.compress(sets, modes == 6)))
    settings |= {key: numpy_helper.from_array(np.array(v, dtype)) for key, v in tensors.items()}
    settings |= {
        "nodes_modes": numpy_helper.from_array(modes.astype(np.uint8)),
        "nodes_featureids": rng.integers(WIDTH, size=len(modes)).tolist(),
        "nodes_missing_value_tracks_true": rng.integers(2, size=len(modes)).tolist(),
        "leaf_targetids": rng.integers(count, size=leaves).tolist(),
        "aggregate_function": int(rng.integers(4)),
        "post_transform": int(rng.choice([0, 3])),
    }
    rows = tree_rows(rng, dtype)
    return model_of("TreeEnsemble", rows, 1, 5, tree_roots=roots, n_targets=count, **settings), rows


def _rows(rng):
    return rng.normal(size=(100, WIDTH)).astype(np.float32)


def linear_regressor(rng):
    count, rows = int(rng.integers(1, 4)), _rows(rng)
    settings = {"coefficients": _floats(rng, count, WIDTH), "targets": count}
    settings |= {"intercepts": _floats(rng, count)} if rng.integers(2) else {}
    settings["post_transform"] = rng.choice(TRANSFORMS)
    return model_of("LinearRegressor", rows, **settings), rows


def probit(rng):
    rows = rng.uniform(0.02, 0.45, (100, 1)).astype(np.float32)
    settings = {"coefficients": [1.0, -1.0], "intercepts": [0.0, 1.0], "targets": 2}
    return model_of("LinearRegressor", rows, post_transform="PROBIT", **settings), rows


def linear_classifier(rng):
    count, rows = int(rng.integers(1, 5)), _rows(rng)
    settings = {"coefficients": _floats(rng, count, WIDTH), "intercepts": _floats(rng, count)}
    settings |= _labels(rng, max(count, 2)) | {"post_transform": rng.choice(TRANSFORMS)}
    return model_of("LinearClassifier", rows, 2, **settings), rows


def _kernel(rng, count):
    vectors = rng.normal(size=(count, WIDTH)) * rng.choice([1, 5], (count, 1))
    kernel = rng.choice(["LINEAR", "POLY", "RBF", "RBF", "SIGMOID"])
    settings = [rng.random() if kernel == "RBF" else 0.1, rng.normal(), float(rng.integers(1, 6))]
    vectors = vectors.ravel().tolist()
    return {"kernel_type": kernel, "kernel_params": settings, "support_vectors": vectors}


def svm_regressor(rng):
    count, rows = int(rng.choice([0, 1, 9])), _rows(rng)
    settings = {"coefficients": _floats(rng, count or WIDTH), "rho": _floats(rng, 1)}
    settings |= _kernel(rng, count) if count else {"kernel_params": [0.0, 0.0, 0.0]}
    settings |= {"one_class": int(rng.integers(2)), "post_transform": rng.choice(TRANSFORMS)}
    return model_of("SVMRegressor", rows, n_supports=count, **settings), rows


def svm_classifier(rng):
    count, rows = int(rng.choice([2, 2, 3, 4, 9])), _rows(rng)
    sizes, pairs = rng.integers(1, 4, count), count * (count - 1) // 2
    settings = _kernel(rng, sizes.sum()) | _labels(rng, count)
    settings |= {"coefficients": _floats(rng, count - 1, sizes.sum()), "rho": _floats(rng, pairs)}
    settings |= {"vectors_per_class": sizes.tolist(), "post_transform": rng.choice(TRANSFORMS[:3])}
    if rng.integers(2):
        settings |= {"prob_a": _floats(rng, pairs), "prob_b": _floats(rng, pairs)}
    return model_of("SVMClassifier", rows, 2, **settings), rows


def _any_rows(rng, *dtypes):
    rows = rng.integers(-3, 4, [(50, WIDTH), (WIDTH,)][rng.integers(2)])
    return rows.astype(rng.choice(dtypes))


def scaler(rng):
    rows, count = _any_rows(rng, np.float32, np.float64, np.int64), rng.choice([1, WIDTH])
    return model_of("Scaler", rows, offset=_floats(rng, count), scale=_floats(rng, count)), rows


def imputer(rng):
    rows, count = _any_rows(rng, np.float32, np.int64), rng.choice([1, WIDTH])
    if rows.dtype == np.int64:
        values = rng.integers(9, 99, count).tolist()
        return model_of("Imputer", rows, imputed_value_int64s=values, replaced_value_int64=1), rows
    rows[rows == 2], rows[rows == 3] = np.nan, np.inf
    settings = {"replaced_value_float": float(rng.choice([np.nan, 1]))}
    return model_of("Imputer", rows, imputed_value_floats=_floats(rng, count), **settings), rows


def normalizer(rng):
    rows = _any_rows(rng, np.float32, np.float64, np.int64) // 2
    return model_of("Normalizer", rows, norm=rng.choice(["MAX", "L1", "L2"])), rows


def binarizer(rng):
    rows = _any_rows(rng, np.float32)
    return model_of("Binarizer", rows, threshold=float(rng.integers(2))), rows


def array_feature_extractor(rng):
    rows = _any_rows(rng, np.float32, np.int64)
    indices = rng.integers(WIDTH, size=[(), (4,), (2, 2)][rng.integers(3)])
    return model_of("ArrayFeatureExtractor", rows, constants=[np.asarray(indices)]), rows


def feature_vectorizer(rng):
    rows = _any_rows(rng, np.float32, np.int64)
    return model_of("FeatureVectorizer", rows, inputdimensions=[int(rng.integers(1, 6))]), rows


def one_hot_encoder(rng):
    rows, zeros = _any_rows(rng, np.float32, np.int64), int(rng.integers(2))
    categories = rng.permutation(np.arange(-3, 4))[: 4 if zeros else 7].tolist()
    return model_of("OneHotEncoder", rows, cats_int64s=categories, zeros=zeros), rows


def label_encoder(rng):
    rows = _any_rows(rng, np.float32, np.float64, np.int64)
    keys = rng.integers(-3, 4, rng.integers(1, 9)).astype(rows.dtype)
    if rows.dtype.kind == "f":
        rows[rows == 1], keys[keys == 1] = np.nan, np.nan
    values = (rng.normal(size=len(keys)) * 99).astype(rng.choice([rows.dtype, np.int64]))
    tensors = {"keys_tensor": keys, "values_tensor": values, "default_tensor": values[:1] + 1}
    settings = {key: numpy_helper.from_array(array) for key, array in tensors.items()}
    return model_of("LabelEncoder", rows, 1, 4, **settings), rows


TREES = [tree_regressor, tree_classifier, tree_classifier_of_two, tree_ensemble]
MAKERS = [
    *TREES,
    *(linear_regressor, probit, linear_classifier, svm_regressor, svm_classifier),
    *(scaler, imputer, normalizer, binarizer, array_feature_extractor, feature_vectorizer),
    *(one_hot_encoder, label_encoder),
]
