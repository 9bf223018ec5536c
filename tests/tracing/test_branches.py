"""Loops over rows, branches, errors, and code whose answer depends on the batch."""

import dataclasses
import enum
import functools
import logging
import random
import re
import time

import numpy as np
import pandas as pd
import pytest
from traced_code import File, assert_agrees, converted, hostile, refusal, source

ABN = ["a", "b", "n"]
LIMITS = {"red": (0, 2), "green": (1, 3)}
BY_PAIR = {("red", 1): 0.5, ("green", 2): 1.5, ("red", 0): 2}
RULES = {"red": lambda v: v * 2, "green": np.sqrt}
LOG, CALLS = logging.getLogger(__name__), []


class Tier(enum.Enum):
    LOW, HIGH = "low", "high"


@dataclasses.dataclass
class Order:
    price: float
    count: int

    @property
    def total(self):
        return self.price * self.count if self.count > 0 else 0.0


def scored(row):
    score = 0
    if row["a"] > 1 and row.k:
        score += 2
    elif row["w"] in ("red", "blue"):
        score -= row.n
    if pd.isna(row.b):
        return np.nan
    return score * row.get("m", 1)


def parsed(text):
    try:
        return float(text.replace("$", ""))
    except (ValueError, AttributeError):
        return -1.0


def guarded(row):
    try:
        return row.n / row.m
    except ZeroDivisionError:
        return 0


def reasons(row):
    found = [name for name in ("a", "b") if row[name] > 1]
    if row.k:
        found.append("k")
    return pd.Series({"why": ", ".join(found) or "none", "count": len(found)})


def looped(x):
    results = []
    for _, row in x.iterrows():
        if row.a < 0:
            results.append({"tier": Tier.LOW.value, "value": None})
            continue
        results.append({"tier": "high" if row.a > 2 else "mid", "value": round(row.a * row.n, 1)})
    return pd.DataFrame(results)


def indexed(x):
    out, x["c"] = np.zeros(len(x)), 0.0
    for i in range(len(x)):
        if x.a.iloc[i] > 1:
            out[i] = x.iloc[i]["b"]
    for i, row in x.iterrows():
        x.at[i, "c"] = row.a if row.k else out[i]
    return out, x.c


def records(x):
    rows = x[["a", "w"]].to_dict(orient="records")
    for row, n in zip(rows, x.n, strict=True):
        row["sum"] = row["a"] + n if n > 0 else 0
    return rows


def segments(x):
    out = pd.Series(np.nan, index=x.index)
    for key, part in x.groupby("w"):
        out.loc[part.index] = RULES.get(key, abs)(part.a)
    more = np.zeros(len(x))
    for key in x.m.unique():
        more[(x.m == key).values] = {1: 10, 2: 20}.get(key, 0)
    return out, more


def listed_segments(x):
    out = np.zeros(len(x))
    for key, rule in RULES.items():
        part = x[x.w == key]
        if len(part) == 0:
            continue
        out[(x.w == key).values] = rule(part.a)
    return out


def both_ways(x):
    x["c"] = 0.0
    if x.k.any():
        x.loc[x.k, "c"] = x.a[x.k]
    if (~x.k).any():
        x.loc[~x.k, "c"] = x.b[~x.k]
    return x.c


def put_together(x):
    parts = [part.assign(c=RULES.get(key, abs)(part.n * 1.0)) for key, part in x.groupby("m")]
    return pd.concat(parts).loc[x.index, "c"], pd.concat([x.a[x.k], x.b[~x.k]]).sort_index()


def assigned_by_label(x):
    parts = []
    for key, rule in RULES.items():
        if not (part := x[x.w == key]).empty:
            parts.append(pd.Series(rule(part.a.values), index=part.index))
    x["c"] = pd.concat(parts) if parts else np.nan
    return x.c


def one_hot(row):
    found = np.zeros(len(LIMITS))
    if row.w in LIMITS:
        found[list(LIMITS).index(row.w)] = row.n
    return found


def counted(x):
    bad, found = 0, []
    for a in x.a:
        bad += a < 0
        found.append(max(a, 0))
    LOG.info("%d are negative", bad)
    return found


def tier_named(word):
    try:
        return Tier(word).name
    except ValueError:
        return "none"


def reports_the_error(x):
    def read(text):
        try:
            return str(int(text))
        except ValueError as error:
            return str(error)

    return x.s.map(read)


def logged(x):
    started = time.time()
    LOG.info("%d rows, mean %s", len(x), x.a.mean())
    print(f"{x.shape} {x.a.describe()} in {time.time() - started:.2f} s")  # noqa: T201
    CALLS.append(len(x))
    return x.a * 2


@functools.lru_cache
def rate(word):
    match word:
        case "red" | "blue":
            return 2
        case _:
            return 1


# fmt: off
FUNCTIONS = [
    looped, indexed, records, segments, listed_segments, logged,
    lambda x: x.w.replace({"red": "low"}).map(tier_named),
    both_ways, put_together, assigned_by_label, counted,
    lambda x: np.vstack(x.apply(one_hot, axis=1)),
    lambda x: [float(x.iloc[[n]].a.iloc[0]) * 2 for n in range(len(x))],
    lambda x: x.set_index("w").assign(c=lambda own: own.a + own.n).c.values,
    lambda x: x.apply(scored, axis=1),
    lambda x: x.s.map(parsed),
    lambda x: x.apply(guarded, axis=1),
    lambda x: x[["n", "m"]].apply(guarded, axis=1),
    lambda x: x.apply(reasons, axis=1),
    lambda x: x.apply(lambda r: (r.a + 1, r.w), axis=1, result_type="expand"),
    lambda x: [Order(r.a, r.n).total for r in x.itertuples()],
    lambda x: [rate(w) * max(row) for w, row in zip(x.w, x[ABN].values, strict=True)],
    lambda x: [LIMITS[w][1] if w in LIMITS else BY_PAIR.get((w, 1), -1) for w in x.v],
    lambda x: [BY_PAIR.get((w, m), 9) for w, m in zip(x.w, x.m, strict=True)],
    lambda x: np.array([[v, v > 1] for v in x.a]),
    lambda x: np.vectorize(lambda a, n: a if n > 1 else 0.0)(x.a, x.n),
    lambda x: np.apply_along_axis(lambda row: row / row.sum(), 1, x[ABN].values),
    lambda x: x[ABN].map(lambda v: v if v > 0 else 0),
    lambda x: x[ABN].apply(lambda column: column.fillna(0) * 2),
    lambda x: x[ABN].apply(lambda row: max(row.to_dict().items(), key=lambda p: p[1])[0], axis=1),
    lambda x: tuple(map(list, zip(*[(a, a * 2) for a in x.a], strict=True))),
]
# fmt: on


@pytest.mark.parametrize("function", FUNCTIONS, ids=source)
def test_code_that_goes_through_rows_agrees(function):
    assert_agrees(function)


def checks_columns(x):
    if (x.a < 0).any():
        raise ValueError(f"a must not be negative, got {x.a.min()}")
    return x.a


def checks_extremes(x):
    if not x.a.min() >= 0:
        raise ValueError("a must not be negative")
    return x.a


def checks_rows(x):
    found = []
    for a in x.a:
        if a < 0:
            raise ValueError(f"a must not be negative, got {a}")
        found.append(a)
    return found


def checks_values(x):
    def checked(a):
        if a < 0:
            raise ValueError("a must not be negative")
        return a

    return x.a.apply(checked)


def collects_errors(x):
    errors = [f"row {i}" for i, a in enumerate(x.a) if a < 0]
    if errors:
        raise ValueError(f"a must not be negative: {errors}")
    return x.a


def checks_many(x):
    bad = [name for name in ("a", "b") if (x[name] < 0).any()]
    if bad:
        raise ValueError("a must not be negative")
    return x.a


@pytest.mark.parametrize(
    "function",
    [checks_columns, checks_extremes, checks_rows, checks_values, checks_many, collects_errors],
)
def test_a_raise_becomes_a_stop_with_its_message(function):
    rows = pd.DataFrame({"a": [1.0, 0.0, 5.0], "b": 1.0})
    file = File(converted(function, rows))
    assert file(rows)[0].tolist() == [[1], [0], [5]]
    with pytest.raises(Exception, match=r"Error at test_branches.py:\d+: a must not be negative"):
        file(rows.assign(a=[1, -0.5, 2]))


def running_total(x):
    total, found = 0, []
    for a in x.a:
        total += a
        found.append(total)
    return found


def first_seen(x):
    seen = []

    def is_first(_):
        seen.extend([1, 2])
        return len(seen) < 3

    return x.a.apply(is_first)


def switched(x):
    return x.a.abs() if (x.b < 0).any() else x.a


def stops_early(x):
    found = []
    for a in x.a:
        if a > 5:
            break
        found.append(a)
    return found


# fmt: off
BATCH = [
    running_total, first_seen, switched, stops_early,
    lambda x: x.a - x.a.mean(),
    lambda x: x.a.fillna(x.a.median()),
    lambda x: x[ABN].fillna(x[ABN].mean()),
    lambda x: x[ABN].values / x[ABN].values.max(axis=0),
    lambda x: x.a / len(x),
    lambda x: x.a if len(x) < 1000 else -x.a,
    lambda x: x.a.shift(),
    lambda x: x.a.rank(),
    lambda x: x.a.ffill(),
    lambda x: x.groupby("w").a.transform("mean"),
    lambda x: x.w.map(x.w.value_counts()),
    lambda x: x.w.astype("category").cat.codes,
    lambda x: pd.factorize(x.w)[0],
    lambda x: pd.cut(x.n, 3, labels=False),
    lambda x: pd.get_dummies(x[["a", "w"]]),
    lambda x: pd.get_dummies(x[["w"]], drop_first=True).reindex(columns=["w_red"], fill_value=0),
    lambda x: x[:1000].a,
    lambda x: pd.concat([x.a[x.k], x.b[~x.k]]),
    lambda x: pd.concat([x.a[x.k], x.b[~x.k]]).values,
    lambda x: x[ABN].values - x[ABN].values[0],
    lambda x: x[ABN].values.T[:, :1000].T,
    lambda x: x[ABN].values.ravel(),
    lambda x: x.a.values[:, None] * x.b.values,
    lambda x: x.a + x.index,
    lambda x: np.apply_along_axis(lambda row: 0 if row[0] > 1 else row[1], 1, x[ABN].values),
    lambda x: [i + a for i, a in enumerate(x.a)],
    lambda x: x.a.apply(lambda a: (x.b > a).sum()),
]
OTHERS = [
    (reports_the_error, "the text of an error"),
    (lambda x: x.a + time.time(), "`time`"),
    (lambda x: x.a if random.random() < 1 else -x.a, "`random`"),
    (lambda x: x.a + np.random.default_rng().normal(), "changes from call to call"),
    (lambda x: (pd.Timestamp.now() - x.d).dt.days, "`now`"),
    (lambda x: x.a if not CALLS.append(1) and len(CALLS) < 1e6 else -x.a, "`CALLS`"),
    (lambda x: x.w.map(hash), "`hash`.*`map`"),
    (lambda x: x.eval("a + b"), "`eval`"),
    (lambda x: x.a.dropna(), "leaves some of these rows out"),
    (lambda x: x.t.str.casefold().str.center(5), "`center`"),
    (lambda x: x.w > "a", "to order texts"),
    (lambda x: x.w.map(lambda w: {w: 1}[w]), "a key of a new dictionary"),
    (lambda x: np.log1p(x.n.astype("int8")), "float16"),
    (lambda x: scipy_gamma(x.a), "`gamma`"),
]
# fmt: on


def scipy_gamma(values):
    import scipy.special

    try:
        return scipy.special.gamma(values)
    except:  # noqa: E722  it must not hide the refusal
        return values


@pytest.mark.parametrize("function", BATCH, ids=source)
def test_code_that_depends_on_the_batch_is_refused_by_its_line(function):
    message = refusal(function)
    assert message.startswith("At test_branches.py:"), message
    assert "answers one request otherwise than a batch" in message


@pytest.mark.parametrize(("function", "named"), OTHERS, ids=range(len(OTHERS)))
def test_a_refusal_names_the_line_and_the_operation(function, named):
    assert re.match(rf"At test_branches.py:\d+ the code .*{named}", refusal(function))


def test_too_many_paths_are_refused():
    def points(row):
        return sum(1 if row.a > n else 0 for n in range(30))

    assert "more than 1024 paths" in refusal(lambda x: x[["a"]].apply(points, axis=1))


def test_a_trace_leaves_the_users_objects_as_a_real_call_does():
    class Model:
        calls = 0

        def predict(self, x):
            self.calls += 1
            self.last = x
            return x.a

    converted(model := Model())
    assert isinstance(model.last, pd.DataFrame)
    assert isinstance(model.calls, int)


def test_the_file_has_an_input_for_each_column_that_is_read():
    model = converted(lambda x: pd.DataFrame({"n": x.n + 1, "version": "1"}))
    assert [value.name for value in model.graph.input] == ["n"]
    assert [value.name for value in model.graph.output] == ["n_out", "version"]
    assert File(model)(hostile())[1].shape == (40, 1)


def test_a_single_value_beside_columns_is_an_output_for_each_row():
    scores, versions = File(converted(lambda x: {"a": x.n.tolist(), "version": "v1"}))(hostile())
    assert scores.shape == versions.shape
    assert set(versions.flat) == {"v1"}


def test_the_file_stops_on_a_row_that_the_code_leaves_out():
    rows = pd.DataFrame({"a": [1.0, 2.0]})
    file = File(converted(lambda x: x.dropna().a * 2, rows))
    assert file(rows)[0].tolist() == [[2], [4]]
    with pytest.raises(Exception, match=r"leaves a row out of its result at test_branches.py"):
        file(rows.assign(a=[1, np.nan]))


def test_a_limit_on_the_size_of_a_batch_becomes_a_stop():
    def limited(x):
        if len(x) > 3:
            raise ValueError("too many")
        return x.a

    file = File(converted(limited, pd.DataFrame({"a": [1.0, 2.0]})))
    assert len(file(hostile()[:3])[0]) == 3
    with pytest.raises(Exception, match="too many"):
        file(hostile()[:4])
