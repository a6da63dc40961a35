"""What a user's evaluator returns becomes a score, a check, a skip or an error."""

import json
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath

import numpy as np
import pytest

from gradewell import F1ScoreEvaluator, Metric, evaluate
from gradewell._reports.run import ResultRun
from gradewell.testing import assert_gates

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


def run_with(returned, *metrics, **options):
    """The first row gets a sound result, and the second gets `returned`."""

    def evaluator(n):
        return (returned() if callable(returned) else returned) if n else {"x": 1.0}

    evaluator.metrics = metrics
    return evaluate(data=ROWS, evaluators={"e": evaluator}, **options)


@dataclass
class Measured:
    x: float


@pytest.mark.parametrize("metrics", [(), (Metric("x", 0, 1),)])
@pytest.mark.parametrize(
    "returned",
    [
        *(
            {"x": x}
            for x in (math.nan, -math.inf, np.float32("nan"), np.array(np.inf), Decimal("NaN"))
        ),
        Measured(math.nan),
    ],
)
def test_nan_and_infinity_are_errors(returned, metrics):
    result = run_with(returned, *metrics, output_path="result.json")
    assert re.match(r"out_of_range: x is -?(nan|inf)\.", result["rows"][1]["outputs.e.error"], re.I)
    for estimates in (result.summary, ResultRun.read(Path("result.json")).estimates):
        x = estimates["e.x"]
        assert (x.value, x.n, x.errors, x.skipped) == (1, 1, 1, 0)
    with pytest.raises(AssertionError, match="had an error"):
        assert_gates(result, "errors<=0")


@pytest.mark.parametrize("metrics", [(), (Metric("x", 0, 1),)])
def test_none_is_a_skip(metrics):
    result = run_with({"x": None, "x_threshold": math.inf}, *metrics)
    assert (result.summary["e.x"].errors, result.summary["e.x"].skipped) == (0, 1)
    assert_gates(result, "errors<=0")


def test_a_nan_costs_no_other_score_of_its_row():
    result = run_with({"x": Fraction(1, 2), "y": math.nan})
    assert result["metrics"] == {"e.x": 0.75}
    assert "y is nan" in result["rows"][1]["outputs.e.error"]
    assert "output is nan" in run_with(math.nan)["rows"][1]["outputs.e.error"]


@pytest.mark.parametrize(
    "returned",
    [
        {"error": "judge down"},
        {"x": 0, "error": "judge down"},
        {"x": 0, "error": {"code": 503, "message": "judge down"}},
        {"x": 0, "error": ["judge down"]},
        {"x": 0, "error": True, "why": "judge down"},
        {"x": 0, "error": TimeoutError("judge down")},
        {"x": 0, "error_message": "judge down"},
        {"x": 0, "x_result": "fail", "x_status": "error", "x_reason": "judge down"},
        TimeoutError("judge down"),
    ],
)
def test_a_returned_error_is_out_of_the_mean_and_is_retried(returned):
    replies = iter([returned, {"x": 0}])
    returning = replies.__next__
    first = run_with(returning)
    assert (first.summary["e.x"].value, first.summary["e.x"].errors) == (1, 1)
    assert re.match(
        "exception: the evaluator returned .*judge down", first["rows"][1]["outputs.e.error"]
    )
    assert run_with(returning, resume=first.run_id, retry_errors=True)["metrics"] == {"e.x": 0.5}


@pytest.mark.parametrize("said", [0.25, [0.1, 0.4], None, "", " ", False, {}])
def test_a_number_or_nothing_named_error_is_no_failure(said):
    result = run_with({"x": 0, "error": said, "source": Path("a.txt")})
    assert (result["metrics"]["e.x"], result["rows"][1]["outputs.e.source"]) == (0.5, "a.txt")
    assert result["metrics"].get("e.error") == (said if said in (0.25, False) else None)


async def later():
    return 1


@pytest.mark.parametrize(
    ("returned", "kind"),
    [
        (object(), "object"),
        (PurePosixPath("a.txt"), "PurePosixPath"),
        (lambda: {"x": later()}, "coroutine"),
        (lambda: {"x": (n for n in ROWS)}, "generator"),
        ({"x": 1, "parts": [len]}, "builtin_function_or_method"),
        ({"x": b"1"}, "bytes"),
        ({"x": 1j}, "complex"),
    ],
)
def test_an_object_is_an_error_that_names_its_type(returned, kind):
    result = run_with(returned)
    error = result["rows"][1]["outputs.e.error"]
    assert error.startswith(f"unreadable: the evaluator returned an object of type {kind}. ")
    assert (result.summary["e.x"].n, "0x" in json.dumps(result["rows"])) == (1, False)


@pytest.mark.parametrize("value", ["float('nan')", "{'error': {'code': 503}}"])
def test_a_flows_nan_or_error_is_an_error_too(gradewell, write_rows, value):
    Path("grade").mkdir()
    Path("grade/grade.py").write_text(
        f"from promptflow.core import tool\n\n@tool\ndef grade(n):\n    return {value}\n"
    )
    node = {"name": "grade", "type": "python", "source": {"type": "code", "path": "grade.py"}}
    name, reference = (
        ("error", "${grade.output.error}") if "error" in value else ("x", "${grade.output}")
    )
    flow = {
        "inputs": {"n": {"type": "int"}},
        "outputs": {"one": {"reference": "${inputs.n}"}, name: {"reference": reference}},
        "nodes": [node | {"inputs": {"n": "${inputs.n}"}}],
    }
    Path("grade/flow.dag.yaml").write_text(json.dumps(flow))
    gradewell("run", write_rows(ROWS), "-e", "./grade", "-o", "result.json")
    errors = [
        row["outputs.grade.error"] for row in json.loads(Path("result.json").read_text())["rows"]
    ]
    assert [("x is nan" if name == "x" else "503") in error for error in errors] == [True, True]
