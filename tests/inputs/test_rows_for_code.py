"""A data file for users' code gives the rows that pandas would read."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from written_files import written

from onnx_parity.core.errors import UsageError
from onnx_parity.frameworks.sources import source_of
from onnx_parity.inputs.given import given_feeds
from onnx_parity.inputs.readers import tables
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.jobs.data_rows import read_rows

CELLS = [
    ["1", "-7", "007", " 3", "+4"],
    ["1", "2.5", "1e3", "inf", "-.5", "", "NA"],
    ["True", "false", "TRUE"],
    ["True", "False", ""],
    ["a", " b", "c ", "1", "null", "None", "none", "?", '"x,y"', '"1,5"'],
    ["2024-01-31", "2023-12-01", ""],
    ["9007199254740993", "5"],
]


def first_column(rows):
    return rows.iloc[:, 0]


def year(rows):
    return rows["day"].dt.year


def read(name, content=None, code=first_column, notes=None, **options):
    if content is not None:
        Path(name).write_text(content)
    notes = [] if notes is None else notes
    batches = list(read_rows(Path(name), source_of(code), None, ReadOptions(**options), notes))
    return batches[0] if len(batches) == 1 else pd.concat(batches, ignore_index=True)


@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4), st.integers(1, 6), st.data())
def test_a_csv_file_has_the_values_and_types_of_read_csv(kinds, count, data):
    lines = [",".join(["id", *(f"c{n}" for n in range(len(kinds)))])]
    for n in range(count):
        lines.append(",".join([str(n), *(data.draw(st.sampled_from(own)) for own in kinds)]))
    text = "\n".join(lines)
    assert_frame_equal(read("rows.csv", text), pd.read_csv(io.StringIO(text)), check_exact=True)


def test_a_type_is_that_of_the_whole_file(monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_ROWS", 2)
    text = "a,b,,a\n1,01,x,1\n2,02,y,2\n3.5,c,z,\n"
    assert_frame_equal(read("rows.csv", text), pd.read_csv("rows.csv"))
    lines = '{"a": 1}\n{"a": 2}\n{"a": 3, "b": 4}\n'
    assert_frame_equal(read("rows.jsonl", lines), pd.read_json("rows.jsonl", lines=True))


@pytest.mark.parametrize("index", [None, pd.Index([7, 3]), pd.Index(["x", "y"], name="id")])
def test_a_parquet_file_has_the_types_that_pandas_saved(index):
    days = pd.to_datetime(["2024-01-31 12:00", None])
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], "Int64"),
            "kind": pd.Categorical(["b", "a"], ["b", "a", "c"]),
            "narrow": np.float32([0.1, 2]),
            "day": days.as_unit("ms"),
            "zoned": days.tz_localize("Europe/Paris"),
            "span": days - days[0],
        },
        index,
    )
    frame.to_parquet("rows.parquet")
    assert_frame_equal(read("rows.parquet"), pd.read_parquet("rows.parquet").reset_index(drop=True))


def test_text_becomes_dates_only_where_the_code_refuses_it():
    text, notes = "id,day,note\n1,2024-01-31 23:59:00,2024-01-01\n2,,2024-01-02\n", []
    assert_frame_equal(read("rows.csv", text), pd.read_csv("rows.csv"))
    rows = read("rows.csv", code=year, notes=notes)
    assert_frame_equal(rows, pd.read_csv("rows.csv", parse_dates=["day"]))
    assert notes == ["The code takes the rows with day as dates."]


def test_dates_keep_the_offset_that_they_all_have():
    rows = read("rows.csv", "id,day\n1,2023/12/31T23:30:00-02:00\n", year)
    assert (year(rows)[0], rows["day"][0]) == (2023, pd.Timestamp("2024-01-01 01:30", tz="UTC"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("01/02/2024", "03/04/2024"), "row 1 .* can be ambiguous"),
        (("2024-01-31", "2024-02-30"), "row 2 .* no such date"),
        (("2024-01-31 10:00+01:00", "2024-07-31 10:00+02:00"), "row 2 .* time zone"),
    ],
)
def test_a_date_that_is_unclear_is_refused_and_not_shared(cells, message):
    with pytest.raises(UsageError, match=message) as raised:
        read("rows.csv", "id,day\n1,{}\n2,{}\n".format(*cells), year)
    assert "2024" not in raised.value.shareable.partition("Write the dates")[0]


def test_code_gets_the_container_that_it_takes():
    text = "a,b,target\n1,2,0\n3,4,1\n5,6,1\n"
    assert read("rows.csv", text, lambda x: x[:, :] @ [1, 2]).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert list(read("rows.csv", columns=["b"])) == ["b"]
    texts = read("rows.txt", "One, two\nThree\n", lambda own: [text.lower() for text in own])
    assert texts == ["One, two", "Three"]


def test_an_error_behind_that_of_the_dates_is_named_too():
    notes = []
    read("rows.csv", "id,day\n1,2024-01-31\n", lambda x: year(x) + x["absent"], notes)
    assert "with day as dates" in notes[-1] and "KeyError: 'absent'" in notes[-1]


def test_a_step_of_code_in_a_pipeline_gets_dates():
    Path("rows.csv").write_text("code,day\n007,2024-01-31\n010,2023-01-31\n")
    rows = pd.read_csv("rows.csv", dtype={"code": str}, parse_dates=["day"])
    years = FunctionTransformer(lambda x: year(x).to_frame())
    columns = make_column_transformer((OneHotEncoder(), ["code"]), (years, ["day"]))
    assert_frame_equal(read("rows.csv", code=columns.fit(rows)), rows)
    first = read("rows.csv", code=make_pipeline(years, StandardScaler()).fit(rows))
    assert_frame_equal(first[["day"]], rows[["day"]])


def test_a_file_alone_is_fed_dates_as_nanoseconds():
    file = written("(int64[N,1] day, int64[N,1] id) => (int64[N,1] y)", "y = Add(day, id)")
    Path("rows.csv").write_text("id,day\n1,1970-01-01 00:00:02\n2,\n")
    rows = pd.read_csv("rows.csv", parse_dates=["day"]).astype({"day": "M8[ms]"})
    rows.to_parquet("rows.parquet")
    for source in (Path("rows.csv"), Path("rows.parquet"), rows):
        [feeds] = given_feeds(source, file.graph.input, ReadOptions(), [])
        assert feeds["day"].tolist() == [[2 * 10**9], [-(2**63)]]


def test_a_point_before_four_digits_groups_no_thousands():
    rows = read("rows.csv", "version;price\n1.2345;1,5\n2.5000;2,5\n", decimal=",")
    assert rows.to_dict("list") == {"version": ["1.2345", "2.5000"], "price": [1.5, 2.5]}
