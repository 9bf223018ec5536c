"""Loops over the words and letters of a text, and the functions that a vectorizer is given."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from traced_code import TEXTS, File, assert_agrees, converted, refusal, source

WEIGHTS = {"quick": 1.5, "fox": -0.3, "move!": 2, "two": 0.1}
DOCUMENTS = [*(text for text in TEXTS if isinstance(text, str)), "", "2h 50m", "5m x 1h 3h", "xh"]


def summary(text):
    score, count, last, seen, initials = 0, 0, None, False, ""
    for word in text.lower().split():
        count += 1
        if word in WEIGHTS:
            score += WEIGHTS[word]
            last, seen = word, True
        elif len(word) > 4:
            score -= 1
        initials += word[0]
    return {"score": score, "count": count, "last": last or "-", "seen": seen, "short": initials}


def minutes(text):
    hours, rest = 0, 0
    for part in text.split():
        if part.endswith("h"):
            hours = int(part[:-1])
        elif part.endswith("m"):
            rest = int(part[:-1])
    return hours * 60 + rest


def letters(text):
    found = ""
    for letter in text:
        found += letter if letter.isalpha() else " "
    return found


def place_of(text, wanted):
    before = 0
    for word in text.split():
        if word in wanted:
            return before
        before += 1  # noqa: SIM113
    return -1


def up_to_a_small_word(text):
    kept, found = [], "none"
    for word in text.split():
        if word.islower():
            found = word
            break
        kept.append(word)
    return " ".join(kept) + "|" + found + str(sum(1 if w.islower() else 0 for w in text.split()))


def first_number(text):
    for word in text.split():
        try:
            return float(word)
        except ValueError:
            continue
    return 0.0


def all_numbers(text):
    try:
        return sum(int(word[0]) for word in text.split())
    except ValueError:
        return -1


FUNCTIONS = [
    *(summary, minutes, letters, up_to_a_small_word, first_number, all_numbers),
    lambda t: (place_of(t, ["fox", "x"]), place_of(t, ["quick", "1h"])),
    lambda t: next((word for word in t.split() if len(word) > 3), "none"),
    lambda t: t.split().count("fox"),
    lambda t: " ".join(dict.fromkeys(t.lower().split(","))),
    lambda t: sum(place * len(word) for place, word in enumerate(t.split(), 1)),
    lambda t: next((place for place, word in enumerate(t.split()) if word.islower()), -1),
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=source)
def test_a_loop_over_words_agrees(function):
    rows = pd.DataFrame({"t": DOCUMENTS})
    assert_agrees(lambda x: pd.DataFrame([function(text) for text in x.t]), rows)


def test_a_variable_that_one_word_reads_from_the_last_is_refused():
    def negated(text):
        score, sign = 0, 1
        for word in text.split():
            score += sign
            sign = -1 if word == "not" else 1
        return score

    message = refusal(lambda x: x.t.map(negated), pd.DataFrame({"t": DOCUMENTS}))
    assert re.match(r"At test_words.py:\d+ the code carries the variable `s", message)


@pytest.mark.parametrize(
    "settings",
    [
        {"preprocessor": lambda text: re.sub(r"[0-9]+", " number ", text)},
        {"preprocessor": str.upper, "analyzer": "char", "ngram_range": (1, 2)},
        {"strip_accents": lambda text: text.replace("ü", "ue")},
        {"tokenizer": str.split, "ngram_range": (1, 2), "stop_words": ["the", "two"]},
        {"tokenizer": lambda text: text.split(","), "ngram_range": (1, 2)},
        {"analyzer": lambda text: [word[:3] for word in text.split(" ") if word != "fox"]},
    ],
    ids=lambda settings: "-".join(settings),
)
@pytest.mark.parametrize("kind", [CountVectorizer, TfidfVectorizer])
def test_a_vectorizer_with_a_function_agrees(kind, settings):
    vectorizer = kind(**settings).fit(DOCUMENTS[:-2])
    texts = pd.Series([*DOCUMENTS, "quick, the brown,,c 7", "a,b two Brown fox"])
    [actual] = File(converted(vectorizer, texts))(texts)
    np.testing.assert_allclose(actual, vectorizer.transform(texts).toarray(), 1e-6)
