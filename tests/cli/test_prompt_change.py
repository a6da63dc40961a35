"""Someone with a spreadsheet and a model server changes a prompt, as in docs/ci.md."""

import re
import shutil
from pathlib import Path

import openpyxl
import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "ci.md"
GOOD, BAD = "Give the number only.", "Be chatty."


@pytest.fixture(autouse=True)
def project(judge):
    book = openpyxl.Workbook()
    for row in [("Question", "Expected answer"), *((f"Repeat {n}", n) for n in range(12))]:
        book.active.append(row)
    book.save("questions.xlsx")
    recipe = re.search(r"```yaml\n(.*?)```", MANUAL.read_text("utf-8"), re.S)[1]
    Path("eval.yaml").write_text(recipe.replace("http://127.0.0.1:8000/v1", judge.url))
    Path("prompt.txt").write_text(BAD)
    Path("new.txt").write_text(GOOD + "\n")
    judge.script = lambda asked: asked.text.split()[-1] if GOOD in asked.text else "Who knows?"


@pytest.fixture
def good_baseline(gradewell):
    gradewell("run", "eval.yaml", "--system-file", "new.txt", "--output", "baseline.json")
    shutil.rmtree(".gradewell")


def test_the_new_prompt_is_found_better(gradewell):
    gradewell("run", "eval.yaml", "--output", "baseline.json")
    gradewell("run", "eval.yaml", "--system-file", "new.txt")
    assert re.search(r"f1_score .* better", gradewell("compare", "baseline.json", "latest").out)


@pytest.mark.parametrize(("prompt", "code"), [(GOOD, 0), (BAD, 1)])
def test_a_fresh_checkout_is_gated_by_the_file(gradewell, good_baseline, prompt, code):
    Path("prompt.txt").write_text(prompt)
    assert gradewell("run", "eval.yaml", "--baseline", "baseline.json").code == code


def test_a_failed_run_does_not_replace_its_baseline(gradewell, good_baseline):
    before = Path("baseline.json").read_bytes()
    failed = gradewell("run", "eval.yaml", "--baseline", "baseline.json", "-o", "baseline.json")
    assert (failed.code, Path("baseline.json").read_bytes()) == (1, before)

    gradewell(*re.search(r"accept this run: gradewell (.*)", failed.err)[1].split(maxsplit=2))
    assert gradewell("run", "eval.yaml", "--baseline", "baseline.json").code == 0


def test_a_named_baseline_with_no_store_says_to_use_a_file(gradewell):
    refused = gradewell("run", "eval.yaml", "--baseline", "old")
    assert (refused.code, "gradewell export old baseline.json" in refused.err) == (2, True)


def test_questions_with_no_responses_point_to_a_model(gradewell):
    assert "--model MODEL" in gradewell("run", "questions.xlsx", "-e", "f1_score").err


@pytest.mark.parametrize("flag", ["--system", "--prompt"])
def test_a_files_name_is_not_sent_as_the_prompt(gradewell, judge, flag):
    refused = gradewell("run", "eval.yaml", flag, "new.txt")
    assert (refused.code, judge.requests) == (2, [])
    assert f"{flag}-file new.txt" in refused.err


def test_each_file_gives_a_run_that_is_named_after_it(gradewell):
    gradewell("run", "eval.yaml", "--system-file", "prompt.txt", "--system-file", "new.txt")
    assert re.search(r"f1_score .* better", gradewell("compare", "prompt.txt", "new.txt").out)


def test_a_flags_file_is_found_from_the_working_folder(gradewell, judge):
    Path("evals").mkdir()
    for name in ("eval.yaml", "questions.xlsx"):
        shutil.move(name, "evals")
    assert gradewell("run", "evals/eval.yaml", "--system-file", "new.txt").code == 0
    assert GOOD in judge.requests[0].text


@pytest.mark.parametrize("model", [None, "other"])
def test_another_server_gets_the_files_prompt_but_not_its_key(gradewell, judge, monkeypatch, model):
    monkeypatch.setenv("TEAM_KEY", "secret")
    home = "base_url: 'http://127.0.0.1:9', api_key_env: TEAM_KEY"
    target = f"{{model: mine, {home}, system_file: new.txt}}"
    Path("eval.yaml").write_text(f"data: questions.xlsx\ntarget: {target}")
    flags = ["--model", model] if model else []
    assert gradewell("run", "eval.yaml", "--model-url", judge.url, *flags).code == 0
    asked = judge.requests[0]
    assert (asked.body["model"], GOOD in asked.text) == (model or "mine", True)
    assert "secret" not in str(asked.headers)


def test_another_model_is_asked_on_the_files_server(gradewell, judge):
    assert gradewell("run", "eval.yaml", "--model", "other").code == 0
    assert (judge.requests[0].body["model"], BAD in judge.requests[0].text) == ("other", True)


def test_a_small_run_in_which_nothing_fell_passes(gradewell):
    gradewell("run", "eval.yaml", "--limit", 4)
    passed = gradewell("run", "eval.yaml", "--limit", 4, "--baseline", "latest")
    assert (passed.code, "On 4 rows, the run is not clearly worse" in passed.out) == (0, True)
