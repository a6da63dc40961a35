import csv
import gzip
import json

import pytest

from gradewell._core.decoding import decode
from gradewell._core.errors import InputError
from gradewell._data.readers import read_rows, read_text

CLEAN = [{"query": "Café?", "response": "It’s 007"}, {"query": "N/A", "response": ""}]
TABLE = "query,response\nCafé?,It’s 007\nN/A,\n"
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in CLEAN)


@pytest.fixture
def read(tmp_path):
    def read(content, name="data"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows(path))

    return read


@pytest.mark.parametrize("name", ["data.csv", "data.tsv", "data.jsonl", "data.xlsx", "data"])
@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE + "\x1a",
        TABLE.replace("\n", "\r\r\n"),
        "sep=;\n" + TABLE.replace(",", ";"),
        "sep=:\n" + TABLE.replace(",", ":"),
        "Results\n" + TABLE,
        "Support questions, March\n\n" + TABLE,
        "Support questions, March\n" + TABLE.replace(",", ";"),
        "Title,\nExported by,Sales\n,\n" + TABLE,
        "\n" * 200 + TABLE + ",\n  \n",
        ",,,\n,query,response,\n,Café?,It’s 007,\n,,,\n,N/A,,\n",
        "query,response\nCafé?,It’s 007,\nN/A,,\n",
        " query , response \nCafé?,It’s 007\nN/A,\n",
        'query, response\nCafé?, "It’s 007"\nN/A, \n',
        ",query,response\n0,Café?,It’s 007\n1,N/A,\n",
        TABLE.replace("N/A", "\ufeffquery,response\nN/A"),
        'query, response\nCafé?,"It’s 007"\nN/A, \n',
        LINES,
        "```csv\n" + TABLE + "```\n",
        "\n```json\n" + json.dumps(CLEAN, indent=2) + "\n```",
        "// exported in March\n" + LINES + "// the end",
        LINES.replace("}", ", }"),
        json.dumps(CLEAN, indent=2).replace("\n]", ",\n]"),
        gzip.compress(LINES.encode(), mtime=0),
        gzip.compress(TABLE.encode("utf-16"), mtime=0),
        json.dumps(CLEAN) + "\n[]",
        LINES.replace("\n", ""),
        LINES.replace("\n", ",\n\n\ufeff"),
        json.dumps(CLEAN, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in CLEAN),
    ],
)
def test_gives_the_clean_rows(read, content, name):
    assert read(content, name) == CLEAN


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("query\na; b\nc; d\n", [{"query": "a; b"}, {"query": "c; d"}]),
        ('text\n"a, b"\n"c, d"\n', [{"text": "a, b"}, {"text": "c, d"}]),
        ("My set\n\nquery\nWhy?\n", [{"query": "Why?"}]),
        ("The words to test\nask\nanswer\n", [{"The words to test": w} for w in ("ask", "answer")]),
        ("Cities,\ntown,land\nRome,Italy\n", [{"town": "Rome", "land": "Italy"}]),
        ("id,kind\n1,question\n", [{"id": "1", "kind": "question"}]),
        ("a;b\n1,5;2,5\n", [{"a": "1,5", "b": "2,5"}]),
        ('[id],size\n1,5" nail\n', [{"[id]": "1", "size": '5" nail'}]),
        ('a,b\n"[1, 2]", None \n', [{"a": "[1, 2]", "b": " None "}]),
        ('{"a": "\\",}", "b": [1,],}\n', [{"a": '",}', "b": [1]}]),
        ("a,b\nx\0,y\n", [{"a": "x\0", "b": "y"}]),
        ('{"a": NaN, "b": "\\ud83d!"}\n{}\n', [{"a": None, "b": "\ufffd!"}, {}]),
        ("问题\n北京是中国的首都\n".encode("utf-16-le"), [{"问题": "北京是中国的首都"}]),
    ],
)
def test_values_stay_as_typed(read, content, rows):
    assert read(content) == rows


@pytest.mark.parametrize("plain_rows", [0, 30_000])
@pytest.mark.parametrize(
    "cells",
    [
        ['"Go on', "b", 'he said"', "d"],
        ['"Hi", she said', "b"],
        ["a", '"never closed'],
        ['"Hamlet"', "b"],
    ],
)
def test_tsv_with_no_quoting_has_a_row_on_each_line(read, cells, plain_rows):
    rows = [{"query": cell, "response": cell} for cell in ["plain"] * plain_rows + cells]
    lines = "".join("{query}\t{response}\n".format(**row) for row in rows)
    assert read("query\tresponse\n" + lines) == rows


@pytest.mark.parametrize("cell", ['He said "no"', "a, b", "two\nlines", "a\tb"])
def test_tsv_as_a_spreadsheet_quotes_it(read, cell):
    quoted = cell.replace('"', '""')
    assert read(f'query\tresponse\nq\t"{quoted}"\n') == [{"query": "q", "response": cell}]


def test_gzip_past_the_limit_is_refused_before_any_row(tmp_path, monkeypatch):
    monkeypatch.setattr("gradewell._data.readers.limits.MAX_UNPACKED_SIZE", 2**20)
    path = tmp_path / "log.jsonl.gz"
    path.write_bytes(gzip.compress(b'{"a": 1}\n' * 200_000))
    with pytest.raises(InputError, match="unpacks to more than the limit of 1 GB"):
        next(read_rows(path))


def test_an_apostrophe_in_a_users_own_file_stays(read):
    assert read("\ufeffa,b\n'-5 degrees,'=1\n") == [{"a": "'-5 degrees", "b": "'=1"}]


def test_a_download_of_the_first_release_loses_its_guards(read):
    assert read('\ufeff"a","b"\r\n"\'-5 degrees","\'tis"\r\n') == [{"a": "-5 degrees", "b": "'tis"}]


def test_json_numbers_stay_exact(read):
    row = {"a": 0.95, "b": 9007199254740993, "c": 2**70 + 1, "d": 1.0, "e": -(2**63) - 1}
    assert repr(read(json.dumps(row) + "\n")) == repr(read(json.dumps([row]))) == repr([row])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4,5\n", "line 3: the row has 3 cells, but the header on line 1 has 2"),
        ("a,b\nx,y,z\nu,v,w\n", "line 2: the row has 3 cells"),
        ("a,b,c\nx,y,z,\n1,2,\n", "line 2: the row has 4 cells"),
        ('a,b\n"1\n1",2\n3\n', "line 4: the row has 1 cell,"),
        ('a,b\n1,"2\n3,4\n', "line 2: a quote opens a cell and is never closed"),
        ('a,b\n1,"2\n3,"4"\n', "line 2: a quoted cell goes on after its closing quote on line 3"),
        ("a, a \n1,2\n", 'line 1: the header names 2 columns "a"'),
        ("a,,c\n1,2,3\n", "line 2: column 2 holds '2', but has no name"),
        ("query\nParis,France\nRome,Italy\n", "line 2: the row has 2 cells"),
        ("text\nHello\nHello, you\n", "line 3: the row has 2 cells"),
        ("city\nParis;France\nRome;Italy\n", "a title or the name of a single column"),
        ("a,b;c\n1,2;3\n", "sep=;"),
        ('{"a": 1}\n\n{"a": 2\n{"a": 3}\n', "line 3: the row is not valid JSON"),
        ('{"a": 1}\n{"a": "x\n', "line 2: .*a string is not closed"),
        ("{'a': 1}\n", "line 1: .*double quotes"),
        ('{"a": 1}\n"text"\n', "line 2: expected a JSON object"),
        ('[{"a": 1},\n[2]]', "line 2: expected a JSON object"),
        ('[{"a": 1}\n{"a": 2}]', "line 2: a comma"),
        ('[{"a": 1},', "cut off"),
        ('{"a": ' + "9" * 5000 + "}\n", "line 1: a number has too many digits"),
        ('{"a":' + "[" * 100 + "]" * 100 + "}\n", "line 1: .* 100 levels"),
        ('{"a":' * 100_000 + "\n", "line 1: .* 100 levels"),
        ("```csv\na,b\n1\n```", "line 3: the row has 1 cell"),
        ("<!DOCTYPE html>\n<p>Sign in", "HTML"),
        (gzip.compress(TABLE.encode(), mtime=0)[:-9], "cut-off gzip file"),
        (gzip.compress(gzip.compress(b"a\n1\n", mtime=0), mtime=0), "Unpack it first"),
        ("query\nKeisti slaptažodį\n".encode("cp1257"), "could be Windows-1252 or Windows-1257"),
        ("query\nIki geçerli değer girin.\n".encode("cp1254"), "or Windows-1254"),
        (bytes(range(256)), "binary file"),
        (bytes(1000), "binary file"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        ("a\né\n".encode() + "é\n".encode("cp1252"), "line 3: .*mixes encodings"),
        ("a\nThe café\n".encode("cp1252") + "It’s a café\n".encode(), "line 3: .*mixes encodings"),
        ("a\nЖук\n".encode() + "Жук\n".encode("cp1251"), "line 3: .*mixes encodings"),
        (b"\xef\xbb\xbfa\n1\n\xff", "line 3: .*mixes encodings"),
        ("a\nb\nc".encode("utf-16")[:-1], "line 3: .*cut off"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_faults_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=message) as raised:
        read(content, "broken.txt")
    assert "broken.txt" in str(raised.value)


def test_nesting_up_to_the_limit_is_read(read):
    text = '{"a":' + "[" * 99 + "]" * 99 + ',"b":[[]]}\n'
    assert read(text) == [json.loads(text)]


def test_line_numbers_hold_far_into_a_file(read):
    with pytest.raises(InputError, match="line 20001:"):
        read((LINES * 10_000 + "{oops}").replace("\n", "\r\n"))


@pytest.mark.parametrize(
    ("code_page", "text"),
    [
        ("cp1250", "Łódź leży w środkowej Polsce i jest dużym miastem"),
        ("cp1251", "Столица Франции стоит на реке Сене"),
        ("cp1252", "Größe “ação” 5 €"),
        ("cp1253", "Η πρωτεύουσα της Ελλάδας είναι η Αθήνα"),
        ("cp1254", "Işık hızı boşlukta değişmez ve ağırlığı yoktur"),
        ("cp1257", "Lietuvos sostinė Vilnius yra didžiausias šalies miestas"),
        ("cp1250", "Która rzeka płynie przez miasto?"),
        ("cp1254", "Kitap masanın yanında duruyor"),
        ("cp1257", "Kokia upė teka per miestą?"),
        ("cp932", "日本の首都は東京です。"),
        ("cp936", "中国的首都是北京，它是一个很大的城市。"),
        *(("cp1252", word) for word in ("naïve", "mañana", "déjà vu", "Tromsø", "£5", "© 2024")),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 600])
def test_a_windows_code_page_is_read_wherever_it_first_shows(read, code_page, text, plain_rows):
    content = "query\n" + ("x" * 999 + "\n") * plain_rows + text
    assert read(content.encode(code_page))[plain_rows:] == [{"query": text}]


def test_a_code_page_is_told_by_all_of_a_file(read):
    polish = "Łódź leży w środkowej Polsce, a Gdańsk nad Bałtykiem"
    rows = ["Café", *["x" * 999] * 600, *[polish] * 20]
    content = "query\n" + "".join(f'"{row}"\n' for row in rows)
    assert read(content.encode("cp1250")) == [{"query": row} for row in rows]


def test_large_cells_leave_the_csv_module_as_it_was(read):
    before = csv.field_size_limit()
    cell = "é, line\n" * 200_000
    assert read(f'a,b\n"{cell}",2\n') == [{"a": cell, "b": "2"}]
    with pytest.raises(InputError, match="line 2: the row has 3 cells"):
        read("a,b\n1,2,3\n")
    assert csv.field_size_limit() == before


def test_read_text(tmp_path):
    path = tmp_path / "run.yaml"
    path.write_text("name: café\r\n", encoding="utf-16", newline="")
    assert read_text(path) == "name: café\n"
    with pytest.raises(InputError, match=r'does not exist. Did you mean "run.yaml"'):
        read_text(tmp_path / "run.yml")
    with pytest.raises(InputError, match="is a folder"):
        read_text(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("size", range(3, 12))
def test_the_look_ahead_may_end_inside_a_character(encoding, size):
    text = "Жук и 中\n" * 40
    content = text.encode(encoding)
    chunks = (content[start : start + size] for start in range(0, len(content), size))
    assert "".join(decode(chunks, "file")) == text
