import datetime
import struct
import zipfile
from contextlib import suppress
from pathlib import Path

import openpyxl
import pytest
import xlwt
from hypothesis import given, strategies as st

from gradewell import F1ScoreEvaluator, evaluate
from gradewell._core.errors import GradewellWarning, InputError
from gradewell._data.readers import read_rows
from gradewell._data.readers.workbook.number_formats import shown

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def save(tmp_path):
    def save(name="book.xlsx", **sheets):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / name)
        return tmp_path / name

    return save


def test_cells_become_the_text_that_was_shown(save):
    cases = [
        (42, "42"),
        (0.1 + 0.2, "0.3"),
        (0.00001, "0.00001"),
        ("007", "007"),
        (" two\nlines ", " two\nlines "),
        (True, "TRUE"),
        (None, ""),
        (datetime.date(2024, 3, 1), "2024-03-01"),
        (datetime.datetime(2024, 3, 1, 9, 30), "2024-03-01 09:30:00"),
        (datetime.time(9, 30), "09:30:00"),
        (datetime.timedelta(hours=26, minutes=5), "26:05:00"),
    ]
    path = save(Data=[["id", "value"], *(["a", cell] for cell, _ in cases)])
    assert [row["value"] for row in read_rows(path)] == [text for _, text in cases]


def test_a_laid_out_sheet_under_a_misleading_name(save):
    rows = [[], [None, "Cities"], [], [None, " town ", "land"], [], [None, "Rome", "Italy"]]
    assert list(read_rows(save("data.csv", Data=rows))) == [{"town": "Rome", "land": "Italy"}]


def test_one_of_several_sheets_must_be_named(save):
    path = save(March=[["a"], [1]], April=[["a"], [2]])
    with pytest.raises(InputError, match="2 sheets: March, April"):
        list(read_rows(path))
    assert list(read_rows(f"{path}#April")) == [{"a": "2"}]
    with pytest.raises(InputError, match='Did you mean "April"'):
        list(read_rows(f"{path}#Apri"))


def test_a_fault_names_the_sheet_and_its_row(save):
    path = save(Data=[[], ["query", "response"], ["a", "b", "stray"]])
    with pytest.raises(InputError, match="sheet \"Data\", row 3: column 3 holds 'stray'"):
        list(read_rows(path))


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_a_workbook_as_a_spreadsheet_program_saves_it(ending):
    with pytest.warns(GradewellWarning, match='sheet "Cases" is read, and not Read me, Old'):
        rows = list(read_rows(SAMPLES / f"shown.{ending}"))
    assert list(rows[0]) == ["query", "response", "ground_truth"]
    assert [tuple(row.values()) for row in rows] == [
        ("zip", "02134", "merged"),
        ("share", "50.0 %", "merged"),
        ("half", "50%", "merged"),
        ("price", "($1,234.50)", "own"),
        ("month", "March 2024", ""),
        ("lookup", "#N/A", ""),
        ("sum", "0.3", ""),
        ("text", "two  spaces\nand a line", ""),
    ]


@pytest.mark.parametrize(
    ("number", "code", "text"),
    [
        (0.5, "0.0%_)", "50.0%"),
        (0.07, "0%", "7%"),
        (50, '0"%"', "50%"),
        (2.675, "0.00", "2.68"),
        (-0.001, "0.00", "0.00"),
        (-5, "0.00;[Red]0.00", "5.00"),
        (-1234.5, '"$"#,##0', "-$1,235"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-"),
        (12345678, "000-00-0000", "012-34-5678"),
        (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
        (5551234, "[<=9999999]###-####;(###) ###-####", "555-1234"),
        (2_500_000, '0.0,,"M"', "2.5M"),
        (1.5, "0.0#", "1.5"),
        (9.9996, "0.00E+00", "1.00E+01"),
        (0.00004, "##0.0E+0", "40.0E-6"),
        (2.75, "# ?/?", "2 3/4"),
        (0.5, "?/8", "4/8"),
        (0, '"Yes";"Yes";"No"', "No"),
        (-1.5, 'General" m"', "-1.5 m"),
        (45352.75, "dddd, d mmm yy h:mm AM/PM", "Friday, 1 Mar 24 6:00 PM"),
        (45352, "dd/mm/yyyy", "01/03/2024"),
        (45352, "[$-407]d. mmmm yyyy", "2024-03-01"),
        (45352, "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2024-03-01"),
        (61.5 / 86400, "mm:ss.0", "01:01.5"),
        (-1.5, "[h]:mm", "-36:00"),
    ],
)
def test_number_formats(number, code, text):
    assert shown(number, code) == text


@given(
    st.floats(allow_nan=False, allow_infinity=False),
    st.lists(st.sampled_from([*'0#?.,%/;@ "\\[]ymdhs8', "E+", "[h]", "[<1]", "AM/PM"])).map(
        "".join
    ),
)
def test_any_format_gives_a_text_or_an_error_that_is_reported(number, code):
    with suppress(ArithmeticError, ValueError):
        assert isinstance(shown(number, code), str)


def test_a_number_that_its_format_cannot_show_names_the_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active["AB1"], book.active["AB2"] = "phone", 5551234567
    book.active["AB2"].number_format = "d-mmm-yy"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match='sheet "Sheet": cell AB2 holds 5551234567, which its'):
        list(read_rows(tmp_path / "book.xlsx"))


def test_merged_cells_neither_add_rows_nor_match_themselves(tmp_path):
    book = openpyxl.Workbook()
    for row in (["response", "ground_truth"], ["tall", "x"], [], ["Heading"], ["a", "y"], ["b"]):
        book.active.append(row)
    for cells in ("A2:A3", "B2:B3", "A4:B4", "B5:B9"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    rows = [tuple(row.values()) for row in read_rows(tmp_path / "book.xlsx")]
    assert rows == [("tall", "x"), ("Heading", ""), ("a", "y"), ("b", "y")]


@pytest.mark.parametrize(
    "other",
    [
        {"Sheet2": [["Checked by the team"], ["Do not sort."]]},
        {"Lists": [["grade", "meaning"], ["A", "good"]]},
        {"Instructions": [["query", "response"], ["Your question", "Its answer"]]},
        {"Template": [["query", "response"]]},
    ],
)
def test_the_data_is_found_when_no_needs_are_known(save, other):
    path = save(**other, Data=[["query", "response"], ["a", "b"]])
    with pytest.warns(GradewellWarning, match='the sheet "Data" is read'):
        assert list(read_rows(path)) == [{"query": "a", "response": "b"}]


def test_the_sheet_with_the_columns_that_a_run_needs_is_read(save, gradewell):
    path = save(
        FAQ=[["question", "answer"], ["Who keeps this?", "Support"]],
        Daten=[["Antwort", "Lösung"], ["ja", "ja"], ["ja", "nein"]],
    )
    maps = ["--map", "response=Antwort", "--map", "ground_truth=Lösung"]
    finished = gradewell("run", str(path), "-e", "f1_score", *maps, "--json")
    assert finished.json["metrics"]["f1_score.f1_score"] == 0.5


def test_two_sheets_that_would_both_do_are_refused(save):
    rows = [["response", "ground_truth"], ["a", "a"]]
    path = save(March=rows, April=rows, Prices=[["response", "price"], ["a", 1]])
    with pytest.raises(InputError, match="2 sheets: March, April"):
        evaluate(data=path, evaluators={"f1": F1ScoreEvaluator()})


def zipped(path, parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def links(*targets):
    schemas = "http://schemas.openxmlformats.org"
    kind = f"{schemas}/officeDocument/2006/relationships"
    entries = (f'<Relationship Id="r" Type="{kind}/{k}" Target="{t}"/>' for k, t in targets)
    namespace = f"{schemas}/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{"".join(entries)}</Relationships>'


def xlsx(rows, *, text="x", before="", after=""):
    """A workbook of one sheet and one shared text, written as no library would."""
    spaces = (
        'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main" '
        'xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"'
    )
    sheets = '<sheets><sheet name="S" sheetId="1" r:id="r"/></sheets>'
    parts = {
        "_rels/.rels": links(("officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f"<workbook {spaces}>{sheets}</workbook>",
        "xl/_rels/workbook.xml.rels": links(("worksheet", "worksheets/sheet1.xml")),
        "xl/sharedStrings.xml": f"<sst {spaces}><si><t>{text}</t></si></sst>",
        "xl/worksheets/sheet1.xml": (
            f"<worksheet {spaces}>{before}<sheetData>{rows}</sheetData>{after}</worksheet>"
        ),
    }
    return zipped("book.xlsx", parts)


def record(kind, body=b""):
    def number(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + number(n >> 7)

    return number(kind) + number(len(body)) + body


def wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def xlsb(rows, *, text="x", merges=()):
    """Rows are given by index, and a cell as its column, style, record type and value."""
    sheet = record(129) + record(148, struct.pack("<4I", 0, 9, 0, 1)) + record(145)
    for index, cells in rows.items():
        sheet += record(0, struct.pack("<I", index) + bytes(13))
        sheet += b"".join(record(k, struct.pack("<II", c, style) + v) for c, style, k, v in cells)
    sheet += record(146) + record(177, struct.pack("<I", len(merges)))
    sheet += b"".join(record(176, struct.pack("<4I", *merge)) for merge in merges)
    styles = record(278) + record(615, struct.pack("<I", 1))
    styles += record(44, struct.pack("<H", 164) + wide("00000")) + record(616)
    styles += record(617, struct.pack("<I", 3))
    styles += b"".join(record(47, struct.pack("<HH", 0, n) + bytes(12)) for n in (0, 164, 9))
    book = record(131) + record(143) + record(156, struct.pack("<II", 0, 1) + wide("r") + wide("S"))
    texts = record(159, struct.pack("<II", 1, 1)) + record(19, b"\0" + wide(text)) + record(160)
    parts = {
        "_rels/.rels": links(("officeDocument", "xl/workbook.bin")),
        "xl/workbook.bin": book + record(144) + record(132),
        "xl/_rels/workbook.bin.rels": links(("worksheet", "worksheets/sheet1.bin")),
        "xl/styles.bin": styles + record(618) + record(279),
        "xl/sharedStrings.bin": texts,
        "xl/worksheets/sheet1.bin": sheet + record(178) + record(130),
    }
    return zipped("book.xlsb", parts)


def ods(rows):
    spaces = " ".join(
        f'xmlns:{name[0] + name[-1]}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("table", "text")
    )
    content = f'<content {spaces}><te:table te:name="S">{rows}</te:table></content>'
    return zipped("book.ods", {"content.xml": content})


def ods_row(text, rows=1, columns=1):
    cell = f'<te:table-cell te:number-columns-repeated="{columns}"><tt:p>{text}</tt:p>'
    return f'<te:table-row te:number-rows-repeated="{rows}">{cell}</te:table-cell></te:table-row>'


def xls(cells):
    book = xlwt.Workbook()
    sheet = book.add_sheet("S")
    for cell in cells:
        sheet.write(*cell)
    book.save("book.xls")
    return "book.xls"


def test_a_binary_workbook_is_read_as_shown():
    rows = {
        0: [(0, 0, 6, wide("response")), (1, 0, 6, wide("ground_truth"))],
        1: [(0, 1, 2, struct.pack("<i", 2134 << 2 | 2)), (1, 0, 6, wide("merged"))],
        2: [(0, 2, 5, struct.pack("<d", 0.5))],
        3: [(0, 0, 3, b"\x2a")],
    }
    found = [tuple(row.values()) for row in read_rows(xlsb(rows, merges=[(1, 3, 1, 1)]))]
    assert found == [("02134", "merged"), ("50%", "merged"), ("#N/A", "merged")]


SHARED = '<row><c t="s"><v>0</v></c></row>'
MERGED = '<mergeCells><mergeCell ref="A1:{}1048576"/></mergeCells>'
XLSB_TEXT = (0, 0, 7, bytes(4))
TOO_LARGE = {
    "xlsx, a repeated text": lambda: xlsx(SHARED * 6000, text="x" * 10**6),
    "xlsx, a far cell": lambda: xlsx(
        SHARED + '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    ),
    "xlsx, a merged text": lambda: xlsx(
        SHARED + "<row><c/><c><v>1</v></c></row>" * 6000,
        text="x" * 10**6,
        after=MERGED.format("A"),
    ),
    "xlsx, a zip bomb": lambda: xlsx(" " * 200 * 2**20),
    "xlsb, a repeated text": lambda: xlsb({n: [XLSB_TEXT] for n in range(6000)}, text="x" * 10**6),
    "xlsb, a far cell": lambda: xlsb({0: [XLSB_TEXT], 1048575: [(16383, 0, 7, bytes(4))]}),
    "xls, a repeated text": lambda: xls((n // 100, n % 100, "x" * 30_000) for n in range(10_000)),
    "ods, a repeated text": lambda: ods(ods_row("x" * 10**6, rows=6000)),
    "ods, repeated cells": lambda: ods(ods_row("x", rows=2**20, columns=2**30)),
    "ods, repeated spaces": lambda: ods(ods_row('<tt:s tt:c="9000000000"/>')),
}


@pytest.mark.parametrize("kind", TOO_LARGE)
def test_a_small_file_that_stands_for_gigabytes_is_refused(kind, capfd):
    with pytest.raises(InputError, match=r"past the limit for a workbook of its size: 1\d\d MB"):
        list(read_rows(TOO_LARGE[kind]()))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "write",
    [
        lambda: xlsx(SHARED * 2, before='<dimension ref="A1:XFD1048576"/>'),
        lambda: xlsx(SHARED * 2, after=MERGED.format("XFD").replace("A1", "A2")),
        lambda: ods(ods_row("x", rows=2) + ods_row("", rows=2**20, columns=2**14)),
    ],
)
def test_a_huge_range_with_nothing_in_it_costs_nothing(write):
    assert list(read_rows(write())) == [{"x": "x"}]


def test_escaped_returns_and_newer_errors():
    rows = SHARED + '<row><c t="e"><v>#SPILL!</v></c></row>'
    assert list(read_rows(xlsx(rows, text="a_x000D_\nb"))) == [{"a\nb": "#SPILL!"}]


def test_a_far_cell_in_an_xls_workbook_is_named():
    with pytest.raises(InputError, match="row 65536: column 256 holds 'stray'"):
        list(read_rows(xls([(0, 0, "query"), (1, 0, "a"), (65535, 255, "stray")])))


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_a_workbook_that_is_cut_off_is_refused(ending):
    Path("cut").write_bytes((SAMPLES / f"shown.{ending}").read_bytes()[:3000])
    with pytest.raises(InputError, match="cut cannot be read as a workbook"):
        list(read_rows("cut"))
