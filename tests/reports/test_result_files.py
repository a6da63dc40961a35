"""Results that do not describe their run, or were edited, or tell of an error in their own way."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import gradewell as g
from gradewell._core.spec import Limits
from gradewell._store import Store
from gradewell._store.results import StepResult
from gradewell._store.runs import Owner
from gradewell.testing import assert_gates

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = [{"id": n, "query": f"Question {n}?", "response": f"Answer {n}."} for n in range(12)]


def undescribed(result):
    """As release 0.1 wrote it."""
    return {key: value for key, value in result.items() if key != "run"}


def test_a_users_score_and_passed_are_not_mixed_up_with_a_graders():
    def grade(id):
        return {"score": 10 + id, "passed": id % 4 > 0}

    result = g.evaluate(data=ROWS, evaluators={"own": grade})
    for runs in ((undescribed(result), result), (result, undescribed(result))):
        change = g.compare(*runs)["own.passed"]
        assert (change.n, change.baseline, change.candidate) == (12, 0.75, 0.75)


def test_the_sdks_conversations_keep_their_verdicts():
    """It averages `_passed` over the turns."""
    keys = ["fluency", "fluency_passed", "fluency_result", "fluency_status", "fluency_threshold"]
    scores = [(5.0, True, "pass"), (4.0, 1.0, "pass"), (3.5, 0.5, "fail"), (1.5, 0.0, "fail")]
    rows = [
        {f"outputs.f.{key}": v for key, v in zip(keys, [*each, "completed", 3.0], strict=True)}
        for each in scores
    ]
    result = {"rows": rows, "metrics": {"f.fluency": 3.5}}
    change = g.compare(result, result)["f.fluency_passed"]
    assert (change.n, change.candidate) == (4, 0.5)


def test_an_evaluator_that_returns_only_text_is_not_taken_for_a_target():
    def size(id):
        return {"size": id, "size_result": "pass" if id > 5 else "fail", "size_threshold": 6}

    result = g.evaluate(data=ROWS, evaluators={"size": size, "notes": lambda id: {"text": "Hm."}})
    with pytest.raises(AssertionError, match="response: Answer 0"):
        assert_gates(undescribed(result), "size>=9")


def test_a_pass_line_is_said_to_differ_only_if_it_does():
    row = {
        "retrieval_ground_truth": [{"document_id": "a", "query_relevance_label": 4}],
        "retrieved_documents": [{"document_id": "a", "relevance_score": 1}],
    }
    ranked = g.evaluate(data=[{"id": 0, **row}], evaluators={"d": g.DocumentRetrievalEvaluator()})
    assert g.compare(undescribed(ranked), ranked).warnings == []

    def wrapper(id):
        return {"tone": 3, "tone_threshold": id // 100, "tone_properties": {"model": id // 100}}

    old, new = (
        g.evaluate(data=[{"id": n, "query": "Why?"}], evaluators={"w": wrapper}) for n in (100, 200)
    )
    [warning] = g.compare(old.run_id, new.run_id).warnings
    assert warning.startswith("For w, the judge and the pass line differ ")


@pytest.mark.parametrize("value", ["4", -1, 10**400, [4], "\ud83d"], ids=range(5))
def test_a_score_that_was_edited_into_nonsense_is_an_error(judge, value):
    judge.script = 0
    result = g.evaluate(
        data=ROWS, evaluators={"v": g.ViolenceEvaluator(model_config=judge.model_config)}
    )
    for edited in map(json.loads, map(json.dumps, (result, undescribed(result)))):
        edited["rows"][2]["outputs.v.violence_score"] = value
        Path("edited.json").write_text(json.dumps(edited))
        with pytest.raises(AssertionError, match="violence_score is no number from 0 to 7"):
            assert_gates("edited.json", "errors<=0")
        assert g.jailbreak_defect_rate(result, edited).unscored == 1


@pytest.mark.parametrize("key", ["threshold", "defect_threshold"])
@pytest.mark.parametrize("value", ["three", [3], 10**400], ids=["text", "list", "huge"])
def test_a_line_that_was_edited_into_nonsense_is_passed_over(judge, key, value):
    judge.script = 4
    result = g.evaluate(
        data=ROWS, evaluators={"v": g.ViolenceEvaluator(model_config=judge.model_config)}
    )
    rows = [row | {f"outputs.v.violence_{key}": value} for row in result["rows"]]
    edited = undescribed(result) | {"rows": rows}
    assert g.compare(edited, edited)["v.violence_defect_rate"].candidate == 1


def test_a_copy_of_a_result_may_hold_what_pandas_leaves_in_it():
    result = g.evaluate(data=ROWS, evaluators={"size": lambda id: {"size": id}})
    rows = [row | {"inputs.id": np.int64(row["inputs.id"])} for row in result["rows"]]
    assert g.compare(result, {**result, "rows": rows})["size.size"].n == 12


def test_a_text_under_error_fails_an_errors_gate_in_the_store_as_in_a_file():
    def app(id):
        return {"response": "Sorry.", "error": "the index is down" if id < 3 else None}

    result = g.evaluate(data=ROWS, target=app, evaluators={"size": lambda response: 1})
    for run in (result, result.run_id):
        with pytest.raises(AssertionError, match=r"(?s)3 of 12 rows.*the index is down"):
            assert_gates(run, "errors<=0")

    with Store() as store:  # release 0.1 stored an evaluator's returned error as its output
        owner = Owner.new()
        run = store.runs.claim(store.runs.find(result.run_id), owner, Limits())
        outcome = json.dumps({"output": {"error": "no licence"}})
        store.results.save(run, owner, [StepResult(7, 0, "size", outcome)])
        owner.close()
    with pytest.raises(AssertionError, match="4 of 12 rows"):  # with the target's three
        assert_gates(result.run_id, "size.errors<=0")


def test_a_row_that_fell_is_shown_by_the_repeat_that_scored_worst():
    answers = iter([4, 4, 4, 4, 3, 1, 4, "error", 1])

    def points(id):
        value = float(next(answers))
        return {"points": value, "reason": f"It got {value:g}."}

    points.metric = g.Metric("points", 0, 5)
    job = {"data": ROWS[:1], "evaluators": {"p": points}, "repeats": 3, "concurrency": 1}
    old = g.evaluate(**job)
    [row] = g.compare(old, g.evaluate(**job)).worst_rows
    assert (row.candidate["outputs.p.points"], row.reasons) == (1, {"p.points": "It got 1."})
    with pytest.warns(g.GradewellWarning, match=r"1 of 1 rows. The commonest cause \(1 repeat\)"):
        [row] = g.compare(old, g.evaluate(**job)).worst_rows
    assert "could not convert string to float" in row.reasons["p.points"]


def test_a_rows_errors_come_in_the_order_of_the_evaluators():
    result = g.evaluate(data=ROWS, evaluators={"z": lambda id: 1 / id, "a": lambda id: 2 / id})
    with pytest.raises(AssertionError, match="Row 1: z failed"):
        assert_gates(result, "errors<=0")


def test_nested_columns_are_found_in_any_row_listed_and_written_out_for_people(gradewell):
    rows = [{"item": row | ({"label": row["id"]} if row["id"] else {})} for row in ROWS]
    result = g.evaluate(data=rows, evaluators={"size": lambda item: {"size": item["id"]}})
    assert g.calibrate(result, labels="item.label").labelled == 11
    with pytest.raises(
        g.InputError, match=r"columns are: item, item\.id, item\.query, item\.response"
    ):
        g.calibrate(result, labels="label")
    with pytest.raises(AssertionError, match=r"response: Answer 0"):
        assert_gates(result, "size>=9")
    gradewell("calibrate", "--draw", 12)
    with Path("to-label.csv").open(encoding="utf-8-sig", newline="") as file:
        drawn = {row["row"]: row["item"] for row in csv.DictReader(file)}
    assert drawn["1"] == "id: 0\nquery: Question 0?\nresponse: Answer 0."
