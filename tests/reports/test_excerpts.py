import pytest

from gradewell import F1ScoreEvaluator, compare, evaluate
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from gradewell.testing import assert_gates

SHEET = [
    {
        "Topic": "docks",
        "User question": f"Dock {n}?",
        "Old": "At nine",
        "New": "Never",
        "Key": "At nine",
    }
    for n in range(3)
]


def scored(response, target=None, **more):
    mapping = {"response": response, "ground_truth": "${data.Key}", **more}
    return evaluate(
        data=SHEET,
        target=target,
        evaluators={"f1": F1ScoreEvaluator()},
        evaluator_config={"default": {"column_mapping": mapping}},
    )


def bot():
    return {"sources": "a list", "said": "At ten"}


@pytest.mark.parametrize(
    ("options", "asked", "response"),
    [
        ({"response": "${data.New}"}, "Dock 0?", "Never"),
        ({"response": "${data.New}", "query": "${data.Topic}"}, "docks", "Never"),
        ({"response": "${target.said}", "target": bot}, "Dock 0?", "At ten"),
        ({"response": "${data.Old}", "target": bot}, "Dock 0?", "At nine"),
    ],
)
def test_a_row_is_shown_by_the_texts_that_were_mapped(options, asked, response):
    result = scored(**options)
    with Store() as store:
        view = next(StoredRun.find(store, result.run_id).views())
    assert (view.asked.text, view.response.text) == (asked, response)


def test_comparisons_and_gates_quote_each_runs_own_response():
    old, new = scored("${data.Old}"), scored("${data.New}")
    comparison = compare(old, new)
    assert comparison.pairing.by == 'the column "User question"'
    worst = comparison.worst_rows[0]
    assert (worst.query, worst.responses) == ("Dock 0?", ("At nine", "Never"))
    with pytest.raises(AssertionError, match="Never"):
        assert_gates(new, "f1>=0.5")


def test_another_column_is_not_called_the_query():
    data = [{"response": "No", "ground_truth": "At nine"}]
    with pytest.raises(AssertionError, match=r"ground_truth: At nine\s+response: No") as failure:
        assert_gates(evaluate(data=data, evaluators={"f1": F1ScoreEvaluator()}), "f1>=0.5")
    assert "query" not in str(failure.value)
