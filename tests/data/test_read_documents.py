"""JSON as APIs and pandas write it, and Parquet."""

import datetime
import io
import json
import sys
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gradewell._core.errors import InputError
from gradewell._data.readers import read_rows

ROWS = [{"query": f"q{n}", "response": "007", "tags": ["a"], "score": n / 2} for n in range(12)]
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


@pytest.fixture
def read(tmp_path):
    def read(document, name="data.json"):
        (tmp_path / name).write_text(
            document if isinstance(document, str) else json.dumps(document)
        )
        return list(read_rows(tmp_path / name))

    return read


@pytest.mark.parametrize("orient", [None, "columns", "index", "records", "split", "table"])
@pytest.mark.parametrize(
    "rows", [ROWS, ROWS[:1], [{"frage": "a"}, {"frage": "b"}], [{"q1": "a", "q2": {"k": 1}}] * 2]
)
def test_every_orient_of_pandas(read, orient, rows):
    assert read(pd.DataFrame(rows).to_json(orient=orient)) == rows


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_an_index_of_ids_is_a_column(read, orient):
    frame = pd.DataFrame(ROWS[:2], index=["case-1", "case-2"])
    expected = [{"index": "case-1", **ROWS[0]}, {"index": "case-2", **ROWS[1]}]
    assert read(frame.to_json(orient=orient)) == expected


@pytest.mark.parametrize(
    "document",
    [
        {"version": 2, "data": ROWS},
        {"object": "list", "data": ROWS, "has_more": False, "links": [{"href": "next"}]},
        {"data": {"cases": ROWS}, "meta": {"page": 1}},
        pd.DataFrame(ROWS).to_dict("list"),
        [list(ROWS[0]), *(list(row.values()) for row in ROWS)],
        {"majorDimension": "ROWS", "values": [list(ROWS[0]), *(list(r.values()) for r in ROWS)]},
    ],
)
def test_the_rows_inside_a_document(read, document):
    assert read(document) == ROWS


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT},
        {"chat": CHAT},
        {"conversation": {"messages": CHAT}},
        {"query": CHAT, "response": CHAT},
        {"query": "q", "results": [{"title": "a"}]},
        {"query": "q", "tool_calls": [{"name": "f", "input": {}}]},
        {"item": {"query": "q"}, "sample": {"output_text": "a"}},
        {"inputs": {"query": "q"}, "outputs": {"response": "a"}},
        {"retrieved": ["a", "b"], "relevant": ["a", "c"]},
    ],
)
def test_one_row_stays_one_row(read, row):
    assert read(row) == [row]


def test_a_line_of_a_jsonl_file_is_always_a_row(read):
    assert read({"data": ROWS}, "data.jsonl") == [{"data": ROWS}]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"train": ROWS, "test": ROWS}, 'several lists that could be the rows: "train", "test"'),
        ({"prompt": "Be brief", "data": ROWS}, 'one row, or the rows under "data"'),
        ({"a": {"x": 1, "y": 2}, "b": {"x": 3, "y": 4}}, "several readings"),
        ({"query": ["a", "b"], "response": ["c"]}, "columns of different lengths"),
        ({"columns": ["a", "b"], "data": [[1, 2], [3]]}, "row 2: there are 1 values for 2"),
        (pd.DataFrame(ROWS).to_json(orient="values"), 'no column names.*orient="records"'),
    ],
)
def test_a_doubtful_document_gets_a_message(read, document, message):
    with pytest.raises(InputError, match=rf"data\.json.*{message}"):
        read(document)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "data.parquet"


def test_parquet_gives_values_as_the_other_readers_do(file):
    row = {
        "text": "é 007",
        "big": 9007199254740993,
        "nan": float("nan"),
        "price": Decimal("19.90"),
        "day": datetime.date(2024, 3, 1),
        "time": datetime.datetime(2024, 3, 1, 9, 30, tzinfo=datetime.UTC),
        "messages": CHAT,
        "scores": {"all": [0.5, float("inf")]},
    }
    table = pa.Table.from_pylist([row, dict.fromkeys(row)])
    table = table.append_column("map", pa.array([[("k", "v")], None], pa.map_("str", "str")))
    table = table.append_column("blob", pa.array([b"text", b"\xff\xd8"]))
    table = table.append_column("pair", pa.array([["a", "b"]] * 2, pa.list_(pa.string(), 2)))
    pq.write_table(table, file)
    first, second = read_rows([row, dict.fromkeys(row)])
    assert (first["nan"], first["price"], first["day"]) == (None, 19.9, "2024-03-01")
    assert list(read_rows(file)) == [
        first | {"map": {"k": "v"}, "blob": "text", "pair": ["a", "b"]},
        second | {"map": None, "blob": "/9g=", "pair": ["a", "b"]},
    ]


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_texts_in_any_encoding(file, encoding):
    rows = [{"query": "Why"}, {"query": "Why not"}]
    pq.write_table(pa.Table.from_pylist(rows), file, use_dictionary=False, column_encoding=encoding)
    assert list(read_rows(file)) == rows


def test_parquet_from_pandas_in_several_groups_and_through_a_pipe(file, monkeypatch):
    rows = [{"query": f"q{n}", "kind": "ab"[n % 2], "tags": [str(n)]} for n in range(2500)]
    frame = pd.DataFrame(rows, index=[n * n for n in range(2500)]).astype({"kind": "category"})
    frame.to_parquet(file, row_group_size=1200)
    assert list(read_rows(file)) == rows
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.read_bytes())))
    assert list(read_rows("-")) == rows


@pytest.mark.parametrize(
    ("is_one_row", "message"), [(False, "more than the limit of 1 GB"), (True, "row 1: .* 64 MB")]
)
def test_a_small_parquet_file_that_repeats_a_long_text_is_refused(file, is_one_row, message):
    texts = pa.DictionaryArray.from_arrays([0] * (100 if is_one_row else 6000), ["x" * 2**22])
    column = pa.ListArray.from_arrays([0, len(texts)], texts) if is_one_row else texts
    options = {"dictionary_pagesize_limit": 2**23, "store_schema": False}
    pq.write_table(pa.table({"a": column}), file, **options)
    with pytest.raises(InputError, match=message):
        next(read_rows(file))


def test_a_parquet_file_that_makes_arrow_abort_is_refused(file):
    pq.write_table(pa.table({"b": [[{"c": "d"}]] * 5}), file, compression="none")
    # The list becomes a required field, so its levels no longer match their statistics.
    optional, required = b"\x35\x02\x18\x01b", b"\x35\x00\x18\x01b"
    file.write_bytes(file.read_bytes().replace(optional, required))
    with pytest.raises(InputError, match=r"cannot be read as Parquet \(it is damaged"):
        list(read_rows(file))


def test_parquet_that_is_cut_off_or_lacks_its_extra(file, monkeypatch):
    pd.DataFrame(ROWS).to_parquet(file)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"data\.parquet cannot be read as Parquet"):
        next(read_rows(file))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"needs the extra gradewell\[parquet\]"):
        next(read_rows(file))
