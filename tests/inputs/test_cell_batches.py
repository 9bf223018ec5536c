"""Cells that pyarrow parses in bulk give what the rules give for each cell."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers import cells, delimited, inferred, tables
from onnx_parity.inputs.readers.cell_batches import CellBatch, parsed
from onnx_parity.inputs.readers.layout import Column, ReadOptions

ODD = ["", "NA", "-0", "+1", "007", "1_000", "0x10", "1d5", "1e400", "１２", "1 ", "1\n", "1\0"]
ODD += ["inf", "1.234", "1,234", "1.2345", "1.234,5", "9007199254740993", "0.99999999999999999999"]
PARTS = [["", "-"], ["", "0", "7", "012", "999", "1000", "9" * 16], ["", ".", ","]]
PARTS += [["", "5", "250", "0625"], ["", "", "e5", "E-07"]]
NUMBER = st.tuples(*map(st.sampled_from, PARTS)).map("".join)
COLUMN = st.lists(st.sampled_from(ODD) | st.floats().map(repr) | NUMBER, min_size=1, max_size=6)


def batch_of(texts):
    return CellBatch([parsed(texts)], range(1, len(texts) + 1), 1)


def outcome(function, *arguments):
    try:
        found = function(*arguments)
    except UsageError as error:
        return str(error)
    return found if isinstance(found, str) else (found.dtype, repr(found.tolist()))


def read(content, columns, **options):
    Path("rows.csv").write_text(content)
    batches = tables.read_table(Path("rows.csv"), columns, ReadOptions(**options), [])
    return [np.concatenate(parts).tolist() for parts in zip(*batches, strict=True)]


@seed(0)
@given(COLUMN, st.sampled_from(["number", "integer", "text"]), st.sampled_from(".,"))
def test_a_column_has_the_values_or_the_error_of_its_cells(texts, kind, mark):
    column, each = Column(kind=kind), np.array(texts, object)
    right = outcome(cells.converted, each, column, None, 0, mark, lambda n: f"line {n + 1}")
    assert outcome(delimited._column, batch_of(texts), 0, column, None, mark) == right


@seed(0)
@given(COLUMN, st.booleans())
def test_a_few_cells_show_the_decimal_mark_of_all(texts, point_is_usual):
    right = outcome(cells.decimal_mark, enumerate(texts, 1), point_is_usual)
    assert outcome(cells.decimal_mark, batch_of(texts).marked([0]), point_is_usual) == right


@seed(0)
@given(COLUMN, st.sampled_from(".,"))
def test_a_few_cells_show_the_type_of_all(texts, mark):
    batch, at_once, by_cell = batch_of(texts), inferred.TextColumn(), inferred.TextColumn()
    at_once.see(batch, 0)
    for text in texts:
        by_cell.see(batch_of([text]), 0)
    assert outcome(at_once.converted, batch, 0, mark) == outcome(by_cell.converted, batch, 0, mark)


def test_plain_numbers_do_not_go_through_python(monkeypatch):
    values = np.random.default_rng(0).normal(size=(300, 2)) * [1, 1e-9]
    text = "a;b\n" + "".join(f"{a!r};{b!r}\n" for a, b in values.tolist())
    monkeypatch.delattr(cells, "_number")
    for mark in ".,":
        assert read(text.replace(".", mark), [Column("a"), Column("b")]) == values.T.tolist()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("x,t\nx,t", "line 9 has 'x' in the column 'a'"),
        ("1\n2", "line 9 has 1 cells"),
        ('1\n2,"t', "line 10 cannot be read"),
        ('1,"t\n2,t\n3,t', "line 9 cannot be read"),
        ('"1,5",t', "line 2 has '0.5' and line 9 has '1,5'"),
    ],
)
def test_an_error_names_its_line_behind_lines_that_are_no_rows(rows, message, monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_CELLS", 3)
    start = 'a,b\n0.5,t\n1,"two\nlines"\n\n--,--\na,b\n2,t\n'
    with pytest.raises(UsageError, match=message):
        read(start + rows, [Column("a"), Column("b", "text")])


def test_a_broken_quote_is_named_before_a_missing_column():
    with pytest.raises(UsageError, match="line 3 cannot be read"):
        read('a,b\n1,2\n"3"4,5\n', [Column("a"), Column("c")])


def test_half_of_a_surrogate_pair_is_kept():
    found = read("a,b\n1,\\ud83d\n", [Column("a"), Column("b", "text")], encoding="unicode_escape")
    assert found == [[1], ["\ud83d"]]
