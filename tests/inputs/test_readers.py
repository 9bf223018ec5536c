"""A file gives the clean file's rows, or a message that names the cause."""

import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers import arrays
from onnx_parity.inputs.readers.layout import Column, ReadOptions
from onnx_parity.inputs.readers.tables import read_table

COLUMNS = [
    Column("Unit price"),
    Column("code", "text", frozenset({"007", "NA", "café"})),
    Column("id", "integer"),
]
CLEAN = "Unit price,code,id\n1234.5,007,9007199254740993\n,NA,2\n-0.25,café,3\n"
RIGHT = [["1234.5", "nan", "-0.25"], ["007", "NA", "café"], ["9007199254740993", "2", "3"]]
FRAME = pd.DataFrame(
    {"id": [2**53 + 1, 2, 3], "code": RIGHT[1], "Unit price": [1234.5, None, -0.25]}
)
UNNAMED = [Column(), Column()]


def read(name, content=None, wanted=COLUMNS, **options):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    batches = list(read_table(Path(name), wanted, ReadOptions(**options), []))
    return [
        [str(v) for v in np.concatenate(parts).tolist()] for parts in zip(*batches, strict=True)
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-", "−"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        CLEAN.replace("\n,", "\n#N/A,"),
        CLEAN.replace("\n,", "\nnull,").replace(",2\n", ",2.0\n"),
        CLEAN.replace("Unit price,code", "UNIT_PRICE , Code"),
        CLEAN.replace("\n", ",target\n"),
        "Prices, by code\n\nsep=,\n" + CLEAN,
        CLEAN.partition("\n")[2],
        FRAME.to_csv(),
        *(
            CLEAN.encode(name)
            for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
        ),
    ],
)
def test_forms_of_one_table(content):
    assert read("rows.csv", content) == RIGHT


def test_other_formats():
    FRAME.to_parquet("rows.parquet")
    FRAME.to_json("rows.jsonl", orient="records", lines=True)
    named = {name: np.array(values.tolist()) for name, values in FRAME.items()}
    np.savez("rows.npz", **named)
    Path("rows/test_data_set_0").mkdir(parents=True)
    for number, (name, values) in enumerate(named.items()):
        tensor = onnx.numpy_helper.from_array(values[:, None], name.replace(" ", "_"))
        onnx.save_tensor(tensor, f"rows/test_data_set_0/input_{number}.pb")
    for name in ("rows.parquet", "rows.jsonl", "rows.npz", "rows"):
        assert read(name) == RIGHT, name


def test_columns_without_names():
    right = [["1.5", "3.0"], ["2.0", "4.0"]]
    np.save("rows.npy", [[1.5, 2], [3, 4]])
    np.savez("rows.npz", X=[[1.5, 2], [3, 4]], y=[0, 1])
    assert read("rows.npy", None, UNNAMED) == read("rows.npz", None, UNNAMED) == right
    for content in (
        "1.5,2\n3,4",
        "0,1\n1.5,2\n3,4",
        "Title\na;b\n1,5;2\n3;4",
        ",a,b,target\n0,1.5,2,1\n1,3,4,0",
    ):
        assert read("rows.csv", content, UNNAMED) == right, content
    assert read("rows.csv", "b,c,a\n2,9,1.5\n4,9,3", UNNAMED, columns=["a", "b"]) == right
    assert read("rows.jsonl", "[1.5, 2]\n[3, 4]", UNNAMED) == right


@pytest.mark.parametrize(
    ("column", "first", "rows"),
    [
        (Column(kind="text", is_document=True), "great review", 2),
        (Column(kind="text", is_document=True), "goodé", 2),
        (Column(kind="text", is_document=True), "Review_Text", 1),
        (Column(kind="text"), "it was a good day", 2),
        (Column(kind="text"), "colour", 1),
        (Column(), "NA", 2),
        (Column(), "age", 1),
    ],
)
def test_a_first_line_of_data_is_not_lost_as_a_header(column, first, rows):
    Path("rows.csv").write_text(f"{first}\n7\n")
    [[cells]] = read_table(Path("rows.csv"), [column], ReadOptions(), notes := [])
    assert (len(cells), "Line 1 is read as a header" in "".join(notes)) == (rows, rows == 1)


def test_text_is_missing_only_where_the_model_has_a_meaning_for_it():
    columns = [Column("a", "text", frozenset({"NA"}), takes_nan=True), Column("b", "text")]
    assert read("rows.csv", "a,b\nNA,NA\nnull,null\n,x", columns) == [
        ["NA", "nan", "nan"],
        ["NA", "null", "x"],
    ]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("", "no rows"),
        ("Unit price,code,id\n", "no rows"),
        (CLEAN.replace("code", "kode"), "no column 'code'.*'kode'"),
        (CLEAN.replace("\n", ",ID\n").replace(",id", ",Id"), "2 columns could be 'id'"),
        (CLEAN.replace("-0.25", "12 EUR"), "line 4 has '12 EUR' in the column 'Unit price'"),
        (CLEAN.replace("1234.5", "1234,5"), "line 2 has 4 cells"),
        (CLEAN.replace(",café", ',"café'), "Check its quotes"),
        (CLEAN.replace("-0.25", '"-0,25"'), "mixes decimal points and commas"),
        ("Unit price;code;id\n1.234;007;1", "line 2 has '1.234'.*--decimal"),
        (bytes(range(256)), "not text"),
    ],
)
def test_what_is_unclear_is_said(content, text):
    with pytest.raises(UsageError, match=f"rows.csv.*{text}"):
        read("rows.csv", content)


def test_an_option_settles_an_ambiguous_file():
    content = "Unit price;code;id\n1.234;007;1"
    assert [read("r.csv", content, decimal=mark)[0] for mark in ".,"] == [["1.234"], ["1234.0"]]
    with pytest.raises(UsageError, match="--columns"):
        read("r.csv", "a,b,c\n1,2,3", UNNAMED)


def test_unsafe_arrays_are_refused(monkeypatch):
    np.save("objects.npy", np.array([[{}, {}]]))
    with zipfile.ZipFile("outside.npz", "w") as archive:
        archive.writestr("../X.npy", b"")
    np.savez_compressed("large.npz", np.zeros((1000, 2)))
    Path("short.npy").write_bytes(Path("objects.npy").read_bytes()[:20])
    monkeypatch.setattr(arrays, "LARGEST_UNPACKED", 1000)
    refusals = {
        "objects.npy": "pickle",
        "outside.npz": "points outside",
        "large.npz": "limit",
        "short.npy": "cut short",
    }
    for name, text in refusals.items():
        with pytest.raises(UsageError, match=text):
            read(name, None, UNNAMED)


def test_a_large_file_comes_in_batches():
    Path("rows.jsonl").write_text("".join(json.dumps([n, 0]) + "\n" for n in range(25_000)))
    assert [
        len(batch[0]) for batch in read_table(Path("rows.jsonl"), UNNAMED, ReadOptions(), [])
    ] == [10_000, 10_000, 5_000]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rows")


@given(
    rows=st.lists(
        st.tuples(st.floats(allow_nan=False), st.text('ab ,;"\n7é', min_size=1).map(str.strip)),
        min_size=1,
        max_size=6,
    ),
    style=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_what_pandas_writes_is_read_back_or_called_ambiguous(rows, style, encoding, folder):
    path = folder / "rows.csv"
    pd.DataFrame(rows, columns=["x", "t"]).to_csv(
        path, sep=style[0], decimal=style[1], encoding=encoding, index=False
    )
    columns = [Column("x"), Column("t", "text")]
    try:
        found = read(path, None, columns)
    except UsageError as error:
        assert "--decimal" in str(error)
        found = read(path, None, columns, decimal=style[1])
    assert found == [[str(value) for value in column] for column in zip(*rows, strict=True)]


@pytest.mark.parametrize("content", [",a\n0,1.5", "a,target\n1.5,1"])
def test_an_index_or_a_target_never_stands_in_for_a_feature(content):
    with pytest.raises(UsageError, match="1 columns of features"):
        read("rows.csv", content, UNNAMED)


def test_codes_that_were_stored_as_floats_are_categories():
    pd.DataFrame({"code": [1, None]}).to_parquet("rows.parquet")
    assert read("rows.parquet", None, [Column("code", "text", frozenset("12"), True)]) == [
        ["1", "nan"]
    ]


@pytest.mark.parametrize("encoding", ["cp1250", "mac_roman", "cp850"])
def test_another_code_page_gets_a_note_whose_flag_reads_it(encoding):
    columns, content = [Column("size"), Column("town", "text")], "size,town\n1,café\n2,München\n"
    Path("rows.csv").write_bytes(content.encode(encoding))
    try:
        list(read_table(Path("rows.csv"), columns, ReadOptions(), said := []))
    except UsageError as error:
        said = [str(error)]
    assert "--encoding" in said[0]
    assert read("rows.csv", None, columns, encoding=encoding)[1] == ["café", "München"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_letter_after_the_first_megabyte_is_read(encoding):
    start = "size,town\n" + f"1,{'Berlin' * 200}\n" * 1000
    columns = [Column("size"), Column("town", "text")]
    assert read("rows.csv", f"{start}1,Évry\n".encode(encoding), columns)[1][-1] == "Évry"


@pytest.mark.parametrize("name", ["Max", "Count", "Total", "Sum"])
def test_a_last_row_is_data_whatever_its_words(name):
    columns = [Column("name", "text"), Column("age")]
    assert read("rows.csv", f"name,age\nAnn,30\n{name},41\n", columns)[0] == ["Ann", name]


def test_a_total_in_a_column_of_numbers_is_named():
    with pytest.raises(UsageError, match=r"line 5 has 'Total'.*remove the row"):
        read("rows.csv", CLEAN + "Total,,5\n")
