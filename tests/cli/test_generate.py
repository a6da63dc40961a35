import csv
import json
from pathlib import Path

import pytest

QUESTIONS = [
    {"question": "When does the café open?", "answer": "=At nine."},
    {"question": "Is there a car park?", "answer": "Yes,\u2028behind it."},
]


@pytest.fixture
def generate(gradewell, judge):
    judge.script = {"questions": QUESTIONS}
    return lambda *flags: gradewell("generate", "--model", "m", "--model-url", judge.url, *flags)


def test_standard_output_holds_only_the_rows(generate):
    done = generate("--topic", "the café", "-n", 2)
    assert done.code == 0
    rows = [json.loads(line) for line in done.out.splitlines()]
    assert [row["ground_truth"] for row in rows] == [pair["answer"] for pair in QUESTIONS]
    assert "model-written" in done.err


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_the_file_runs_as_it_is(generate, gradewell, name):
    Path("cafe.md").write_text('It opens at nine.\n\nPark "behind" it.', encoding="utf-8")
    Path("app.py").write_text("def ask(query, context): return 'At nine.'", encoding="utf-8")
    assert generate("--documents", "cafe.md", "-n", 2, "-o", name).code == 0
    done = gradewell("run", name, "--target", "app.py:ask", "-e", "f1_score", "--json")
    assert (done.code, done.json["metrics"]["f1_score.f1_score"]) == (0, 0.5)


def test_a_spreadsheet_runs_no_answer_as_a_formula(generate):
    generate("--topic", "the café", "-n", 1, "-o", "rows.csv")
    rows = csv.DictReader(Path("rows.csv").read_text("utf-8-sig").splitlines())
    assert next(rows)["ground_truth"] == "'=At nine."


def test_a_file_is_replaced_only_on_request(generate, judge):
    Path("rows.jsonl").write_text("mine", encoding="utf-8")
    done = generate("--topic", "the café", "-n", 2, "-o", "rows.jsonl")
    assert (done.code, Path("rows.jsonl").read_text("utf-8"), judge.requests) == (2, "mine", [])
    assert generate("--topic", "the café", "-n", 2, "-o", "rows.jsonl", "--force").code == 0
    assert len(Path("rows.jsonl").read_text("utf-8").splitlines()) == 2


def test_a_shortfall_is_written_and_exits_3(generate):
    done = generate("--topic", "the café", "-n", 5)
    assert (done.code, len(done.out.splitlines())) == (3, 2)
    assert "Only 2 of 5" in done.err


def test_the_default_judge_writes_if_no_model_is_named(gradewell, judge, monkeypatch):
    refused = gradewell("generate", "--topic", "the café")
    assert (refused.code, "No judge model is set" in refused.err) == (2, True)
    judge.script = {"questions": QUESTIONS}
    monkeypatch.setenv("GRADEWELL_JUDGE", "house")
    assert gradewell("generate", "--topic", "the café", "-n", 1, "--model-url", judge.url).code == 0
    assert judge.requests[0].body["model"] == "house"


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_the_suggested_command_scores_every_kind(generate, gradewell, judge, name):
    Path("a.md").write_text("The café opens at nine.", encoding="utf-8")
    Path("b.md").write_text("The café has a car park.", encoding="utf-8")
    Path("app.py").write_text("def ask(query): return 'I do not know.'", encoding="utf-8")
    written = [
        {
            "questions": [
                {"opening": "Hello?", "follow_up": "And?", "question": text, "answer": "So."}
            ]
        }
        for text in ("When?", "Who owns it?", "Where do I park at nine?")
    ]
    judge.script = [*written[:2], {"answered": False}, written[2]]
    kinds = ("--kinds", "unanswerable,two-passage", "--kinds", "follow-up")
    done = generate("--documents", "a.md", "--documents", "b.md", *kinds, "-n", 4, "-o", name)
    assert "4 questions (1 simple, 1 unanswerable, 1 multi-hop, 1 follow-up)" in done.err
    judge.script = lambda request: 5 if "admits that it cannot answer" in request.text else 1
    suggested = done.err.partition("  gradewell ")[2].split()
    done = gradewell(*suggested, "--judge", "m", "--judge-url", judge.url, "--json")
    assert (done.code, done.json["metrics"]["similarity.similarity"]) == (0, (5 + 1 + 1 + 1) / 4)
