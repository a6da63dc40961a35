import datetime

import openpyxl
import pytest

from gradewell._core.errors import InputError
from gradewell._data.readers import read_rows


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


@pytest.mark.parametrize(
    ("cell", "text"),
    [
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
    ],
)
def test_cells_become_the_text_that_was_shown(save, cell, text):
    path = save(Data=[["id", "value"], ["a", cell]])
    assert list(read_rows(path)) == [{"id": "a", "value": text}]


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


def test_a_cell_in_the_far_corner_is_refused_before_the_grid_is_built(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ30000"] = "x"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="limit for a workbook"):
        list(read_rows(tmp_path / "book.xlsx"))
