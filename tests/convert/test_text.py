"""An exported text vectorizer reads any text as scikit-learn does, or stops, or is refused."""

import re
import sys

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer

import onnx_parity
from onnx_parity.convert.exact import exact_file
from onnx_parity.convert.text import first_match, letters, patterns
from onnx_parity.convert.text.strings import PAD, matches, split
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sources import source_of
from onnx_parity.graph.builder import Graph
from onnx_parity.graph.stops import reason_for_stop
from onnx_parity.graph.values import TEXT, Value

EVERY = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]


def running(build):
    graph = Graph()
    result = build(Value(graph, "X", TEXT, 1))
    declared = helper.make_tensor_value_info("X", TensorProto.STRING, ["N"])
    model = graph.as_model(
        "g", [declared], [(result.name, helper.make_empty_tensor_value_info("Y"))]
    )
    return session_of(model)


def session_of(model):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda texts: session.run(None, {"X": np.array(texts, object)})[-1]


def written(pieces, count, length=9):
    rng = np.random.default_rng(0)
    drawn = (rng.integers(len(pieces), size=rng.integers(length)) for _ in range(count))
    return ["".join(pieces[n] for n in own) for own in drawn]


def exported(vectorizer, corpus):
    repaired = exact_file(source_of(vectorizer.fit(corpus)), np.array(corpus, object))
    assert repaired.warnings == []
    return session_of(repaired.model())


def test_every_character_is_lowered_as_in_python():
    texts = ["".join(EVERY[start : start + 64]) for start in range(0, len(EVERY), 64)]
    assert running(letters.lowered)(texts).tolist() == [text.lower() for text in texts]


def test_a_sigma_ends_a_word_where_it_does_in_python():
    run = running(letters.lowered)
    marks = [c for c in EVERY if c < "\u3000" or f"A{c}Σ".lower()[-1] == "ς"]
    texts = [f"A{c}Σ {c}Σ AΣ{c} AΣ{c}A" for c in marks]
    texts += written([*"ΣΣΣİAa .'\u0301\u02b0\u0345\0\U00011f04\u1e9e", PAD], 3000)
    assert run(texts).tolist() == [text.lower() for text in texts]
    for text in ("", "Σ", "ΟΔΟΣ", "plain TEXT"):
        assert run([text]).tolist() == [text.lower()]


@pytest.mark.parametrize("pattern", [r"\w", r"[^\W\d_]", r"\d", r"(?i)[\sk-s]"])
def test_a_class_has_the_characters_that_it_has_in_python(pattern):
    text = "".join(EVERY)
    found = running(lambda x: split(x, patterns.translated(f"{pattern}+").pattern))([text])
    assert found[0, :-1].tolist() == re.findall(f"{pattern}+", text)


def random_pattern(rng, depth=3):
    kind = rng.integers(5) if depth else 0
    if kind == 0:
        return str(rng.choice(["a", "b", "ab", "[ab]", "[^a]", ".", r"\.", "(?i:B)", "[b ]"]))
    first, second = random_pattern(rng, depth - 1), random_pattern(rng, depth - 1)
    repeat = rng.choice(["+", "*", "?", "{2}", "{1,3}", "{2,}", "+?", "*?", "??", "{0,2}?"])
    return [f"(?:{first}|{second})", first + second, f"(?:{first}){repeat}"][min(kind - 1, 2)]


def test_a_pattern_finds_the_tokens_that_python_finds():
    rng, texts = np.random.default_rng(0), written([*"aaabbB. \n1é", "ab"], 150, 12)
    tried = [f"{random_pattern(rng)}|{random_pattern(rng)}" for _ in range(120)]
    tried += [r"[a-z]+|\d+|\d+\.\d+", r"\w+|\w+\.\w+|\S", "a?(?:ab)?", r"\b(a|ab|b+?)\b"]
    tried += [r"(?a)\b\w\w+\b", r"(?i:[a-b]+)", r"\b\w*\b", r"(?s).{2}", r"\w{2,}\b"]
    converted = 0
    for pattern in tried:
        try:
            tokens = patterns.translated(pattern)
        except RefusedError:
            continue

        def kept(x, tokens=tokens):
            found = split(x, tokens.pattern)
            return found.replaced(matches(found, tokens.only or "(?s).*").op("Not"), PAD)

        found = [[token for token in row if token != PAD] for row in running(kept)(texts)]
        assert found == [list(filter(None, re.findall(pattern, t))) for t in texts], pattern
        converted += 1
    assert converted > 90


PIECES = [*"ab  ,,.1\0\nİΣé\u0301\U00011f04", "the", "ΟΔΟΣ", "ab", "2.5", "ǅ"]
FIXED = ["ab", "a", "a b", " a ", "the", "", "AB", "a  b", "b a b", "\ud800", "never ever at all"]


@pytest.mark.parametrize(
    "vectorizer",
    [
        TfidfVectorizer(),
        CountVectorizer(strip_accents="unicode", analyzer="char", ngram_range=(1, 2)),
        CountVectorizer(strip_accents="ascii", token_pattern=r"\S+", ngram_range=(1, 2)),
        CountVectorizer(token_pattern=r"[a-z]+|\d+|\d+\.\d+"),
        CountVectorizer(token_pattern=r"[^,]+"),
        CountVectorizer(token_pattern=r"[^,]+", ngram_range=(1, 3), stop_words=["a"]),
        CountVectorizer(token_pattern=r"\w*", ngram_range=(1, 2), stop_words=[""]),
        CountVectorizer(token_pattern=r"\w+", vocabulary=FIXED, stop_words=["the"]),
        CountVectorizer(token_pattern=r"\w+", vocabulary=FIXED, ngram_range=(2, 2)),
        CountVectorizer(vocabulary=["ab", "the"], ngram_range=(2, 3)),
        CountVectorizer(analyzer="char", vocabulary=FIXED, ngram_range=(2, 3)),
        CountVectorizer(analyzer="char_wb", vocabulary=FIXED, ngram_range=(4, 4)),
        CountVectorizer(analyzer="char_wb", ngram_range=(1, 5), dtype=bool),
    ],
    ids=range(13),
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_awkward_text_is_counted_as_scikit_learn_counts_it(vectorizer):
    texts = written(PIECES, 1200)
    run = exported(vectorizer, texts[:600])
    for batch in (texts, [""], ["ab"]):
        np.testing.assert_allclose(run(batch), vectorizer.transform(batch).toarray(), atol=1e-6)


def test_a_count_beyond_its_type_stops_the_run():
    run = exported(CountVectorizer(dtype=np.int8), ["ab cd"])
    assert run(["ab " * 127]).tolist() == [[127, 0]]
    with pytest.raises(Exception, match="cannot answer") as stop:
        run(["ab " * 128])
    assert "int8" in reason_for_stop(str(stop.value))


class Stemming(CountVectorizer):
    def build_tokenizer(self):
        return lambda text: [word.removesuffix("s") for word in text.split()]


@pytest.mark.parametrize(
    ("vectorizer", "reason"),
    [
        (Stemming(), "build_tokenizer"),
        (CountVectorizer(token_pattern=r"\w*"), "empty string"),
        (CountVectorizer(token_pattern=r"a(\w+)"), "capturing group"),
        (CountVectorizer(token_pattern=r"\w+(?= )"), "look-around"),
        (CountVectorizer(token_pattern=r"\b[a-z]+"), "anchor"),
        (CountVectorizer(token_pattern=r"[^,]+"), "fills up"),
        (CountVectorizer(ngram_range=(0, 2)), "no length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_has_no_exact_form_is_refused(vectorizer, reason):
    with pytest.raises(RefusedError, match=reason):
        exported(vectorizer, [f"ab cd,{PAD}"])


BY_LIBC = (letters, "lowered", letters._lowered_by_libc)
LONGEST = (patterns, "written_for_search", first_match.written)


@pytest.mark.parametrize(
    ("settings", "words", "fault", "probe"),
    [
        ({}, "stanbul bursa", BY_LIBC, "text-non-ascii"),
        ({"token_pattern": "[α-ω]+"}, "οδος καλα", BY_LIBC, "text-non-ascii"),
        ({"token_pattern": r"[a-z]+|\d+|\d+\.\d+"}, "2 5 kg", LONGEST, "text-punctuation"),
    ],
    ids=["dotted-i", "sigma", "alternatives"],
)
def test_the_probes_find_a_fault_that_the_rows_do_not(settings, words, fault, probe, monkeypatch):
    rows = np.array(words.split(), object)
    vectorizer = CountVectorizer(**settings).fit(rows)
    monkeypatch.setattr(*fault)
    file = exact_file(source_of(vectorizer), rows).model().SerializeToString()
    checks = onnx_parity.check(vectorizer, rows, file).checks
    assert {check.inputs for check in checks if check.fails} == {probe}


def test_a_word_that_no_document_reaches_is_not_verified():
    rows = np.array(["red wine"], object)
    vectorizer = CountVectorizer(vocabulary=["red", "wine", "x"]).fit(rows)
    words = onnx_parity.export(vectorizer, rows, "model.onnx").coverage["words"]
    assert (words["verified"], words["unverified"]) == (2, ["'x' in column 0"])


@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize("kind", [CountVectorizer, HashingVectorizer])
def test_an_empty_batch_stops_the_file(kind, lowercase):
    settings = {"n_features": 16} if kind is HashingVectorizer else {}
    answer = exported(kind(lowercase=lowercase, **settings), ["good day", "bad day"])
    assert len(answer([""])) == 1
    with pytest.raises(Exception, match="cannot answer exactly: a batch without documents"):
        answer([])
