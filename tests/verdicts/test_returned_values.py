"""What a user's evaluator returns becomes a score, a check, a skip or an error."""

import json
from pathlib import Path

import pytest

from gradewell import F1ScoreEvaluator, Metric, evaluate
from gradewell._reports.run import ResultRun

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = [{"n": 0}, {"n": 1}]


def verdicts_on(returned):
    """Whether each number passed, as an exported result tells it."""
    evaluate(data=ROWS[:1], evaluators={"e": lambda n: returned}, output_path="result.json")
    (row,) = ResultRun.read(Path("result.json")).rows([0])
    return {score.metric: score.passed for score in row.outcomes[0]["e"].scores}


@pytest.mark.parametrize(
    ("returned", "verdicts"),
    [
        (False, {"output": False}),
        ({"cites": True, "short": False, "n": 0}, {"cites": True, "short": False, "n": None}),
        ({"rude": False, "rude_result": "pass"}, {"rude": True}),
        ({"rude_label": True, "rude_result": "fail"}, {"rude_label": False}),
        (
            {"xpia_label": False, "xpia_intrusion": False},
            {"xpia_label": None, "xpia_intrusion": None},
        ),
        ({"holes_higher_is_better": False}, {"holes_higher_is_better": None}),
        ({"ok": True, "error": False}, {"ok": True, "error": None}),
    ],
)
def test_an_undeclared_true_or_false_is_a_check(returned, verdicts):
    assert verdicts_on(returned) == verdicts


def test_a_score_on_its_pass_line_passes_despite_rounding(gradewell, write_rows):
    row = {"response": "boat sails today", "ground_truth": "boat sails at dawn today"}
    result = F1ScoreEvaluator(threshold=0.75)(**row)
    assert (result["f1_score"] < 0.75, result["f1_score_result"]) == (True, "pass")
    assert F1ScoreEvaluator(threshold=0.750001)(**row)["f1_score_result"] == "fail"
    Path("eval.yaml").write_text(
        json.dumps(
            {"data": str(write_rows([row])), "evaluators": {"f1_score": {"threshold": 0.75}}}
        )
    )
    assert gradewell("run", "eval.yaml", "--gate", "f1_score.pass_rate>=100%").code == 0


def test_every_kind_of_line_allows_for_rounding():
    def sums(n):
        return {"cost": 0.1 + 0.2, "risk": 0.7 + 0.1}

    sums.metrics = [
        Metric("cost", threshold=0.3, higher_is_better=False),
        Metric("risk", defect_at=0.8),
    ]
    same = {"type": "string_check", "input": "a", "reference": "a", "operation": "eq"}
    formula = {"graders": {"a": same}, "calculate_output": "0.7 * a + 0.1 * a"}
    multi = {"type": "multi", "pass_threshold": 0.8, **formula}
    metrics = evaluate(data=ROWS, evaluators={"e": sums, "multi": multi})["metrics"]
    assert metrics["e.cost_passed"] == metrics["e.risk_defect_rate"] == metrics["multi.passed"] == 1
