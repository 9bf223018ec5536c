"""The nodes for a method of `str` answer as Python does, or as pandas does with pyarrow."""

import string
import unicodedata

import pandas as pd
import pytest
from string_graphs import STOPPED, differences, hostile, in_arrow, running

from onnx_parity.convert.text import cases, methods, words
from onnx_parity.convert.text.methods import METHODS
from onnx_parity.convert.text.patterns import NoFormError

TEXTS = [*hostile(0), "ΟΔΟΣ Σ ΑΣ'Α Α'Σ", "-12", "+", "Ab Cd", "aaa", "ababa"]
SEPARATORS = [(), (",",), ("aa",), (None, 0), (None, 1), (" ", 0), ("a", 2)]
ARGUMENTS = {
    **dict.fromkeys(["strip", "lstrip", "rstrip"], ((), ("a\n]é",), ("",))),
    **dict.fromkeys(["startswith", "endswith"], (("a",), ("",), (("\n", ".", "ab"),), ((),))),
    **dict.fromkeys(["removeprefix", "removesuffix"], (("a",), ("ab",))),
    **dict.fromkeys(["count", "find", "rfind"], (("aa",), (".",), ("",))),
    **dict.fromkeys(["split", "rsplit"], SEPARATORS),
    **dict.fromkeys(["partition", "rpartition"], ((" ",), ("aa",))),
    **dict.fromkeys(["ljust", "rjust"], ((5,), (3, "é"), (-1,))),
    "replace": [("a", ""), ("aa", r"\1"), (" ", "__", 2), ("", "-"), ("", "-", 2), ("a", "b", 0)],
    "splitlines": [(), (True,)],
    "zfill": [(5,), (0,)],
    "translate": [
        (str.maketrans("", "", string.punctuation),),
        (str.maketrans({"a": "b", "b": "< >", "é": 65, "\0": None}),),
        ({},),
    ],
}
CALLS = [(name, given) for name in METHODS for given in ARGUMENTS.get(name, [()])]
OWN_IN_ARROW = [
    (name, given)
    for name, given in CALLS
    if given == next(iter(ARGUMENTS.get(name, [()])))
    and hasattr(pd.Series.str, name)
    and name not in ("count", "partition", "rpartition")
]


def in_python(name, given, texts):
    answers = [getattr(text, name)(*given) for text in texts]
    return [list(answer) if isinstance(answer, tuple) else answer for answer in answers]


@pytest.mark.parametrize("name", METHODS)
def test_a_method_answers_as_python(name):
    for given in ARGUMENTS.get(name, [()]):
        expected = in_python(name, given, TEXTS)
        assert differences(lambda x, a=given: METHODS[name](x, *a), TEXTS, expected) == [], given


@pytest.mark.parametrize(("name", "given"), OWN_IN_ARROW, ids=[name for name, _ in OWN_IN_ARROW])
def test_a_method_answers_as_pandas_with_pyarrow(name, given):
    def build(x):
        return METHODS[name](x, *given, arrow=True)

    assert differences(build, TEXTS, in_arrow(TEXTS, name, *given)) == []
    assert STOPPED not in running(build)(["Mr. O'Neil 3rd", "aaé É"])


def test_the_texts_tell_pyarrow_from_python():
    assert differences(METHODS["lower"], TEXTS, in_arrow(TEXTS, "lower"))
    assert differences(METHODS["upper"], TEXTS, in_arrow(TEXTS, "upper"))


def test_a_sigma_that_ignores_its_neighbours_is_noticed(monkeypatch):
    monkeypatch.setattr(cases, "FINAL_SIGMA", "σ")
    assert differences(METHODS["title"], TEXTS, [text.title() for text in TEXTS])


def test_length_letters_and_contains():
    assert differences(methods.length, TEXTS, map(len, TEXTS)) == []
    assert differences(methods.letters_of, TEXTS, map(list, TEXTS)) == []
    for sub in ("", "a\n", ".", "\0", "😀"):
        expected = [sub in text for text in TEXTS]
        assert differences(lambda x, s=sub: methods.contains(x, s), TEXTS, expected) == []


@pytest.mark.parametrize("ends", [(None, 3), (2, None), (-3, None), (1, -1), (-4, 3), (0, 0)])
def test_slices_of_texts_and_of_lists(ends):
    expected = [text[slice(*ends)] for text in TEXTS]
    assert differences(lambda x: methods.sliced(x, *ends), TEXTS, expected) == []
    expected = [long_words(text)[slice(*ends)] for text in TEXTS]
    assert differences(lambda x: words.part(with_gaps(x), *ends), TEXTS, expected) == []


@pytest.mark.parametrize("form", [None, "NFD", "NFKD", "NFC", "NFKC"])
def test_only_ascii_is_kept(form):
    normal = [unicodedata.normalize(form, text) if form else text for text in TEXTS]
    expected = [text.encode("ascii", "ignore").decode() for text in normal]
    assert differences(lambda x: methods.ascii_only(x, form), TEXTS, expected) == []


def long_words(text):
    return [word for word in text.split("a") if word != "b"]


def with_gaps(x):
    found = METHODS["split"](x, "a")
    return words.only(found, found.items.equals("b").op("Not"))


@pytest.mark.parametrize(
    ("ours", "own"),
    [
        (words.count, len),
        (words.distinct, lambda items: list(dict.fromkeys(items))),
        (lambda w: words.joined_by(w, ", "), ", ".join),
        (lambda w: words.joined_by(w, ""), "".join),
        (lambda w: words.item(w, 1), lambda items: items[1] if len(items) > 1 else None),
        (lambda w: words.item(w, -1), lambda items: items[-1] if items else None),
    ],
)
def test_a_list_with_gaps_behaves_as_a_list(ours, own):
    expected = [own(long_words(text)) for text in TEXTS]
    assert differences(lambda x: ours(with_gaps(x)), TEXTS, expected) == []


def test_one_long_text_does_not_widen_the_others():
    texts = ["aB"] * 20_000 + ["Xy " * 40_000]  # side by side, their letters would take 77 GB
    assert running(lambda x: methods.sliced(x, 1, None))(texts) == [text[1:] for text in texts]


@pytest.mark.parametrize(
    ("name", "given"), [("split", ("",)), ("find", ("a", 2)), ("zfill", (10**6,))]
)
def test_arguments_without_a_form_are_refused(name, given):
    with pytest.raises(NoFormError):
        running(lambda x: METHODS[name](x, *given))
