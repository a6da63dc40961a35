"""Write shown.xlsx, shown.xls and shown.ods beside this file, as LibreOffice saves them."""

import subprocess
import tempfile
from pathlib import Path

import openpyxl

book = openpyxl.Workbook()
book.active.title = "Read me"
for line in ("About this file", "Each row is one question."):
    book.active.append([line])
cases = book.create_sheet("Cases")
cases.append(["Answers from the March trial"])
cases.merge_cells("A1:C1")
cases.append(["query", "response", "ground_truth"])
for query, value, code in [
    ("zip", 2134, "00000"),
    ("share", 0.5, "0.0 %"),
    ("half", 0.5, "0%"),
    ("price", -1234.5, '"$"#,##0.00_);\\("$"#,##0.00\\)'),
    ("month", 45352, "mmmm yyyy"),
    ("lookup", "=NA()", "General"),
    ("sum", "=0.1+0.2", "General"),
    ("text", "two  spaces\nand a line", "General"),
]:
    cases.append([query, value])
    cases.cell(cases.max_row, 2).number_format = code
cases["C3"], cases["C6"] = "merged", "own"
cases.merge_cells("C3:C5")
old = book.create_sheet("Old")
old.sheet_state = "hidden"
for row in (["query", "response", "ground_truth"], ["stale", "a", "b"]):
    old.append(row)

with tempfile.TemporaryDirectory() as folder:
    book.save(source := Path(folder, "shown.xlsx"))
    for ending in ("xlsx", "xls", "ods"):
        options = ["--headless", "--convert-to", ending, "--outdir", Path(__file__).parent]
        subprocess.run(["soffice", *options, source], check=True)
