"""Random rows, written in any format, encoding and dialect, read back equal."""

import csv
import io
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import openpyxl
from hypothesis import given, settings, strategies as st

from gradewell._core.decoding import decode
from gradewell._core.errors import InputError
from gradewell._data.readers import read_rows
from gradewell._data.readers.json_rows import json_rows

quick = settings(max_examples=150)

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
newlines = st.sampled_from(["\n", "\r\n", "\r"])
syntax = [*list(",;\t|\"' \n{}[]\\07aZ"), "N/A", "None"]
western = st.lists(st.sampled_from([*syntax, "café ", " “so” ", " 5 € "]), max_size=8).map("".join)
worldly = st.lists(st.sampled_from([*syntax, *"éЖ中😀\u2028\x85"]), max_size=8).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(worldly, inner, max_size=3),
    max_leaves=5,
)
objects = st.lists(st.dictionaries(worldly, values, max_size=3), min_size=1, max_size=4)


@st.composite
def tables(draw, cells):
    names = st.sampled_from(["query", "Ground Truth", "id", "notes", "town"])
    header = draw(st.lists(names, min_size=2, max_size=4, unique=True))
    row = st.fixed_dictionaries(dict.fromkeys(header, cells))
    rows = st.lists(row.filter(lambda row: "".join(row.values()).strip()), min_size=1, max_size=5)
    return header, draw(rows)


def read(content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        path.write_bytes(content)
        return list(read_rows(path))


@quick
@given(
    st.tuples(tables(worldly), st.sampled_from(UNICODE))
    | st.tuples(tables(western), st.just("cp1252")),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "Questions for March\n", "Title\n\n"]),
    newlines,
)
def test_delimited(case, delimiter, quoting, title, newline):
    (header, rows), encoding = case
    text = io.StringIO()
    writer = csv.DictWriter(text, header, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    assert read((title + text.getvalue()).replace("\n", newline).encode(encoding)) == rows


@settings(quick, max_examples=25)
@given(tables(worldly.map(str.strip)))
def test_workbook(table):
    header, rows = table
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(header)
    for row in rows:
        book.active.append([row[name] for name in header])
    book.save(file)
    assert read(file.getvalue()) == rows


@quick
@given(
    objects,
    st.booleans(),
    st.sampled_from([None, 2]),
    st.booleans(),
    st.sampled_from(UNICODE),
    newlines,
    st.integers(1, 40),
)
def test_json_wherever_its_chunks_end(rows, array, indent, escaped, encoding, newline, size):
    parts = [rows] if array else rows
    text = "\n".join(json.dumps(part, indent=indent, ensure_ascii=escaped) for part in parts)
    content = text.replace("\n", newline).encode(encoding)
    assert read(content) == rows
    chunks = [content[:64], *(content[at : at + size] for at in range(64, len(content), size))]
    assert list(json_rows(decode(iter(chunks), "data"), "data")) == rows


@settings(quick, max_examples=400)
@given(st.binary() | st.lists(worldly).map(lambda parts: "\n".join(parts).encode()))
def test_any_bytes_give_rows_or_an_input_error(content):
    with suppress(InputError):
        assert all(isinstance(row, dict) for row in read(content))
