"""A Python function as a model."""

import asyncio
import json
import time
from pathlib import Path

import pytest

from gradewell import CoherenceEvaluator, InputError, ModelTarget, evaluate
from gradewell._models.scope import CallScope
from tests.models.asking import ask, ask_all, request

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

ROWS = [{"query": "Why?", "response": f"Because of {n}."} for n in range(3)]
MODELS = """
def judge(messages):
    return '{"reason": "Fine.", "score": %d}'

async def shout(messages):
    return messages[-1]["content"].upper()
"""


def verdict(score):
    return json.dumps({"reason": "Fine.", "score": score})


def scores(function, **options):
    result = evaluate(data=ROWS, evaluators={"c": CoherenceEvaluator(function)}, **options)
    return [row.get("outputs.c.coherence") for row in result["rows"]]


def test_it_is_asked_for_the_schema_in_the_prompt():
    seen = []

    async def judge(messages):
        seen.extend(messages)
        return verdict(4)

    scope = CallScope()
    assert ask(judge, scope=scope) == 4
    assert [each["role"] for each in seen] == ["system", "user"]
    assert '"enum": [1, 2, 3, 4, 5]' in seen[0]["content"]
    assert (scope.usage.calls, scope.usage.completion_tokens) == (1, 8)


def test_its_verdicts_are_cached_by_its_code_and_arguments():
    calls = []

    def giving(score):
        def judge(messages):
            calls.append(score)
            return verdict(score)

        return judge

    assert scores(giving(4)) == scores(giving(4)) == [4, 4, 4]
    assert scores(giving(2)) == [2, 2, 2]
    assert scores(lambda messages: verdict(1)) == [1, 1, 1]
    assert scores(lambda messages: verdict(3)) == [3, 3, 3]
    assert calls == [4, 4, 4, 2, 2, 2]


@pytest.mark.short_deadline
def test_what_goes_wrong_in_it_is_that_rows_error():
    def judge(messages):
        match messages[-1]["content"]:
            case "raise":
                raise ValueError("no such model")
            case "hang":
                time.sleep(2)
            case "object":
                return {"score": 5}
        return verdict(4)

    asked = [request(text) for text in ("raise", "hang", "object", "fine")]
    *errors, score = ask_all(judge, asked, CallScope(timeout=0.5))
    assert [error.kind for error in errors] == ["exception", "timeout", "unreadable"]
    assert "ValueError: no such model" in errors[0].message
    assert score == 4


def test_one_that_always_raises_holds_up_no_row():
    errors = ask_all(lambda messages: 1 / 0, [request()] * 200)
    assert {error.kind for error in errors} == {"exception"}


@pytest.mark.parametrize(("concurrency", "most"), [(None, 10), (2, 2)])
def test_it_is_called_so_many_at_a_time(concurrency, most):
    inside, peaks = [], []

    def judge(messages):
        inside.append(1)
        peaks.append(len(inside))
        time.sleep(0.05)
        inside.pop()
        return verdict(4)

    assert ask_all(judge, [request()] * 40, CallScope(concurrency=concurrency)) == [4] * 40
    assert most // 2 < max(peaks) <= most


def test_a_budget_stops_it(gradewell, write_rows):
    Path("own.py").write_text(MODELS % 4)
    flags = ("-e", "coherence", "--judge", "own.py:judge", "--token-budget", 10)
    stopped = gradewell("run", write_rows(ROWS), *flags)
    assert (stopped.code, "has spent" in stopped.err) == (3, True)
    resumed = gradewell("resume", "--token-budget", 100_000, "--json")
    assert resumed.json["summary"]["coherence.coherence"]["n"] == 3


@pytest.mark.short_deadline
def test_an_async_judge_serves_an_async_evaluator_that_waits_for_it():
    async def judge(messages):
        await asyncio.sleep(0)
        return verdict(4)

    coherence = CoherenceEvaluator(judge)

    async def own(query, response):
        return {"score": coherence(query=query, response=response)["coherence"]}

    result = evaluate(data=ROWS, evaluators={"own": own}, timeout=3)
    assert [row.get("outputs.own.score") for row in result["rows"]] == [4, 4, 4]


def test_it_is_a_target():
    target = ModelTarget(lambda messages: repr(messages), system="Be brief.")
    [row] = evaluate(data=[{"query": "Why?"}], target=target, evaluators={})["rows"]
    sent = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    assert row["outputs.response"] == repr(sent)
    with pytest.raises(InputError, match="temperature would have no effect"):
        ModelTarget(lambda messages: "", temperature=0)
    with pytest.raises(InputError, match="must take one argument"):
        ModelTarget(lambda query, context: "")


@pytest.mark.parametrize("place", ["flags", "eval.yaml", "judge in toml", "connection"])
def test_it_is_named_from_where_it_is_written(place, gradewell, write_rows, monkeypatch):
    Path("app").mkdir()
    monkeypatch.setenv("GRADEWELL_CONFIG", "app/gradewell.toml")
    write_rows([{"query": "why?", "ground_truth": "WHY?"}], "app/data.jsonl")
    definition = {"data": "data.jsonl", "evaluators": ["coherence", "f1_score"]}
    definition["target"] = {"model": "own.py:shout"}
    if place == "eval.yaml":
        definition["judge"] = "own.py:judge"
    Path("app/eval.yaml").write_text(json.dumps(definition))
    settings = {
        "judge in toml": 'judge = "own.py:judge"',
        "connection": 'judge = "mine"\n[connections.mine]\nmodel = "own.py:judge"',
    }
    Path("app/gradewell.toml").write_text(settings.get(place, ""))
    flags = ["--judge", "app/own.py:judge", "--model", "app/own.py:shout"] * (place == "flags")
    for score in (4, 2):  # an edit is another judge
        Path("app/own.py").write_text(MODELS % score + "#" * score)
        summary = gradewell("run", "app/eval.yaml", *flags, "--json").json["summary"]
        assert summary["coherence.coherence"]["value"] == score
        assert summary["f1_score.f1_score"]["value"] == 1
