"""A stored run as data, and several targets in one call."""

import json
import warnings
from pathlib import Path

import pytest

from gradewell import F1ScoreEvaluator, FluencyEvaluator, InputError, evaluate
from gradewell._store import Store
from gradewell.testing import ScriptedJudge

ROWS = [{"prompt": f"word{n}", "ground_truth": f"word{n - n % 2}"} for n in range(12)]
BY_PROMPT = {"default": {"column_mapping": {"query": "${data.prompt}"}}}
F1 = {"f1": F1ScoreEvaluator()}


@pytest.fixture
def app():
    def echo(query):
        echo.calls += 1
        return {"response": query, "call": echo.calls}

    echo.calls = 0
    return echo


@pytest.fixture
def batch(app):
    return evaluate(data=ROWS, target=app, evaluator_config=BY_PROMPT)


def test_a_batch_run_only_collects_outputs(batch):
    assert batch["metrics"] == {}
    assert [row["outputs.response"] for row in batch["rows"]] == [row["prompt"] for row in ROWS]


@pytest.mark.parametrize(
    "naming", [lambda r: r, lambda r: f"run:{r.run_id}", lambda r: "run:latest"]
)
def test_adding_a_metric_never_calls_the_app(batch, app, naming):
    result = evaluate(data=naming(batch), evaluators=F1)
    assert result["metrics"]["f1.f1_score"] == 0.5
    assert app.calls == len(ROWS)


def test_outputs_and_columns_can_both_be_mapped_and_the_default_mapping_carries_over(batch):
    mapping = {"given": "${run.outputs.response}", "truth": "${data.ground_truth}"}
    result = evaluate(
        data=batch,
        evaluators={"same": lambda query, given, truth: query == given == truth},
        evaluator_config={"same": {"column_mapping": mapping}},
    )
    assert result["metrics"] == {"same.output": 0.5}


@pytest.mark.parametrize("choice", [{"limit": 3}, {"sample": 5}])
def test_some_of_the_rows_keep_their_own_outputs(batch, choice):
    rows = evaluate(data=batch, evaluators=F1, **choice)["rows"]
    assert len(rows) == next(iter(choice.values()))
    assert all(row["outputs.response"] == row["inputs.prompt"] for row in rows)


def test_each_repeat_keeps_its_own_output(app):
    first = evaluate(data=ROWS, target=app, evaluator_config=BY_PROMPT, repeats=2)
    again = evaluate(data=first, evaluators=F1)
    assert [row["outputs.call"] for row in again["rows"]] == [
        row["outputs.call"] for row in first["rows"]
    ]


@pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")
def test_a_row_on_which_the_app_failed_stays_an_error():
    first = evaluate(data=ROWS[:2], target=lambda prompt: {"word0": "word0"}[prompt])
    estimate = evaluate(data=first, evaluators=F1).summary["f1.f1_score"]
    assert (estimate.value, estimate.n, estimate.errors) == (1, 1, 1)


def test_a_wrong_output_name_is_refused_before_any_call(batch, judge):
    with pytest.raises(InputError, match='returns no "reply"'):
        evaluate(
            data=batch,
            evaluators={"f": FluencyEvaluator(judge.model_config)},
            evaluator_config={"f": {"column_mapping": {"response": "${run.outputs.reply}"}}},
        )
    assert not judge.requests


def test_the_new_run_resumes_after_the_earlier_one_is_deleted(batch, judge):
    fluency = {"f": FluencyEvaluator({"model": "m", "base_url": judge.url})}
    with warnings.catch_warnings(action="ignore"):
        paused = evaluate(data=batch, evaluators=fluency, token_budget=300, sample=8)
    assert paused.status == "paused"
    with Store() as store:
        store.runs.delete(store.runs.find(batch.run_id))
    assert evaluate(resume=paused.run_id, token_budget=10**6).summary["f.fluency"].n == 8


def test_several_models_and_prompts_give_one_run_each():
    def reply(request):
        return f"{request.body['model']} {request.body['messages'][0]['content']}"

    with ScriptedJudge(reply) as server:
        results = evaluate(
            data=iter([{"query": "Hi"}]),
            target={"model": ["a", "b"], "system": ["x", "y"], "base_url": server.url},
            evaluation_name="try",
            output_path="out.json",
        )
    assert [r["rows"][0]["outputs.response"] for r in results] == ["a x", "a y", "b x", "b y"]
    assert json.loads(Path("out-4.json").read_text())["run_id"] == results[3].run_id
    with Store() as store:
        assert store.runs.find("try [b, system 1]").id == results[2].run_id


def test_every_target_is_checked_before_the_first_is_run(app):
    with pytest.raises(InputError, match="absent"):
        evaluate(data=ROWS, target=[app, lambda absent: ""], evaluator_config=BY_PROMPT)
    assert app.calls == 0
