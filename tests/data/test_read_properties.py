"""Random rows, written in any format, encoding and dialect, read back equal."""

import csv
import io
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import openpyxl
from hypothesis import assume, given, settings, strategies as st

from gradewell._core.decoding import decode
from gradewell._core.errors import InputError
from gradewell._data.readers import read_rows
from gradewell._data.readers.json_rows import json_rows
from gradewell._data.readers.reading import Reading
from gradewell._reports.render.exports import write_csv, write_jsonl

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


def read(content, name="data", reading=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(content)
        return list(read_rows(path, reading))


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
    assume(len(text) > 4)  # "{}" alone is too short to tell UTF-16 by
    content = text.replace("\n", newline).encode(encoding)
    assert read(content, "data.jsonl") == rows
    chunks = [content[:64], *(content[at : at + size] for at in range(64, len(content), size))]
    assert list(json_rows(decode(iter(chunks), "data"), "data", is_lines=True)) == rows


@settings(quick, max_examples=400)
@given(st.binary() | st.lists(worldly).map(lambda parts: "\n".join(parts).encode()))
def test_any_bytes_give_rows_or_an_input_error(content):
    for reading in (Reading(), Reading(skips_bad_rows=True)):
        with suppress(InputError):
            assert all(isinstance(row, dict) for row in read(content, reading=reading))


telling = st.sampled_from(
    ["query", "data", "columns", "index", "schema", "fields", "values", "majorDimension", "0", "1"]
)
documents = st.recursive(
    st.none() | st.integers(0, 1) | telling,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(telling, inner, max_size=3),
    max_leaves=10,
)


@quick
@given(documents)
def test_any_json_document_gives_rows_or_an_input_error(document):
    with suppress(InputError):
        assert all(isinstance(row, dict) for row in read(json.dumps(document).encode(), "a.json"))


risky = st.lists(
    st.sampled_from([*syntax, *"=+-@＝\r\0\ufeff\x1aé😀", "\r\n", "5", "query", "sep="]), max_size=4
).map("".join)


def written(write, rows):
    file = io.StringIO(newline="")
    write(lambda: rows, file)
    return file.getvalue()


@quick
@given(st.data(), st.lists(risky.filter(bool), min_size=1, max_size=3, unique=True))
def test_a_csv_download_is_safe_and_reads_back_unchanged(data, names):
    row = st.fixed_dictionaries(dict.fromkeys(names, risky))
    rows = data.draw(st.lists(row, min_size=1, max_size=3))
    text = written(write_csv, rows)
    assert read(text.encode()) == rows
    for cells in csv.reader(io.StringIO(text[1:], newline="")):
        for cell in cells:
            is_number = cell.lstrip("+-").isdecimal()
            assert is_number or not cell.lstrip().startswith((*"=+-@＝",))
            assert not cell.startswith((*"\t\r\n",))


@quick
@given(objects)
def test_a_jsonl_download_reads_back_unchanged(rows):
    assert read(written(write_jsonl, rows).encode(), "rows.jsonl") == rows
