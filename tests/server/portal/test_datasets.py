import csv
import io
import json
from pathlib import Path

import openpyxl
import pytest
from playwright.sync_api import expect
from starlette.datastructures import FormData, UploadFile

from gradewell import evaluate
from gradewell._core.errors import InputError
from gradewell._data.readers import read_rows
from gradewell._server.portal.forms import Form, suggested_name, uploaded
from gradewell._server.portal.library.datasets import cell_text


def upload(page, name, text):
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    page.get_by_label("File").set_input_files(file)
    page.get_by_role("button", name="Upload", exact=True).click()


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def downloaded(page, label):
    page.reload()
    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name=label).click()
    return Path(download.value.path()).read_text("utf-8-sig")


def test_a_dataset_is_uploaded_browsed_changed_and_restored(serve, visit, markup):
    rows = [{"id": n, "response": f"answer {n}", "ground_truth": "answer"} for n in range(1, 31)]
    rows[0] |= {"response": markup, markup: {"tags": ["a", "b"]}}
    rows[1]["response"] = "=1+1"
    page = visit(serve("--no-worker"), "/datasets")
    expect(page.get_by_text("No datasets yet")).to_be_visible()

    page.get_by_label("Note").fill(markup)
    upload(page, "Help desk.jsonl", '{"id": 1}\n{"id": oops}\n')
    expect(page.get_by_role("alert")).to_contain_text("Help desk.jsonl, line 2")
    expect(page.get_by_label("Note")).to_have_value(markup)
    upload(page, "Help desk.jsonl", lines(rows))
    expect(page.get_by_role("heading", name="Help-desk")).to_be_visible()
    expect(page.locator(".meta")).to_contain_text(markup)
    expect(page.locator("tbody tr").first.locator("td")).to_have_text(
        ["1", markup, "answer", "tags: • a • b"]
    )
    expect(page.get_by_role("link", name="Evaluate", exact=True)).to_have_attribute(
        "href", "/new?dataset=Help-desk%401"
    )
    page.get_by_role("link", name="Next").click()
    expect(page.locator("tbody th")).to_have_text(["26", "27", "28", "29", "30"])

    assert downloaded(page, "JSONL").splitlines() == [
        json.dumps(row, separators=(",", ":")) for row in rows
    ]
    assert list(csv.reader(downloaded(page, "CSV").splitlines()))[2] == ["2", "'=1+1", "answer", ""]

    page.get_by_role("link", name="New version").click()
    changed = [rows[0] | {"ground_truth": markup}, *rows[2:], rows[2] | {"id": 31}]
    upload(page, "second.jsonl", lines(changed))
    expect(page.get_by_text("Saved Help-desk as version 2.")).to_be_visible()
    page.get_by_role("link", name="Versions").click()
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".tally b")).to_have_text(["1", "1", "1", "28"])
    expect(page.locator("del")).to_have_text("answer")
    expect(page.locator("ins")).to_have_text(markup)

    page.go_back()
    page.get_by_role("button", name="Restore").click()
    expect(page.get_by_text("Saved Help-desk as version 3.")).to_be_visible()
    expect(page.get_by_role("cell", name="=1+1")).to_be_visible()

    evaluate(data="dataset:Help-desk@2", evaluators={"f1": "f1_score"}, evaluation_name=markup)
    evaluate(data=rows, evaluators={"f1": "f1_score"}, evaluation_name='"Help-desk@2')
    page.get_by_label("Dataset", exact=True).get_by_role("link", name="Runs").click()
    expect(page.get_by_text("No run has used this version yet")).to_be_visible()
    page.goto("/datasets/Help-desk@2/runs")
    expect(page.locator("tbody th")).to_have_text([markup])

    page.goto("/datasets")
    upload(page, "Help desk.jsonl", lines([{"other": "rows"}]))
    expect(page.get_by_text("Help-desk is another dataset, and stays as it was.")).to_be_visible()
    page.get_by_role("link", name="Versions").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("tbody th")).to_have_text(["Help-desk"])
    page.goto("/datasets/Help-desk/versions")
    page.get_by_role("row", name="Version 2").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Deleted Help-desk@2.")).to_be_visible()
    page.get_by_role("link", name="Versions").click()
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".tally b")).to_have_text(["0", "0", "0", "30"])

    odd = {
        "?page=-1": 200,
        f"?page={10**30}": 200,
        "?page=nan": 400,
        "%00": 404,
        "@9": 404,
        "/changes?old=1&new=0": 404,
        "/download/exe": 400,
    }
    assert {end: page.request.get(f"/datasets/Help-desk{end}").status for end in odd} == odd


@pytest.mark.parametrize(
    ("file", "name"),
    [("Q3 answers (final).xlsx", "Q3-answers-final"), (".csv", "data"), ("問題.v2.CSV", "問題.v2")],
)
def test_a_name_is_suggested_by_the_file(file, name):
    assert suggested_name(file) == name


def test_a_nested_cell_is_an_outline_and_a_long_one_is_cut():
    talk = {"messages": [{"role": "user", "content": "Hi"}], "done": True, "tags": []}
    assert cell_text(talk) == "messages:\n  • role: user\n    content: Hi\ndone: true\ntags: []"
    assert cell_text("x" * 2000) == "x" * 2000
    assert cell_text("x" * 2001) == "x" * 2000 + "… (download the dataset for the rest)"


def test_a_workbook_is_read_or_refused_with_a_cure_that_a_form_allows():
    def rows_of(book):
        book.save(saved := io.BytesIO())
        form = Form(FormData({"file": UploadFile(saved, filename="C:\\Work\\Q3.xlsx")}))
        with uploaded(form) as file:
            return list(read_rows(file))

    book = openpyxl.Workbook()
    for row in (["query"], ["Why?"]):
        book.active.append(row)
    assert rows_of(book) == [{"query": "Why?"}]
    book.create_sheet("Notes").append(["Checked"])
    with pytest.warns(UserWarning, match='the sheet "Sheet" is read'):
        assert rows_of(book) == [{"query": "Why?"}]
    book.copy_worksheet(book.active).title = "April"
    with pytest.raises(InputError) as refusal:
        rows_of(book)
    assert str(refusal.value) == (
        "Q3.xlsx has data on 2 sheets: Sheet, April. Save the one you want to a file of its own."
    )
