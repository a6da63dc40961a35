from pathlib import Path
from xml.etree import ElementTree

import pytest

from gradewell import F1ScoreEvaluator, evaluate
from gradewell.testing import assert_gates


def rows(right, wrong=0, missing=0, wrong_answer="no"):
    responses = ["yes"] * right + [wrong_answer] * wrong + [None] * missing
    return [
        {"query": f"q{n}", "response": response, "ground_truth": "yes", "half": n % 2}
        for n, response in enumerate(responses)
    ]


@pytest.fixture
def run(gradewell, write_rows):
    return lambda data, *flags: gradewell("run", write_rows(data), "-e", "f1_score", *flags)


@pytest.mark.parametrize(
    ("gate", "code"),
    [
        ("f1_score>=0.7", 0),
        ("f1_score > 0.7", 1),
        ("f1_score.f1_score>=0.8", 1),
        ("f1_score<=0.7", 0),
        ("f1_score.pass_rate>=70%", 0),
        ("f1_score.f1_score_passed>=0.71", 1),
        ("errors<=0", 0),
    ],
)
def test_the_exit_code_says_whether_the_gate_held(run, gate, code):
    assert run(rows(7, 3), "--gate", gate).code == code


@pytest.mark.parametrize(
    ("gate", "code"),
    [
        ("f1_score>=0.9", 1),
        ("f1_score.pass_rate>=0.9", 1),
        ("f1_score>=0.8", 0),  # it would hold even if both missing rows were wrong
        ("errors<=10%", 1),
        ("f1_score.errors<=20%", 0),
    ],
)
def test_a_gate_never_passes_because_rows_went_unscored(run, gate, code):
    assert run(rows(8, missing=2), "--gate", gate).code == code


def test_skipped_rows_count_as_unscored_too(gradewell, write_rows, judge):
    data = write_rows([{"response": "Yes.", "context": context} for context in ("Yes.", None)])
    flags = ("-e", "groundedness", "--judge", "m", "--judge-url", judge.url)
    done = gradewell("run", data, *flags, "--gate", "groundedness>=4")
    assert done.code == 1
    assert "1 row went unscored; at the worst it is 3.00" in done.out


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("f1_scor>=0.5", 'Did you mean "f1_score"'),
        ("f1_score>=4", "off the scale"),
        ("f1_score.pass_rate>=90", ">=90%"),
        ("f1_score", "put the gate in quotes"),
        ("errors>=0", "must cap"),
        ("f1_score.defect_rate<=0", "no metric with a defect rate"),
        ("no-regression", "needs a baseline"),
        ("no-regression within 0.1", "must name the metric"),
    ],
)
def test_a_gate_that_cannot_work_is_refused_before_the_run(run, gate, message):
    done = run(rows(1), "--gate", gate)
    assert done.code == 2
    assert message in done.err
    assert not Path(".gradewell").exists()


def test_gates_on_the_numbers_of_your_own_evaluator(gradewell, write_rows):
    Path("harms.py").write_text("def harm(half):\n    return {'violence_score': 6 * half}\n")
    gradewell("run", write_rows(rows(4)), "-e", "harms.py:harm")
    gates = ("violence_score<=3", "harm.defect_rate<=50%", "harm.defect_rate<=10%", "harm.nope<=1")
    assert [gradewell("check", "--gate", gate).code for gate in gates] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("data", "gate", "code"),
    [
        (rows(40), "no-regression", 0),
        (rows(39, 1), "no-regression", 0),
        (rows(39, 1), "no-regression f1_score within 0.01", 1),
        (rows(39, 1), "no-regression f1_score within 0.2", 0),
        (rows(28, 12), "no-regression", 1),
        (rows(39, missing=1), "no-regression", 0),
        (rows(28, missing=12), "no-regression", 1),
        (rows(100), "no-regression", 1),  # most of its rows have no baseline
    ],
)
@pytest.mark.parametrize("baseline", ["latest", "base.json"])
def test_no_regression_against_a_run_or_a_file(run, data, gate, code, baseline):
    store = [] if baseline == "latest" else ["--store", "another-machine"]
    run(rows(40), "-o", "base.json", *store)
    assert run(data, "--baseline", baseline, "--gate", gate).code == code


def test_gates_in_a_file_stay_with_the_run(gradewell, write_rows):
    write_rows(rows(1, 1))
    Path("eval.yaml").write_text("data: data.jsonl\nevaluators: [bleu]\ngates: ['bleu >= 0.9']")
    assert gradewell("run", "eval.yaml", "--gate", "errors<=0").code == 1
    assert gradewell("resume").code == 1
    assert [each["passed"] for each in gradewell("check", "--json").json["gates"]] == [False, True]


def test_junit_and_markdown_show_the_gates_and_keep_answers_as_text(run):
    answer = "</failure>\x00 | @everyone <img src=x> `"
    run(rows(1, 1, wrong_answer=answer), "--gate", "f1_score>=1", "-o", "j.xml", "-o", "s.md")
    suite = ElementTree.parse("j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("3", "1", "0")
    assert "</failure>" in suite.find("*/failure").text
    summary = Path("s.md").read_text("utf-8")
    assert "gates FAILED" in summary
    assert "`` </failure>\ufffd \\| @everyone <img src=x> ` ``" in summary


def test_the_pytest_helper_shows_the_worst_rows():
    result = evaluate(data=rows(3, 1), evaluators={"f1": F1ScoreEvaluator()})
    assert_gates(result, "f1>=0.75")
    with pytest.raises(
        AssertionError, match=r"(?s)f1>=0\.9 failed.*Row 4.*query: q3.*response: no"
    ):
        assert_gates(result, "f1>=0.9")


def test_compare_prints_verdicts_and_writes_files(run, gradewell):
    run(rows(30), "--name", "old")
    run(rows(18, 12), "--name", "new")
    done = gradewell("compare", "old", "new", "-o", "c.md", "-o", "c.html")
    assert done.code == 0
    assert "worse" in done.out
    assert "Row 19" in done.out
    assert "**worse**" in Path("c.md").read_text("utf-8")
    change = gradewell("compare", "old", "new", "--json").json["metrics"]["f1_score.f1_score"]
    assert (change["delta"], change["p_value"]) == pytest.approx((-0.4, 2 / 2**12))


def test_the_summary_can_be_sliced(run):
    assert len(run(rows(3, 1), "--by", "half", "--json").json["slices"]) == 2
    refused = run(rows(3, 1), "--by", "nope")
    assert (refused.code, 'no column "nope"' in refused.err) == (2, True)


def test_the_page_shows_the_gates_even_if_the_baseline_has_gone(run, gradewell):
    run(rows(2), "-o", "base.json")
    run(rows(2), "--gate", "f1_score>=1", "--baseline", "base.json", "-o", "run.html")
    assert "Gates passed" in Path("run.html").read_text("utf-8")
    Path("base.json").unlink()
    assert gradewell("export", "latest", "run.html").code == 0
    page = Path("run.html").read_text("utf-8")
    assert all(text in page for text in ("Gates passed", "f1_score&gt;=1", "is not clearly worse"))
