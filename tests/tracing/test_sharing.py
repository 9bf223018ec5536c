"""What one row, one word or one variable changes for another is followed, or else refused."""

import numpy as np
import pandas as pd
import pydantic
import pytest
from traced_code import File, assert_agrees, converted, refusal, source

COLUMNS = pd.Index(["size", "red", "green"])


def truncated(x):
    def first_words(text):
        kept = []
        for word in str(text).split():
            kept.append(word)
            if len(kept) >= 2:
                break
        return " ".join(kept)

    return x.t.map(first_words)


def reversed_words(x):
    def turned(text):
        found = []
        for word in str(text).split():
            found.insert(0, word)
        return " ".join(found)

    return x.t.map(turned)


def counts_the_rows(x):
    found = []
    for a in x.a:
        found.append(a if len(found) < 5000 else 0)
    return found


def uses_up_an_iterator(x):
    numbers = iter(range(10**6))
    return x.a.apply(lambda a: a + next(numbers))


def writes_into_a_buffer(x):
    buffer = np.zeros(2)

    def total(a):
        if a > 1:
            buffer[0] = 1
        return buffer.sum()

    return x.a.apply(total)


def adds_to_an_alias(x):
    def size(text):
        words = same = str(text).split()
        same += ["x"]
        return len(words)

    return x.t.map(size)


def shares_with_a_table(x):
    values = np.array(x[["a", "b"]])
    table = pd.DataFrame(values, copy=False)
    values *= 2
    return table


def keeps_a_view(x):
    values = x[["a", "b"]].copy()
    view = values.values
    values.loc[values.a > 1, "a"] = 0
    return view


class Answer(pydantic.BaseModel):
    score: float


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (truncated, "a list that it appends to and reads"),
        (reversed_words, "a list"),
        (counts_the_rows, "a list that it appends to and reads"),
        (uses_up_an_iterator, "an iterator"),
        (writes_into_a_buffer, "what it changes in an array"),
        (adds_to_an_alias, "another variable shares"),
        (shares_with_a_table, "may share its memory"),
        (keeps_a_view, "another variable shares"),
        (lambda x: x.t.str.split(expand=True).iloc[:, -1], "as many columns as it has parts"),
        (
            lambda x: d.w_red if "w_red" in (d := pd.get_dummies(x[["w"]])) else x.k,
            "another branch",
        ),
        (lambda x: [Answer(score=a).score for a in x.a], "the pydantic model `Answer`"),
    ],
)
def test_it_is_refused(function, cause):
    message = refusal(function)
    assert message.startswith("At test_sharing.py:")
    assert cause in message


def writes_into_a_copy(x):
    values = x[["a", "b"]].to_numpy(copy=True)
    values[x.k.values][:, 0] = 7
    return values


def writes_through_a_frame(x):
    table = x.a.to_frame("c")
    table.loc[x.k, "c"] = 0
    return x.a


def one_hot_by_search(word, size):
    found = np.zeros(len(COLUMNS))
    found[0] = size
    if len(places := np.where(COLUMNS == word)[0]):  # noqa: SIM300
        found[places[0]] = 1
    return found


@pytest.mark.parametrize(
    "function",
    [
        writes_into_a_copy,
        writes_through_a_frame,
        lambda x: np.array([one_hot_by_search(w, a) for w, a in zip(x.w, x.a, strict=True)]),
        lambda x: (x.a.clip(x.b, 1), x.a.clip(1, x.b), x.a.clip(x.b, x.n)),
        lambda x: pd.get_dummies(x[["w", "v"]], "", "").reindex(columns=["red"], fill_value=0),
    ],
    ids=source,
)
def test_it_is_followed(function):
    assert_agrees(function)


def test_the_last_of_fewer_parts_stops_the_file():
    rows = pd.DataFrame({"name": ["Ann Lee", "Bo Dahl"]})
    file = File(converted(lambda x: x["name"].str.split(" ", expand=True).iloc[:, -1], rows))
    assert file(rows)[0].tolist() == [["Lee"], ["Dahl"]]
    with pytest.raises(Exception, match="does not split into 2 columns"):
        file(pd.DataFrame({"name": ["Cher"]}))
