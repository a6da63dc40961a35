import dataclasses
import functools
import sys

import pytest

from gradewell import F1ScoreEvaluator, GradewellWarning, Metric, evaluate

ROWS = [{"response": "ab", "ground_truth": "ab"}, {"response": "abcd", "ground_truth": "x"}]


def run(evaluator):
    return evaluate(data=ROWS, evaluators={"e": evaluator})


async def async_length(response):
    return {"n": len(response)}


class Length:
    def __call__(self, *, answer, **anything):
        return {"n": len(answer)}


class AsyncLength:
    async def __call__(self, response, /):
        return {"n": len(response)}


@dataclasses.dataclass
class Count:
    n: int


@pytest.mark.parametrize(
    "evaluator",
    [
        async_length,
        Length(),
        AsyncLength(),
        lambda response: Count(len(response)),
        lambda **row: {"n": len(row["response"])},
        lambda response, absent=1: {"n": len(response) * absent},
        functools.partial(lambda response, key: {key: len(response)}, key="n"),
    ],
)
def test_any_callable_is_an_evaluator(evaluator):
    assert run(evaluator)["metrics"] == {"e.n": 3}


@pytest.mark.parametrize(
    ("returned", "cell", "mean"),
    [
        (True, True, 1),
        ("good", "good", None),
        ((1, 2), [1, 2], None),
        (None, None, None),
    ],
)
def test_a_bare_value_is_called_output(returned, cell, mean):
    result = run(lambda response: returned)
    assert result["rows"][0]["outputs.e.output"] == cell
    assert result["metrics"].get("e.output") == mean


def test_aggregate_adds_metrics():
    class Longest(Length):
        def __aggregate__(self, results):
            return {"most": max(result["n"] for result in results)}

    assert run(Longest())["metrics"] == {"e.n": 3, "e.most": 4}


def test_a_declared_metric_gives_verdicts():
    class Short(Length):
        metric = Metric("n", low=0, threshold=3, higher_is_better=False)

    result = run(Short())
    assert [row["outputs.e.n_result"] for row in result["rows"]] == ["pass", "fail"]
    assert result["metrics"] == {"e.n": 3, "e.n_passed": 0.5, "e.binary_aggregate": 0.5}


def test_a_value_outside_a_declared_range_is_an_error():
    class Bounded(Length):
        metric = Metric("n", low=0, high=3)

    with pytest.warns(GradewellWarning, match="n runs from 0 to 3, but got 4"):
        result = run(Bounded())
    assert result["metrics"] == {"e.n": 2}
    assert result["rows"][1]["outputs.e.n"] is None


def test_exiting_fails_only_that_row():
    with pytest.warns(GradewellWarning, match="SystemExit"):
        result = run(lambda response: 1 if response == "ab" else sys.exit(3))
    assert result["metrics"] == {"e.output": 1}


def test_a_subclass_of_a_built_in_has_its_own_call_used():
    class Percent(F1ScoreEvaluator):
        def __call__(self, **row):
            return {"percent": 100 * super().__call__(**row)["f1_score"]}

    assert run(Percent())["metrics"] == {"e.percent": 50}
