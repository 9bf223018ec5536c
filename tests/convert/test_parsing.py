"""Numbers and dates in text, against Python and pandas on each text alone."""

import datetime
import os
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from small_graphs import computed, model_of

from onnx_parity.convert.parsing import dates, numbers
from onnx_parity.graph.dates import NAT

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))  # for a longer search by hand
GARBAGE = ["abc", " ", "n/a", "12abc", "never seen", "é", "-", ".", "None", "x" * 5000]
NOISE = [*"0123456789" * 2, *" \t\n+-_.,:/eETZzaq\0\x1c\xa0\u0663\u017f", "inf", "nan", "May", ""]
NUMBERS = [
    *("", "0", "-0", "-0.0", "1_000", " 1.5 ", "1.", ".5", "+15.5", "1E-5", "007", "1,5", "0x10"),
    *("inf", "-Infinity", "nan", "-NaN", "1e999", "-1e-999", "0e999", "5e-324", "2e-324", "1e-310"),
    *("1.7976931348623157e308", "1.7976931348623159e308", "2.2250738585072014e-308", "1e308"),
    *(
        "+31e65",
        "+1e 5",
        "9007199254740991",
        "9007199254740993",
        "0" * 20 + "1",
        "9" * 400,
        "1e" + "9" * 30,
    ),
]
FORMATS = [
    *("%Y-%m-%d", "%d/%m/%Y", "%Y%m%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f", "%H:%M"),
    *("%m/%d/%y %I:%M %p", "%a, %d%b%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%S%z", "%Y-%m-01 %%", "%Y"),
]
ODD_DATES = ["", "NaT", "nan", "now", "2021-02-30", "2021-13-01", "2262-04-11", "0001-01-01", "-1"]


def mutated(texts, count, seed=0):
    rng, found = random.Random(seed), list(texts)
    for _ in range(count * ROUNDS):
        text = rng.choice(texts)
        for _ in range(rng.choice([1, 1, 2, 3])):
            at = rng.randint(0, len(text))
            text = text[:at] + rng.choice([*NOISE, "", "", ""]) + text[at + rng.randint(0, 1) :]
        found.append(text)
    return found


def written(date_format, count=30):
    rng = np.random.default_rng(1)
    moments = pd.to_datetime(rng.integers(-(2**62), 2**62, count * ROUNDS))
    texts = moments.strftime(date_format.replace("%z", "{}"))
    return [text.format(rng.choice(["Z", "+00:00", "-0330", "+14:00"])) for text in texts]


def run(parse, texts):
    def outputs(x):
        found = parse(x)
        return found.value, found.is_valid, found.beyond

    return computed(outputs, np.array(texts, object))


def wrong_answers(parse, real, texts, *, answered):
    """Return where the two differ. The texts that must be `answered` may not stop the file."""
    wrong, texts = [], [*answered, *texts]
    for at, (text, value, is_valid, beyond) in enumerate(
        zip(texts, *run(parse, texts), strict=True)
    ):
        if beyond:
            wrong += [(text, "stops")] if at < len(answered) else []
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = repr(real(text))
        except (ValueError, OverflowError):
            expected = None
        if expected != (repr(value.item()) if is_valid else None):
            wrong.append((text, expected, value, is_valid))
    return wrong


def pandas_number(text):
    return float(pd.to_numeric(pd.Series([text]))[0])


def pandas_date(**options):
    def read(text):
        found = pd.to_datetime([text], **options)[0]
        return NAT if found is pd.NaT else int(found.asm8.view(int)) * UNITS[found.unit]

    return read


UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


@pytest.mark.parametrize(
    ("parse", "real"),
    [
        (numbers.python_float, float),
        (numbers.python_int, lambda text: float(int(text))),
        (numbers.to_numeric, pandas_number),
    ],
)
def test_numbers_are_read_to_the_last_bit(parse, real):
    rng, count = np.random.default_rng(0), 300 * ROUNDS
    usual = [str(x) for x in rng.normal(size=count) * 10.0 ** rng.integers(-30, 30, count)]
    extreme = [
        f"{x:.{rng.integers(22)}f}e{rng.choice([-1, 1]) * rng.integers(300, 330)}"
        for x in rng.random(count) * 20
    ]
    answered = [*GARBAGE, *NUMBERS[:17], *usual]
    assert not wrong_answers(parse, real, [*extreme, *mutated(NUMBERS, 1500)], answered=answered)


def test_the_comparison_sees_another_parser():
    assert wrong_answers(numbers.to_numeric, float, NUMBERS, answered=[])


def test_the_ends_of_float64_are_answered():
    assert not wrong_answers(numbers.python_float, float, [], answered=NUMBERS[17:24])


def test_whole_texts_are_those_that_pandas_makes_integers():
    texts = ["1", " -2 ", "+3", "007", "1.0", "1.", "1e3", "", "inf"]
    [found] = computed(lambda x: [numbers.is_whole_text(x)], np.array(texts, object))
    assert found.tolist() == [pd.to_numeric(pd.Series([t])).dtype.kind == "i" for t in texts]


@pytest.mark.parametrize("date_format", FORMATS)
def test_dates_in_a_format(date_format):
    usual = written(date_format)
    texts = [*ODD_DATES, *mutated(usual, 300)]
    assert not wrong_answers(
        lambda x: dates.parsed_dates(x, date_format, utc=True),
        pandas_date(format=date_format, utc=True),
        texts,
        answered=[*usual, *GARBAGE[:6], "", "NaT"],
    )

    def strptime(text):
        found = datetime.datetime.strptime(text, date_format).replace(tzinfo=None)
        return (found - datetime.datetime(1970, 1, 1)) // datetime.timedelta(microseconds=1) * 1000

    answered = [*GARBAGE, "", *([] if "%z" in date_format else usual)]
    assert not wrong_answers(
        lambda x: dates.python_dates(x, date_format), strptime, texts, answered=answered
    )


@pytest.mark.parametrize("utc", [False, True])
def test_iso_8601(utc):
    layouts = ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %H:%M:%S"]
    usual = [text for own in layouts for text in written(own, 10)]
    zoned = [text for own in layouts[1:] for text in written(f"{own}%z", 10)]
    assert not wrong_answers(
        lambda x: dates.parsed_dates(x, "ISO8601", utc=utc),
        pandas_date(format="ISO8601", utc=utc),
        mutated([*usual, *zoned, *ODD_DATES], 600),
        answered=[*usual, *GARBAGE, *ODD_DATES[4:7], *(zoned if utc else [])],
    )


@pytest.mark.parametrize(
    ("date_format", "dayfirst"),
    [
        *[(own, False) for own in ("%Y-%m-%d", "%m/%d/%Y %H:%M", "%Y-%m-%d %H:%M:%S.%f", "%Y%m%d")],
        *[
            (own, False)
            for own in ("%d %B %Y", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S%z", "%Y-%m")
        ],
        ("%d.%m.%Y", True),
    ],
)
def test_dates_without_a_format_are_read_as_each_is_alone(date_format, dayfirst):
    usual = written(date_format)
    assert not wrong_answers(
        lambda x: dates.inferred_dates(x, ["", *usual, "abc"], dayfirst, utc=True),
        pandas_date(dayfirst=dayfirst, utc=True),
        [*mutated(usual, 200), *mutated([*ODD_DATES, *GARBAGE[:-1], "2020Q1", "May of x"], 100)],
        answered=[*usual, *GARBAGE, "", "NaT", "12", "2021-01-45"],
    )


@pytest.mark.parametrize("examples", [["13/01/2020", "02/01/2020"], ["02/01/2020", "13/01/2020"]])
def test_days_that_pandas_would_take_for_months_are_refused(examples):
    with pytest.raises(dates.AmbiguousDatesError) as raised:
        run(lambda x: dates.inferred_dates(x, examples), [])
    assert raised.value.suggested_format == "%d/%m/%Y"


def test_a_date_that_depends_on_its_batch_stops_the_file():
    texts = ["14/02/2020", "03/03/2020", "02/01/2020", "01/13/2020", "2020-01-13", "30/02/2020"]
    _, is_valid, beyond = run(lambda x: dates.inferred_dates(x, ["13/01/2020"]), texts)
    assert beyond.tolist() == [False, False, True, True, True, False]
    assert is_valid[[0, 1, 5]].tolist() == [True, True, False]


@pytest.mark.parametrize("date_format", ["%U", "%Y %y", "%S%f", "%z %Y", "mixed", "%Y%"])
def test_a_format_without_an_exact_form_is_refused(date_format):
    with pytest.raises(dates.UnknownFormatError):
        run(lambda x: dates.parsed_dates(x, date_format), [])


def test_dates_are_written_as_by_strftime():
    date_format = "é %Y-%m-%d %H:%M:%S %y%j %a %A %b %B %w %I%p 100%%"
    ns = np.r_[np.random.default_rng(0).integers(NAT + 1, -NAT - 1, 500), NAT + 1, -NAT - 1, NAT]
    [found] = computed(lambda x: [dates.formatted_dates(x, date_format)], ns)
    assert found[:-1].tolist() == pd.to_datetime(ns[:-1]).strftime(date_format).tolist()
    assert computed(lambda x: [dates.formatted_dates(x, date_format)], ns[:0])[0].shape == (0,)


@pytest.mark.parametrize(
    "parse",
    [
        *(numbers.python_float, numbers.python_int, numbers.to_numeric),
        lambda x: dates.parsed_dates(x, "ISO8601"),
        lambda x: dates.parsed_dates(x, "%d %b %Y %I:%M:%S.%f %p%z"),
        lambda x: dates.inferred_dates(x, ["2020-01-02"]),
    ],
)
def test_empty_batches_run_and_the_bytes_repeat(parse):
    for texts in ([], [""], ["", "abc"]):
        assert [part.shape for part in run(parse, texts)] == [(len(texts),)] * 3
    first, second = (model_of(lambda x: [parse(x).value], np.array([], object)) for _ in range(2))
    assert first.SerializeToString() == second.SerializeToString()
