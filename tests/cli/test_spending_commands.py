import json
from pathlib import Path

import openpyxl
import pytest
from typer.testing import CliRunner

from gradewell._cli.commands import app


@pytest.fixture
def judged(judge):
    return ["--judge", "scripted", "--judge-url", judge.url]


def test_a_dry_run_counts_what_the_real_run_sends(gradewell, judge, judged, write_rows):
    chat = [{"role": "user", "content": "Hello?"}, {"role": "assistant", "content": "Hello."}]
    rows = [{"response": f"Answer {n % 9}."} for n in range(300)] + [{"conversation": chat * 2}]
    command = ["run", write_rows(rows), "-e", "fluency", "-e", "again=fluency", "--repeats", 2]

    def forecast():
        steps = gradewell(*command, *judged, "--dry-run", "--json").json["steps"]
        return sum(step["usage"].get("calls", 0) for step in steps)

    expected = forecast()
    assert "Answer 0." in gradewell(*command, *judged, "--dry-run").out
    assert not judge.requests
    assert not Path(".gradewell").exists()
    assert gradewell(*command, *judged).code == 0
    assert len(judge.requests) == expected
    assert forecast() == 0


def test_a_dry_run_counts_the_answers_still_to_come(gradewell, judge, judged, write_rows):
    Path("app.py").write_text("def answer(query): return 'word ' * 80", encoding="utf-8")

    def prompt_tokens(row, *target):
        command = ["run", write_rows([row]), "-e", "coherence", *target, *judged]
        return gradewell(*command, "--dry-run", "--json").json["steps"][-1]["usage"][
            "prompt_tokens"
        ]

    answered = prompt_tokens({"query": "Why?", "response": "word " * 80})
    to_come = prompt_tokens({"query": "Why?"}, "--target", "app.py:answer")
    assert to_come == pytest.approx(answered, abs=1)
    model = {"model": "app", "base_url": judge.url}
    front = json.dumps({"model": {"configuration": model, "parameters": {"max_tokens": 5}}})
    Path("terse.prompty").write_text(f"---\n{front}\n---\nuser:\n{{{{ query }}}}", encoding="utf-8")
    capped = prompt_tokens({"query": "Why?"}, "--target", "terse.prompty")
    assert capped == to_come - 95


def test_a_pause_names_its_cap_and_resumes_from_anywhere(gradewell, judged, answers, monkeypatch):
    store = ["--store", Path("store").resolve()]
    paused = gradewell("run", answers, "-e", "fluency", *judged, "--token-budget", 120, *store)
    assert paused.code == 3
    assert "--token-budget N" in paused.err
    Path("elsewhere").mkdir()
    answers.rename("elsewhere/moved.jsonl")
    monkeypatch.chdir("elsewhere")
    assert (
        gradewell("resume", "--token-budget", 999, "--json", *store).json["status"] == "completed"
    )


def test_a_run_on_standard_input_resumes(gradewell, judged, answers):
    command = ["run", "-", "-e", "fluency", *judged, "--token-budget", "120"]
    assert CliRunner().invoke(app, command, input=answers.read_bytes()).exit_code == 3
    assert gradewell("resume", "--token-budget", 999).code == 0


def test_runs_and_the_cache_are_deleted_apart(gradewell, judged, answers):
    gradewell("run", answers, "-e", "fluency", *judged)
    assert gradewell("delete", "latest").code == 0
    assert gradewell("runs", "--json").json == []
    assert gradewell("cache", "clear").out == "Deleted replies: 3\n"
    assert gradewell("cache").out == "Cached replies: 0\n"


def test_a_saved_table_sends_what_the_clean_file_sends(gradewell, judge, judged, write_rows):
    passages = ["Café hours.", "It has 42 seats."]
    chat = [{"role": "user", "content": "Open?"}, {"role": "assistant", "content": "Yes."}]
    clean = [
        {"query": "Seats?", "response": 42, "ground_truth": "42", "context": passages},
        {"conversation": chat, "ground_truth": "Yes.", "context": "Open\ndaily."},
    ]
    book = openpyxl.Workbook()
    for row in [
        ["Results of the week"],
        [],
        ["Query", "Response", " Ground Truth ", "Context", "Conversation"],
        ["Seats?", 42, 42, json.dumps(passages)],
        [None, None, "Yes.", "Open\ndaily.", json.dumps(chat)],
    ]:
        book.active.append(row)
    book.save("saved.xlsx")

    def sent(file):
        judge.requests.clear()
        gradewell("run", file, "-e", "groundedness", "-e", "similarity", *judged, "--no-cache")
        return sorted(request.text for request in judge.requests)

    expected = sent(write_rows(clean))
    assert len(expected) == 4
    assert sent("saved.xlsx") == expected


def test_error_cells_and_percentages_stay_as_shown(gradewell):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [["response", "ground_truth"], [0.5, "#N/A"], [0.1255, 0.5], ["#DIV/0!", "#REF!"]]:
        sheet.append(row)
    sheet["A2"].number_format, sheet["A3"].number_format = "0%", "0.0%"
    book.save("book.xlsx")
    gradewell("run", "book.xlsx", "-e", "f1_score", "-o", "out.json")
    rows = json.loads(Path("out.json").read_text(encoding="utf-8"))["rows"]
    assert [(row["inputs.response"], row["inputs.ground_truth"]) for row in rows] == [
        ("50%", "#N/A"),
        ("12.6%", "0.5"),
        ("#DIV/0!", "#REF!"),
    ]
