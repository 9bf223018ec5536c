"""Operations on text and on dates give what pandas and Python give, gaps included."""

import datetime
import re
import string
import unicodedata

import numpy as np
import pandas as pd
import pytest
from traced_code import File, assert_agrees, converted, hostile, source, with_objects

STOP, START = {"the", "a", "now"}, pd.Timestamp("2020-01-01")
TAGS, SCORES = re.compile(r"<[^>]+>"), {"quick": 1.5, "fox": -1}
LETTERS = str.maketrans("", "", string.punctuation)

# fmt: off
COLUMNS = [
    lambda x: x.t.str.get_dummies(",").reindex(columns=["a", "c", "x"], fill_value=0),
    lambda x: x.t.str.normalize("NFKD").str.encode("ascii", errors="ignore").str.decode("utf-8"),
    lambda x: x.t.fillna("").str.partition(" "),
    lambda x: ("1/" + x.m.astype(str)).str.split("/", expand=True).astype(int),
    lambda x: (x.d + pd.DateOffset(years=1, days=2), x.d - pd.DateOffset(months=13)),
    lambda x: (x.d.dt.round("h"), x.d.dt.ceil("D"), x[["d", "e"]].max(axis=1)),
    lambda x: (pd.DatetimeIndex(x.d).year, x.d.fillna(START).map(pd.Timestamp.toordinal)),
    lambda x: (x.t.str.lower().str.strip(), x.w.str.upper(), x.t.str.len(), x.s.str.zfill(4)),
    lambda x: (x.t.str.contains("o"), x.t.str.contains("SMITH|fox", case=False, na=False)),
    lambda x: (x.t.str.contains(".", regex=False, na=True), x.t.str.match(r"\s")),
    lambda x: tuple(x.d + pd.offsets.MonthEnd(n) for n in (-2, -1, 0, 1, 2)),
    lambda x: tuple(x.d + pd.offsets.MonthBegin(n) for n in (-2, -1, 0, 1, 2)),
    lambda x: (x.d - pd.offsets.MonthEnd(), x.d - pd.offsets.MonthBegin(0)),
    lambda x: x.w.map(lambda w: ord(w[0]) - ord("A")),
    lambda x: x.s.str.isdigit(),
    lambda x: (x.t.str.startswith(("T", "<"), na=False), x.t.str.count(r"[a-z]+")),
    lambda x: x.t.str.contains("b") & x.k,
    lambda x: (x.t.str.replace(r"\s+", " ", regex=True), x.t.str.replace(",", "")),
    lambda x: pd.to_numeric(x.s.str.replace("[$,]", "", regex=True), errors="coerce"),
    lambda x: (x.t.str[0], x.t.str[-3:], x.t.str.slice(1, 4), x.t.str.get(5)),
    lambda x: (x.t.str.split().str[1], x.t.str.split(",").str.len(), x.t.str.split().str.join("_")),
    lambda x: x.t.fillna("").str.split(" ", n=1, expand=True)[0],
    lambda x: (x.t.str.extract(r"(\w+)\.", expand=False), x.t.str.findall("[0-9]+").str.len()),
    lambda x: x.t.str.extract(r"(?P<letter>[A-Z])-(\d+)?"),
    lambda x: (x.w + "_" + x.v, x.w.str.cat(x.v, sep="-", na_rep="?"), x.w.str.cat([x.v])),
    lambda x: x.t.replace(r"http\S+", "link", regex=True),
    lambda x: x.t.replace(r"^\s*$", np.nan, regex=True),
    lambda x: (x.t.str.strip() == "", x.t.str.strip().replace("", np.nan).isna()),
    lambda x: (x.d.dt.year, x.d.dt.dayofweek, x.d.dt.hour, x.d.dt.is_month_end, x.d.dt.quarter),
    lambda x: (x.d.dt.day_name(), x.d.dt.strftime("%Y-%m"), x.d.dt.normalize(), x.d.dt.floor("h")),
    lambda x: x.d.dt.isocalendar().week.astype(float),
    lambda x: (x.d - x.e, (x.d - x.e).dt.days, (START - x.d).dt.total_seconds() / 3600),
    lambda x: ((x.d - x.e) / np.timedelta64(1, "D"), (x.d - x.e).abs() > pd.Timedelta(days=400)),
    lambda x: (x.d > "2021-01-03", x.d <= x.e, x.d == x.e, x.d.between(START, "2022")),
    lambda x: (x.d + pd.Timedelta(hours=2), x.d - pd.to_timedelta(x.n, unit="D")),
    lambda x: x.d.fillna(START),
    lambda x: (x.d.dt.date.isin([datetime.date(2020, 2, 29)]), x.d.dt.dayofweek.isin([5, 6])),
    lambda x: x.d.fillna(START).astype("int64") // 10**6,
    lambda x: (pd.to_datetime(x.day, errors="coerce").dt.month, pd.to_datetime(x.n, unit="s")),
    lambda x: pd.to_datetime(x.day, format="%Y-%m-%d", utc=True).dt.tz_localize(None),
    lambda x: pd.to_datetime({"year": x.n + 2000, "month": x.m.abs(), "day": x.n % 40}, "coerce"),
    lambda x: x.d.apply(lambda d: -1 if pd.isna(d) else d.weekday() + d.hour + (d - START).days),
    lambda x: x.day.map(lambda t: datetime.datetime.strptime(t, "%Y-%m-%d").isocalendar()[1]),
]
TEXTS = [
    lambda t: t.lower().strip().replace(",", " "),
    lambda t: TAGS.sub(" ", t) if isinstance(t, str) else "",
    lambda t: " ".join(re.sub(r"[^a-z\s]", " ", str(t).lower()).split()),
    lambda t: " ".join(w for w in t.lower().translate(LETTERS).split() if w not in STOP and w[1:]),
    lambda t: "".join([c for c in t if c.isalnum() or c == " "]),
    lambda t: sum(1 for c in t if c.isupper()) / max(len(t), 1),
    lambda t: sum(SCORES.get(w, 0) for w in t.split()),
    lambda t: np.mean([len(w) for w in t.split()]) if t.split() else 0,
    lambda t: max((len(w) for w in t.split()), default=0),
    lambda t: any(k in t.lower() for k in ("fox", "smith")) + ("x" in t.split()),
    lambda t: len(set(t.split(","))) + len(set(t.lower().split()) & STOP),
    lambda t: m.group(1) if (m := re.search(r"(\d+)", t)) else "none",
    lambda t: int(bool(re.match("[A-Z]", t))) + (re.search("b", t) is not None),
    lambda t: t.split()[1].strip() + t[0] + t.partition(" ")[2],
    lambda t: unicodedata.normalize("NFKD", t).encode("ascii", "ignore").decode(),
    lambda t: f"{t}:{len(t):03d}" + "<%s>" % t + "{}!".format(t),  # noqa: UP031, UP032
    lambda t: " ".join(map(str.upper, filter(None, t.split(",")[:3] + ["end"]))),  # noqa: RUF005
    lambda t: False if t is None or pd.isna(t) else t in "box",
]
# fmt: on


@pytest.mark.parametrize("function", COLUMNS, ids=source)
def test_an_operation_on_columns_agrees(function):
    assert_agrees(function)
    assert_agrees(function, with_objects(hostile(1, 24)))


@pytest.mark.parametrize("function", TEXTS, ids=source)
def test_an_operation_on_one_text_agrees(function):
    assert_agrees(lambda x: x.t.apply(function))


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_the_clocks_of_a_zone_agree_around_their_changes(zone):
    starts = ["2024-03-10 06:59:59", "2024-11-03 05:59:59", "2024-04-06 14:59:59", "1969-12-31"]
    moments = [pd.Timestamp(own) + pd.Timedelta(seconds=n) for own in starts for n in (0, 1)]

    def local(x):
        x["d"] = x.d.dt.tz_localize("UTC").dt.tz_convert(zone)
        return (
            *(x.d.dt.hour, x.d.dt.minute, x.d.dt.dayofweek, x.d.dt.tz_localize(None)),
            x.d.apply(lambda d: d.hour),
            x.apply(lambda row: row.d.hour + row.n, axis=1),
            np.array([row.d.day for row in x.itertuples()]),
            np.array([d.hour for d in x.d.tolist()]),
            x.d.where(x.n > 0).dt.hour,
            x.d.apply(lambda d: (pd.to_datetime(d) + pd.Timedelta(minutes=1)).hour),
            x.d >= "2024-03-10 03:00",
        )

    assert_agrees(local, pd.DataFrame({"d": [*moments, pd.NaT], "n": 1}))


def test_a_text_with_more_parts_than_any_given_one_stops_only_code_that_takes_all_parts():
    rows, longer = pd.DataFrame({"t": ["a/b", "c/d"]}), pd.DataFrame({"t": ["a/b/c"]})
    assert File(converted(lambda x: x.t.str.split("/", expand=True)[1], rows))(longer) == ["b"]
    with pytest.raises(Exception, match="does not split into 2 columns"):
        File(converted(lambda x: x.t.str.split("/", expand=True), rows))(longer)


def test_short_years_and_times_of_day_without_a_format():
    rows = pd.DataFrame(
        {
            "day": ["03/04/21", "12/31/99", "01/13/00", "02/29/68", "05/06/75", np.nan],
            "clock": ["22:20", "07:05", "00:00", "13:59", "12:00", np.nan],
        }
    )

    def parts(x):
        day, clock = pd.to_datetime(x["day"]), pd.to_datetime(x["clock"])
        return day.dt.year, day.dt.day, clock.dt.hour, clock.dt.minute

    assert_agrees(parts, rows, stops=1)  # the century of 75 depends on today's date
    with pytest.raises(Exception, match="takes today's date for a time of day"):
        File(converted(lambda x: pd.to_datetime(x["clock"]).dt.day, rows))(rows)
