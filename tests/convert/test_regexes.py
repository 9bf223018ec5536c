"""The nodes for a regular expression answer as Python's `re` does, or as pandas with pyarrow."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from string_graphs import STOPPED, differences, drawn, hostile, in_arrow, running

from onnx_parity.convert.text import automata, regexes
from onnx_parity.convert.text.patterns import NoFormError

PHRASES = [
    *("http", "https://", "www.", "x.io/a", "<", ">", "[", "]", "@", "#", "RT ", "the", "an", "a"),
    *(" ", " ", "  ", "\n", ",", ".", "!", "$", "12", "3.5", "GB", " Mr.", "é", "٣", "ooo", "_"),
]
TEXTS = hostile(1, 60) + drawn(np.random.default_rng(1), PHRASES, 400)
REPLACED = {
    **dict.fromkeys([r"http\S+|www\.\S+", r"https?://\S+", "<.*?>", "<[^>]+>", r"[^a-z\s]"], ""),
    **dict.fromkeys([r"[^\w\s]", r"\W+", r"\s+", r"\d+", r"@\w+", r"\S+@\S+", r"\w*\d\w*"], " "),
    **dict.fromkeys([r"\S*@\S*\s?", r"\[.*?\]", r"\b\w{1,2}\b", r"\b(?:the|a|an)\b", "[$,]"], ""),
    **dict.fromkeys([r"\s+[a-zA-Z]\s+", r"^\s+|\s+$", r"^RT\s+", r"(?<=\d),(?!\s)", r"\d*"], "-"),
    r"#(\w+)": r"\1",
    "([!?.])": r" \1 ",
    r"(.)\1{2,}": r"\1\1",
    r"(?P<n>\d+)(GB)?": r"\2\n\g<n>\g<0>",
}
EXTRACTED = [
    *(r" ([A-Za-z]+)\.", r",\s*([^.]*)\.", r"(\d+)", r"(\d+\.?\d*)", "^([A-Z])", "@(.+)$"),
    *(r"(\d+)\s*(?:GB|TB)", r"a|(\d*)"),
]
ATOMS = [*"aabbA .", "[ab]", "[^a]", r"\w", r"\W", r"\s", r"\d", r"\n", "é", "i", "[Aa]"]
ANCHORS = ["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?<=a)", r"(?<!\wb)", r"(?<=\ba)", ""]
REPEATS = ["*", "+", "?", "*?", "+?", "??", "{2}", "{1,2}", "{0,2}?", "{2,}"]
FLAGS = [0, 0, 0, re.IGNORECASE, re.ASCII, re.DOTALL, re.MULTILINE, re.VERBOSE, re.I | re.M | re.A]


def generated(rng, depth=2):
    def one_of(options):
        return options[rng.integers(len(options))]

    def item():
        kind = rng.random()
        if kind < 0.12:
            return one_of(ANCHORS)
        if kind < 0.17 and depth:
            return one_of(["(?=", "(?!"]) + generated(rng, depth - 1) + ")"
        is_group = kind < 0.42 and depth
        atom = one_of(["(", "(?:", "(?i:"]) + generated(rng, depth - 1) + ")" if is_group else ""
        return (atom or one_of(ATOMS).replace(" ", "[ ]")) + one_of([""] * 12 + REPEATS)

    chains = ("".join(item() for _ in range(rng.integers(1, 4))) for _ in range(one_of([1, 1, 2])))
    return "|".join(chains)


def operations(pattern, how="search", count=0):
    """Return our function and Python's, by name."""
    group = pattern.groups
    template = rf"<\{group}>" if group else "-"

    def first(text):
        match = getattr(pattern, how)(text)
        return match and match[group]

    return {
        "found": (
            lambda x: regexes.found(x, pattern, how),
            lambda text: bool(getattr(pattern, how)(text)),
        ),
        "substituted": (
            lambda x: regexes.substituted(x, pattern, template, count),
            lambda text: pattern.sub(template, text, count),
        ),
        "all_matches": (lambda x: regexes.all_matches(x, pattern), pattern.findall),
        "match_count": (
            lambda x: regexes.match_count(x, pattern),
            lambda text: len(pattern.findall(text)),
        ),
        "split_by": (
            lambda x: regexes.split_by(x, pattern, count),
            lambda text: pattern.split(text, count),
        ),
        "extracted": (lambda x: regexes.extracted(x, pattern, group, how), first),
    }


def generated_differences(seed):
    """Return the differences of each operation that has a form, on a pattern made from a seed."""
    rng, results = np.random.default_rng(seed), {}
    pattern = re.compile(generated(rng), FLAGS[rng.integers(len(FLAGS))])
    texts = drawn(rng, "aaabbAB \n1éİ", 150)
    how, count = ["search", "match", "fullmatch"][seed % 3], [0, 0, 1, 2][seed % 4]
    for name, (ours, own) in operations(pattern, how, count).items():
        try:
            results[pattern, name] = differences(ours, texts, map(own, texts))
        except NoFormError:
            continue
    return results


@pytest.mark.parametrize("source", REPLACED)
def test_cleaning_as_in_public_scripts(source):
    pattern, new = re.compile(source), REPLACED[source]
    expected = [pattern.sub(new, text) for text in TEXTS]
    assert expected != TEXTS
    assert differences(lambda x: regexes.substituted(x, pattern, new), TEXTS, expected) == []


@pytest.mark.parametrize("source", EXTRACTED)
def test_extraction_as_in_public_scripts(source):
    ours, own = operations(re.compile(source))["extracted"]
    assert any(map(own, TEXTS))
    assert differences(ours, TEXTS, map(own, TEXTS)) == []


def test_generated_patterns_match_as_in_python():
    results = {key: rows for seed in range(30) for key, rows in generated_differences(seed).items()}
    assert len(results) > 100
    assert {key: rows[:3] for key, rows in results.items() if rows} == {}


def test_taking_another_way_than_the_first_is_noticed(monkeypatch):
    monkeypatch.setattr(automata, "sorted", lambda ways: sorted(ways)[::-1], raising=False)
    ours, own = operations(re.compile("<(.*?)>"))["extracted"]
    assert differences(ours, ["<a><b>"], [own("<a><b>")]) == [("<a><b>", "a><b", "a")]


def test_a_match_may_span_a_long_text():
    texts = ["<" + "ab" * 20_000 + ">c", "<" + "ab" * 20_000, "a>"]
    ours, own = operations(re.compile("<(.*?)>"))["substituted"]
    assert differences(ours, texts, map(own, texts)) == []


def arrow_operations(source):
    """Return our function, and the arguments of `Series.str`, by the name of its method."""
    pattern = re.compile(source)
    return {
        "contains": (lambda x: regexes.found(x, pattern, "search", arrow=True), {}),
        "match": (lambda x: regexes.found(x, pattern, "match", arrow=True), {}),
        "fullmatch": (lambda x: regexes.found(x, pattern, "fullmatch", arrow=True), {}),
        "count": (lambda x: regexes.match_count(x, pattern, arrow=True), {}),
        "replace": (
            lambda x: regexes.substituted(x, pattern, "-", arrow=True),
            {"repl": "-", "regex": True},
        ),
    }


@pytest.mark.parametrize("source", [r"[^\w\s]", r"\d+", r"\b\w+\b", "a$", "^a", "(?i)[a-z]+"])
def test_pandas_with_pyarrow_is_matched_or_the_file_stops(source):
    for method, (ours, options) in arrow_operations(source).items():
        if "(?i)" in source and method in ("match", "fullmatch"):
            continue  # pandas puts an anchor before the flag
        expected = in_arrow(TEXTS, method, source, **options)
        assert differences(ours, TEXTS, expected) == [], method
        assert STOPPED not in running(ours)(["a cat, 12 dogs"])


@pytest.mark.parametrize(
    ("source", "what"),
    [
        (r"(\w+) \1", "a back-reference"),
        ("(a*)*", "a repeat of something that can be empty"),
        ("(a)++", "an atomic, possessive or conditional part"),
        ("(?:(a)|b)+", "a group inside a repeat"),
        ("(?=(a))", "a group inside a look-around"),
        ("(.{20})a", "too many alternatives or repeats"),
    ],
)
def test_a_pattern_without_a_form_is_refused(source, what):
    with pytest.raises(NoFormError, match=what):
        running(lambda x: regexes.extracted(x, re.compile(source), 1))


def test_the_bytes_do_not_depend_on_the_hash_seed():
    code = (
        "import re, sys; from string_graphs import file_of;"
        "from onnx_parity.convert.text.regexes import substituted;"
        r"pattern = re.compile(r'^(x|y+)\b(?!z)|(the|an?)$');"
        r"sys.stdout.buffer.write(file_of(lambda x: substituted(x, pattern, r'\2\1'))[0])"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    )
    assert first == second
