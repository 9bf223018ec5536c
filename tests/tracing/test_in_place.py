"""What a step or a line changes in place, others see. The file does too, or it is refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Binarizer, FunctionTransformer
from traced_code import File, assert_agrees, assert_same, converted, refusal, source

from onnx_parity.convert.exact import exact_file
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sources import source_of

ROWS = pd.DataFrame({"a": [1.0, -999, 3, -2, 0.5, 7], "b": [2.0, 1, -999, 0, 4, -1]})
Y = np.arange(6.0)


class Clean(TransformerMixin, BaseEstimator):
    def __init__(self, name="a"):
        self.name = name

    def fit(self, x, y=None):
        self.fitted_ = True
        return self

    def transform(self, x):
        x[self.name] = x[self.name].replace(-999, 0)
        x["twice"] = x[self.name] * 2
        return x


def picking(*names):
    return FunctionTransformer(lambda x: x[[*names]])


def cleaning(name="a"):
    return make_pipeline(Clean(name), picking(name, "twice"))


def floored(x):
    x[x < -100] = 0
    return x + 1


def assert_exported(model, rows):
    file = File(exact_file(source_of(model.fit(rows.copy(), Y)), rows.copy()).model())
    answer = getattr(model, "predict", None) or model.transform
    assert_same(file(rows), np.asarray(answer(rows.copy())), "", 1e-6)


def voting(*fronts):
    return VotingRegressor([(str(n), make_pipeline(own, Ridge())) for n, own in enumerate(fronts)])


@pytest.mark.parametrize(
    "model",
    [
        make_union(cleaning(), picking("a")),
        make_union(picking("a"), cleaning(), picking("twice")),
        make_union(make_pipeline(Clean("b"), cleaning()), picking("a", "b")),
        make_union(make_union(cleaning()), make_pipeline(picking("a"))),
        make_union(make_pipeline(FunctionTransformer(), cleaning()), picking("a")),
        make_union(cleaning(), make_column_transformer(("passthrough", ["a"]))),
        make_union(Clean("a"), Clean("b")),
        make_union(make_pipeline(picking("a"), cleaning()), picking("a")),
        make_pipeline(Clean("a"), Clean("a"), Clean("b")),
        make_column_transformer((cleaning(), ["a"]), ("passthrough", ["a"])),
        voting(cleaning(), picking("a"), cleaning()),
        StackingRegressor([("own", make_pipeline(Clean(), Ridge()))], passthrough=True, cv=2),
    ],
)
def test_a_step_gets_the_rows_as_the_steps_before_it_left_them(model):
    assert_exported(model, ROWS)


@pytest.mark.parametrize("order", [1, -1])
def test_steps_share_an_array(order):
    steps = [FunctionTransformer(floored), FunctionTransformer()]
    assert_exported(make_union(*steps[::order]), ROWS.to_numpy(copy=True))


def test_a_library_step_that_does_not_copy_writes_too():
    union = make_union(Binarizer(copy=False), FunctionTransformer(np.square))
    assert_exported(make_pipeline(FunctionTransformer(np.negative), union), ROWS.to_numpy())


def test_a_write_through_a_view_of_an_array_is_refused():
    steps = (FunctionTransformer(floored), slice(0, 1)), ("passthrough", [0])
    with pytest.raises(RefusedError, match=r"At test_in_place.py:\d+ the code writes into rows"):
        assert_exported(make_column_transformer(*steps), ROWS.to_numpy(copy=True))


CLEANED = make_pipeline(Clean("a"), Clean("b"), Ridge()).fit(ROWS.copy(), Y)
UNION = make_union(cleaning()).fit(ROWS.copy())
PLAIN = Ridge().fit(ROWS, Y)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (CLEANED.predict(x), x.a, x.b, x.twice),
        lambda x: CLEANED.predict(x) + PLAIN.predict(x[["a", "b"]]),
        lambda x: (CLEANED.predict(x.copy()), x.a),
        lambda x: (UNION.transform(x), x.a),
        lambda x: (replaces_a_column(CLEANED[:-1].transform(x)), x.a)[1],
    ],
    ids=source,
)
def test_a_caller_sees_what_a_pipeline_wrote(function):
    assert_agrees(function, ROWS, rtol=1e-6)


def adds_words(x):
    x["words"] = x["a"].astype(int).astype(str).str.split("9")
    return x[["a"]]


def test_a_caller_keeps_its_rows_if_a_step_adds_what_no_model_could_read():
    model = make_pipeline(FunctionTransformer(adds_words), Ridge()).fit(ROWS.copy(), Y)
    assert_agrees(lambda x: (model.predict(x), x.b, x.words.str.len()), ROWS, rtol=1e-6)


def fills(x):
    x.replace(-999, 0, inplace=True)


def clips(x):
    x.clip(lower=0, inplace=True)


def masks(x):
    x[x < 0] = 0


def adds(x):
    x += 1


def adds_to_a_column(x):
    x["a"] += 1


def replaces_a_column(x):
    x["a"] = x["a"] + 1


def masks_a_column(x):
    column = x["a"]
    column[column < 0] = 0


def locates(x):
    x.loc[x.a < 0, "a"] = 0


def updates(x):
    x.update(x.abs())


def keeps_a_view(take, write, copy):
    def function(x):
        own = copy(x)
        view = take(own)
        write(own)
        return view + 0

    return function


def followed_or_refused(function):
    try:
        converted(function, ROWS)
    except RefusedError as refused:
        assert "another variable shares" in str(refused)
    else:
        assert_agrees(function, ROWS)


@pytest.mark.parametrize("take", [lambda x: x.values, lambda x: x.a.values, lambda x: x.a])
@pytest.mark.parametrize(
    "write",
    [
        fills,
        clips,
        masks,
        adds,
        adds_to_a_column,
        replaces_a_column,
        masks_a_column,
        locates,
        updates,
    ],
)
def test_a_view_of_a_table_that_changes(take, write):
    followed_or_refused(keeps_a_view(take, write, lambda x: x.copy()))


@pytest.mark.parametrize("write", [fills, clips, masks, adds])
def test_a_view_of_a_column_that_changes(write):
    followed_or_refused(keeps_a_view(lambda x: x.values, write, lambda x: x.a.copy()))


def reuses_a_map(text):
    words = map(str.upper, str(text).split())
    return " ".join(words) + "|" + " ".join(words)


def maps_late(a):
    factor = 2
    scaled = map(lambda own: own * factor, [a, a + 1])  # noqa: C417
    factor = 3
    return sum(scaled)


def filters_late(a):
    least = 0
    kept = filter(lambda own: own > least, [1, 2, 3])
    least = 2
    return a + sum(kept)


def binds_late(a):
    steps = [lambda own: own + n for n in (1, 2, 3)]  # noqa: B023
    return sum(step(a) for step in steps)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.t.map(reuses_a_map),
        lambda x: x.a.map(maps_late),
        lambda x: x.a.map(filters_late),
        lambda x: x.a.map(binds_late),
        lambda x: list(map(max, x.n, x.m)),
    ],
    ids=source,
)
def test_an_iterator_runs_when_it_is_read_and_only_once(function):
    assert_agrees(function)


def reuses_rows(x):
    pairs = zip(x.a, x.b, strict=True)
    return [a for a, _ in pairs], [b for _, b in pairs]


def keeps_closures(x):
    later = [lambda: a for a in x.a]  # noqa: B023
    return [own() for own in later]


def keeps_generators(x):
    later = [(a * n for n in (1, 2)) for a in x.a]
    return [sum(own) for own in later]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (reuses_rows, "a second time"),
        (keeps_closures, "keeps a function"),
        (keeps_generators, "keeps a function"),
        (lambda x: CountVectorizer(vocabulary=["red"]).transform(x[["w"]]), "names of its columns"),
    ],
)
def test_it_is_refused(function, cause):
    message = refusal(function)
    assert message.startswith("At test_in_place.py:")
    assert cause in message


def tuned():
    return make_pipeline(Binarizer(), Ridge()).fit(ROWS, Y)


def test_a_model_that_changes_between_calls():
    model, ridge = tuned(), Ridge().fit(ROWS, Y)

    def function(x):
        found = [model.set_params(binarizer__threshold=own).predict(x) for own in (0, 2)]
        for weight in (1, 2):
            ridge.coef_[0] = weight
            found.append(ridge.predict(x))
        return tuple(found)

    assert_agrees(function, ROWS, rtol=1e-6)


def test_a_model_that_rows_change_is_refused():
    model = tuned()

    def handler(a, b):
        model[0].threshold = 0 if a > 2 else 2
        return model.predict(pd.DataFrame([{"a": a, "b": b}]))[0]

    assert "changes a model" in refusal(lambda x: list(map(handler, x.a, x.b)), ROWS)
