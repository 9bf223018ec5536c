"""Rows as servers log them give the same rows as a plain file, or a message with the cause."""

import bz2
import gzip
import io
import json
import lzma
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from support import cli

from onnx_parity.core.errors import UsageError
from onnx_parity.core.storage.backends import open_backend
from onnx_parity.frameworks.sources import source_of
from onnx_parity.inputs.readers import data_parts, json_values
from onnx_parity.inputs.readers.layout import Column, ReadOptions
from onnx_parity.inputs.readers.tables import read_table
from onnx_parity.inputs.row_locations import fetch_rows
from onnx_parity.jobs.data_rows import read_rows

NAMED = [Column("price"), Column("code", "text", takes_nan=True), Column("id", "integer")]
RECORDS = [
    {"price": 1.5, "code": "007", "id": 2**53 + 1},
    {"price": None, "code": "café", "id": 2},
    {"price": -3, "code": None, "id": 3},
    {"price": 4, "code": "a,b", "id": 4},
]
LISTS = [list(row.values()) for row in RECORDS]
COLUMNS = {key: [row[key] for row in RECORDS] for key in RECORDS[0]}
SPLIT = {"columns": list(COLUMNS), "data": LISTS, "index": [0, 1, 2, 3]}
RIGHT = [
    ["1.5", "nan", "-3.0", "4.0"],
    ["007", "café", "nan", "a,b"],
    ["9007199254740993", "2", "3", "4"],
]
FRAME = pd.DataFrame(RECORDS)
TEXT = [Column(kind="text", is_document=True)]


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def read(name, wanted=NAMED, notes=None, **options):
    found = read_table(Path(name), wanted, ReadOptions(**options), [] if notes is None else notes)
    return [[str(v) for v in np.concatenate(own).tolist()] for own in zip(*found, strict=True)]


def refusal(*arguments, **keywords):
    with pytest.raises(UsageError) as raised:
        read(*arguments, **keywords)
    return str(raised.value)


FORMS = {
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "array of arrays": json.dumps(LISTS, indent=1),
    "arrays on lines": lines([RECORDS[:1], RECORDS[1:]]),
    "no line ends": "".join(map(json.dumps, RECORDS)),
    "NaN": lines(RECORDS).replace("null", "NaN"),
    "dataframe_split": json.dumps({"dataframe_split": SPLIT, "params": {"a": 1}}, indent=2),
    "split without names": json.dumps({"dataframe_split": {"data": LISTS}}),
    "dataframe_records": json.dumps({"dataframe_records": RECORDS}),
    "instances": json.dumps({"instances": RECORDS}),
    "inputs by column": json.dumps({"inputs": COLUMNS}),
    "inputs as tensors": json.dumps({"inputs": {k: [[c] for c in v] for k, v in COLUMNS.items()}}),
    "inputs as one tensor": json.dumps({"inputs": {"X": LISTS}}),
    "a body on each line": lines({"inputs": row} for row in RECORDS),
    "mixed bodies": lines(
        [
            {"instances": LISTS[:1]},
            {"dataframe_split": {"columns": list(COLUMNS)[::-1], "data": [LISTS[1][::-1]]}},
            {"dataframe_records": RECORDS[2:3]},
            {"inputs": LISTS[3]},
        ]
    ),
    "under a key": lines({"id": "r1", "values": row, "answer": {"p": 1}} for row in RECORDS),
    "an array under a usual key": lines({"t": 1, "features": r, "p": [1, 2, 3]} for r in LISTS),
    "a quoted body": lines({"log": {"sent": json.dumps({"inputs": [row]})}} for row in RECORDS),
    "a quoted body after a space": lines(
        {"body": "\n" * n + json.dumps({"inputs": [row]})} for n, row in enumerate(RECORDS)
    ),
    "a column in capitals": json.dumps(
        {"inputs": {key.replace("code", "CODE"): cells for key, cells in COLUMNS.items()}}
    ),
    "among other events": lines([{"event": "start"}, *({"f": r} for r in RECORDS), {"f": None}]),
    "flat among other events": lines([{"event": "start"}, *RECORDS]),
    "among answers": lines(x for r in RECORDS for x in ({"inputs": [r]}, {"predictions": [1, 2]})),
    "other events under the key": lines([*({"f": r} for r in RECORDS), {"f": {"event": "end"}}]),
    "several spellings": lines(
        [*RECORDS[:2], *({k.title(): v for k, v in r.items()} for r in RECORDS[2:])]
    ),
    "a key named like a request": lines(row | {"instances": [1, 2]} for row in RECORDS),
    "columns in other orders": json.dumps(
        json.loads(FRAME.to_json()) | {"code": {"3": "a,b", "1": "café", "0": "007"}}
    ),
    "pandas' default": FRAME.to_json(),
    "pandas' split": FRAME.to_json(orient="split"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_json_gives_the_same_rows(form):
    assert read(write("rows.json", FORMS[form])) == RIGHT
    assert read(write("requests.log", FORMS[form])) == RIGHT


@pytest.mark.parametrize(
    "value",
    [
        ["a b", "c"],
        {"inputs": ["a b", "c"]},
        {"instances": [["a b"], ["c"]]},
        {"inputs": {"text": ["a b", "c"]}},
        {"sentences": ["a b", "c"]},
        {"time": 1, "request": {"inputs": ["a b", "c"]}},
    ],
    ids=json.dumps,
)
def test_a_list_of_texts_is_a_row_for_each(value):
    assert read(write("rows.json", json.dumps(value)), TEXT) == [["a b", "c"]]


def test_answers_and_documents_that_look_like_json_are_no_texts_to_split():
    write("log.jsonl", lines([{"inputs": ["a"]}, {"predictions": ["spam"]}, {"inputs": ["b"]}]))
    assert read("log.jsonl", TEXT) == [["a", "b"]]
    texts = ['["a", "b"]', '{"k": "v"}', "[]"]
    write("log.jsonl", lines({"time": 1, "text": text} for text in texts))
    assert read("log.jsonl", TEXT, data_key="text") == [texts]
    assert "line 1 is not JSON" in refusal(write("app.log", 'INFO {"inputs": ["a"]}'), TEXT)


def test_several_values_never_become_one_text():
    pd.DataFrame({"text": [["a", "b"]]}).to_parquet("rows.parquet")
    assert "row 1 has several values" in refusal("rows.parquet", TEXT)
    write("rows.jsonl", lines([RECORDS[0], RECORDS[1] | {"code": ["a", "b"]}]))
    assert "row 2 has several values" in refusal("rows.jsonl")


def test_a_text_model_is_checked_on_each_text_of_a_request():
    texts = [f"word{n % 7} word{n % 3}" for n in range(40)]
    joblib.dump(make_pipeline(CountVectorizer(), Ridge()).fit(texts, range(40)), "model.joblib")
    write("request.json", json.dumps({"inputs": texts}))
    done = cli("export", "model.joblib", "--data", "request.json", "-o", "m.onnx")
    assert (done.code, "Rows: 40," in done.out) == (0, True)


def test_an_open_choice_is_named_and_a_key_settles_it():
    old = [row | {"price": 0} for row in RECORDS]
    write(
        "log.jsonl", lines({"old": a, "new": {"f": b}} for a, b in zip(old, RECORDS, strict=True))
    )
    assert "under old, new.f. Name one, as in --data-key old" in refusal("log.jsonl")
    assert read("log.jsonl", data_key="new.f") == RIGHT
    assert "no line has rows under newer" in refusal("log.jsonl", data_key="newer")
    write("log.jsonl", lines([{"a": 1, "b": 2, "scores": [0.3, 0.7]}]))
    assert "--data-key scores" in refusal("log.jsonl", [Column(), Column()])


def test_lines_that_are_left_out_are_counted_and_rows_elsewhere_are_an_error():
    read(write("log.jsonl", FORMS["among other events"]), notes=(notes := []))
    assert "left out: 2." in notes[-1]
    write("log.jsonl", lines([*[{"f": RECORDS[0]}] * 300, {"g": RECORDS[1]}]))
    assert "line 301 has its rows under `g`" in refusal("log.jsonl")
    write("log.jsonl", lines([RECORDS[0], {"id": 5, "g": RECORDS[1]}]))
    assert "line 2 has its rows under `g`" in refusal("log.jsonl")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (lines(RECORDS)[:-9], "line 4 is not JSON"),
        (lines(RECORDS).replace("-3", "-3,"), "line 3 is not JSON"),
        (json.dumps(RECORDS, indent=1)[:-1], "is not JSON, or is cut short"),
        (json.dumps({"dataframe_split": SPLIT | {"columns": ["price"]}}), "line 1 has 1 `columns`"),
        (json.dumps({"inputs": []}), "no rows"),
    ],
)
def test_damaged_json_is_named_by_its_line(content, said):
    assert said in refusal(write("rows.json", content))


CELLS = st.none() | st.floats(allow_nan=False) | st.integers() | st.text() | st.booleans()


@given(
    st.lists(st.dictionaries(st.text(), CELLS), min_size=1), st.none() | st.just(1), st.booleans()
)
def test_values_are_whole_wherever_the_buffer_ends(rows, indent, is_array):
    parts = [json.dumps(own, indent=indent) for own in ([rows] if is_array else rows)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_values, "_CHUNK", 48)
        found = json_values.values_in(io.StringIO("\n".join(parts)), splits_long_arrays=False)
        assert [value for _, value in found] == rows


def test_code_and_dictionaries_get_the_rows_under_a_key():
    rows = [{"town": "ab"[n % 2], "age": n} for n in range(6)]
    write("log.jsonl", lines({"time": 1, "features": row} for row in rows))
    model = make_pipeline(DictVectorizer(), Ridge()).fit(rows, range(6))
    [found] = read_rows(Path("log.jsonl"), source_of(model), None, ReadOptions(), [])
    assert found == rows
    [found] = read_rows(Path("log.jsonl"), source_of(lambda x: x.age), None, ReadOptions(), [])
    pd.testing.assert_frame_equal(found, pd.DataFrame(rows))


PACKERS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_is_read_whole_or_refused(suffix, monkeypatch):
    pack, table = PACKERS[suffix], FRAME.to_csv(index=False).encode()
    assert read(write(f"rows.csv{suffix}", pack(table))) == RIGHT
    appended = b"".join(pack(lines([row]).encode("utf-8")) for row in RECORDS)
    assert read(write(f"log.jsonl.2{suffix}", appended)) == RIGHT
    assert "cut short" in refusal(write(f"rows.csv{suffix}", pack(table)[:-5]))
    monkeypatch.setattr(data_parts, "_SURELY_ALLOWED", 1 << 20)
    assert "past the limit" in refusal(write(f"rows.csv{suffix}", pack(table + b"\n" * 2**22)))


def test_an_accent_far_down_decides_the_encoding():
    text = "price,code,id\n" + "1,a,2\n" * 400_000 + "1,é,2\n"
    for encoding in ("utf-8", "cp1252"):
        with data_parts.opened_as_text(Path(write("a.csv", text.encode(encoding))), None, []) as f:
            assert f.read() == text


def write_parts(kind):
    for number, part in zip((2, 9, 10), (FRAME[:1], FRAME[1:2], FRAME[2:]), strict=True):
        name = f"logs/day={number}/part.{kind}"
        if kind == "parquet":
            write(name, pd.DataFrame(RECORDS[part.index[0] : part.index[-1] + 1]).to_parquet())
        elif kind == "jsonl":
            write(name, lines(RECORDS[n] for n in part.index))
        else:  # one has its columns in another order, and one has no header
            own = part[part.columns[::-1]].assign(more=1) if number == 9 else part
            write(name, own.to_csv(index=False, header=number != 10))
    for name in ("_SUCCESS", ".part.crc", "README.md", f"_temporary/part.{kind}"):
        write(f"logs/{name}", "no rows")
    write(f"logs/empty.{kind}", "")


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_folder_or_a_glob_is_one_table(kind):
    write_parts(kind)
    for place in ("logs", f"logs/*/*.{kind}", "logs/day=*", "logs/day=*/**"):
        assert read(place) == RIGHT
    assert len(list(read_table(Path("logs"), NAMED, ReadOptions(), []))) == 1
    assert "no file with rows matches" in refusal("logs/*.tsv")


def test_a_part_that_does_not_fit_is_named():
    write_parts("csv")
    write("logs/z.csv", "price,code,id\n1,a,2\nmuch,b,3\n")
    assert "line 3 of logs/z.csv has 'much'" in refusal("logs")
    write("logs/z.csv", "price,id,other\n1,2,3\n")
    assert "in logs/z.csv, it has no column 'code'" in refusal("logs")
    write("logs/z.csv", "x,y,z\n1,2,3\n")
    assert "in logs/z.csv, it has no column" in refusal("logs", [])
    write("logs/z.jsonl", lines(RECORDS))
    assert "different formats" in refusal("logs")


def test_no_row_of_a_later_part_is_lost_or_swapped():
    write("logs/1.csv", "text\none\n")
    write("elsewhere/2.csv", "two\nText\nthree\n")
    Path("logs/linked").symlink_to("../elsewhere")
    Path("elsewhere/circle").symlink_to("../logs")
    assert read("logs", TEXT) == [["one", "two", "Text", "three"]]
    write("wide/1.csv", "a,b,w,x,y,z\n1,2,0,0,0,0\n")
    write("wide/2.csv", "b,a,p,q,r,s\n4,3,0,0,0,0\n")
    assert read("wide", [Column("a"), Column("b")]) == [["1.0", "3.0"], ["2.0", "4.0"]]
    write("wide/1.csv", "1,2\n")
    assert "the first part has none" in refusal("wide", [Column("a"), Column("b")])


def test_a_column_has_one_type_in_all_parts():
    write("logs/1.csv", "a,b\n1,1\n")
    write("logs/2.csv", "a,b\n,x\n")
    assert read("logs", []) == [["1.0", "nan"], ["1", "x"]]


def test_a_partition_is_a_column_where_the_model_takes_it():
    FRAME.to_parquet("table", partition_cols=["code"])
    assert sorted(zip(*read("table"), strict=True)) == sorted(zip(*RIGHT, strict=True))


def test_an_s3_prefix_or_glob_is_one_table(s3, tmp_path):
    write_parts("csv")
    bucket = open_backend(s3)
    for file in filter(Path.is_file, Path("logs").rglob("*")):
        bucket.write(str(file), file.read_bytes())
    bucket.write("logs-old/part.csv", b"price,code,id\n9,x,9\n")
    for number, key in enumerate(("logs", "logs/", "logs/day=*/*.csv", "logs/**/*.csv")):
        assert read(fetch_rows(f"{s3}/{key}", "", tmp_path / str(number))) == RIGHT
    assert read(fetch_rows(f"{s3}/logs-old/part.csv", "", tmp_path / "one"))[0] == ["9.0"]
    with pytest.raises(UsageError, match="does not exist"):
        fetch_rows(f"{s3}/log", "", tmp_path / "none")


@pytest.mark.parametrize("cut", ['{"inputs": [[4,', '[{"price": 1'])
def test_a_quoted_request_that_is_cut_short_is_named(cut):
    bodies = [json.dumps({"inputs": RECORDS}), "[INFO] started"]
    assert read(write("log.jsonl", lines({"body": body} for body in bodies))) == RIGHT
    name = write("log.jsonl", lines({"body": body} for body in (*bodies, cut)))
    assert "line 3 holds a request that is cut short" in refusal(name)


def test_a_quoted_row_is_no_document_in_any_spelling():
    log = lines({"body": json.dumps(row)} for row in ({"text": "one"}, {"Text": "two"}))
    assert read(write("log.jsonl", log), [Column("text", "text")]) == [["one", "two"]]


def test_an_empty_log_is_left_out_when_it_is_packed_too():
    write("logs/requests.log", lines(RECORDS))
    write("logs/requests.log.1.gz", gzip.compress(b""))
    assert read("logs") == RIGHT
