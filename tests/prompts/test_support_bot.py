import csv
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_bot"
APP = runpy.run_path(str(EXAMPLE / "app.py"))
ROWS = list(csv.DictReader((EXAMPLE / "questions.csv").read_text(encoding="utf-8").splitlines()))


def right_passages(ask):
    return sum(ask(row["query"])["context"].startswith(row["context"]) for row in ROWS)


def test_every_context_is_a_passage_of_the_articles():
    passages = {f"{passage.heading}: {passage.text}" for passage in APP["PASSAGES"]}
    assert {row["context"] for row in ROWS} <= passages


def test_the_app_beats_its_baseline_and_still_has_faults_to_find():
    assert 0 < right_passages(APP["ask_baseline"]) < right_passages(APP["ask"]) < len(ROWS)


def test_the_app_says_so_when_nothing_matches():
    assert APP["ask"]("Any zeppelins?")["response"] == APP["NO_ANSWER"]
