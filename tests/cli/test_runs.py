import csv
import json
from pathlib import Path


def test_with_no_runs_nothing_is_created(gradewell):
    assert gradewell("runs", "--json").json == []
    assert "no runs" in gradewell("show", "latest").err
    assert not Path(".gradewell").exists()


def test_a_run_is_found_by_id_prefix_name_or_as_latest(gradewell, answers):
    first = gradewell("run", answers, "-e", "bleu", "--name", "first", "--json").json
    second = gradewell("run", answers, "-e", "gleu", "--tag", "build=7", "--json").json
    for reference in (first["run_id"], first["run_id"][:8], "first"):
        assert gradewell("show", reference, "--json").json == first
    assert gradewell("show", "latest", "--json").json == second
    assert [run["tags"] for run in gradewell("runs", "--json").json] == [{"build": "7"}, {}]
    assert "bleu 0." in gradewell("runs").out
    assert 'Did you mean "first"' in gradewell("show", "frist").err


def test_show_lists_the_worst_rows_with_their_reasons(gradewell, answers, judge):
    gradewell("run", answers, "-e", "coherence", "--judge", "m", "--judge-url", judge.url)
    worst = gradewell("show", "latest").out.partition("The worst rows")[2]
    assert "BAD guess" in worst
    assert "The script gave a score of 2." in worst
    assert "At nine." not in worst


def test_an_answer_is_shown_as_text(gradewell, write_rows):
    data = write_rows([{"response": "[red]x[/oops] \x1b[2J :smile:", "ground_truth": "other"}])
    gradewell("run", data, "-e", "f1_score")
    shown = gradewell("show").out
    assert "[red]x[/oops]" in shown
    assert ":smile:" in shown
    assert "\x1b" not in shown


def test_export_writes_what_output_wrote(gradewell, answers):
    for ending in ("json", "jsonl", "csv"):
        gradewell("run", answers, "-e", "rouge", "--output", f"first.{ending}")
        assert gradewell("export", "latest", f"again.{ending}").code == 0
        assert Path(f"again.{ending}").read_bytes() == Path(f"first.{ending}").read_bytes()


def test_exports_are_readable_and_safe_in_a_spreadsheet(gradewell, write_rows):
    texts = ["=1+1", " @SUM(A1)", "-2", "Grüße\u2028你好"]
    data = write_rows([{"response": text, "ground_truth": "x"} for text in texts])
    gradewell("run", data, "-e", "bleu", "-o", "rows.csv", "-o", "rows.jsonl")
    with Path("rows.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [row["inputs.response"] for row in csv.DictReader(file)]
    assert cells == ["'=1+1", "' @SUM(A1)", "-2", texts[3]]
    lines = Path("rows.jsonl").read_text("utf-8").splitlines()
    assert [json.loads(line)["inputs.response"] for line in lines] == texts
    assert "你好" in lines[3]


def test_evaluators_lists_the_built_in_ones_and_shows_a_rubric(gradewell):
    listed = {each["name"]: each for each in gradewell("evaluators", "--json").json}
    assert listed["retrieval"]["inputs"] == ["query", "context"]
    assert "groundedness" in gradewell("evaluators").out
    assert "5: Correct and natural" in gradewell("evaluators", "fluency").out
