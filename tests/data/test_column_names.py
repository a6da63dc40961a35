"""Columns under other tools' names, and our own exported rows as data."""

import pandas as pd
import pytest

from gradewell import GradewellWarning, GroundednessEvaluator, evaluate
from gradewell._data.input_names import guess_roles, is_doubtful

PASSAGES = ["Kyiv is the capital.", "It's on the Dnipro."]
OURS = {"query": "Capital?", "response": "Kyiv city", "context": PASSAGES, "ground_truth": "Kyiv"}
RAGAS = ("user_input", "response", "retrieved_contexts", "reference")
DEEPEVAL = ("input", "actual_output", "retrieval_context", "expected_output")
CONTAINS = {
    "type": "string_check",
    "operation": "like",
    "input": "{{sample.output_text}}",
    "reference": "{{item.ground_truth}}",
}


def run(data, judge, **options):
    """The run's figures, and what its judge was asked."""
    evaluators = {"f1": "f1_score", "g": GroundednessEvaluator(judge.model_config), "c": CONTAINS}
    result = evaluate(data=data, evaluators=evaluators, cache=False, **options)
    return result["metrics"], judge.requests[-1].text


@pytest.mark.parametrize("names", [RAGAS, DEEPEVAL])
@pytest.mark.parametrize("as_csv", [False, True])
def test_other_tools_columns_give_the_same_run_and_it_says_so(names, as_csv, judge):
    data = [dict(zip(names, OURS.values(), strict=True)) | {"context": None}]
    if as_csv:
        pd.DataFrame(data).to_csv(data := "data.csv", index=False)
    with pytest.warns(GradewellWarning, match=f'ground_truth from "{names[3]}"'):
        theirs = run(data, judge)
    assert theirs == run([OURS], judge)


def test_a_target_gets_the_question_and_its_answer_is_scored(judge):
    def app(query):
        return {"response": f"{query} Kyiv"}

    with pytest.warns(GradewellWarning, match='query from "input"'):
        theirs = run([dict(zip(DEEPEVAL, OURS.values(), strict=True))], judge, target=app)
    assert theirs == run([OURS], judge, target=app)


def test_a_column_of_the_inputs_own_name_wins(judge):
    others = dict.fromkeys(("reference", "input", "actual_output", "contexts"), "BAD")
    assert run([others | OURS], judge) == run([OURS], judge)


@pytest.mark.parametrize("file", ["rows.jsonl", "rows.csv"])
@pytest.mark.parametrize("target", [None, lambda query: "Kyiv, I think"])
def test_exported_rows_are_data(file, target, judge):
    first = run([OURS], judge, target=target, output_path=file)
    with pytest.warns(GradewellWarning, match='query from "inputs.query"'):
        assert run(file, judge) == first


@pytest.mark.parametrize(
    ("columns", "response", "truth", "doubted"),
    [
        (["Question", "True answer", "Bot answer"], "Bot answer", "True answer", True),
        (["Bot said", "Correct answer"], "Bot said", "Correct answer", True),
        (["category", "result"], "result", None, True),
        (["question", "answer"], "answer", None, True),
        (["question", "answer", "ground_truth"], "answer", "ground_truth", False),
        (list(DEEPEVAL), "actual_output", "expected_output", False),
        (["inputs.response", "outputs.response"], "outputs.response", None, False),
    ],
)
def test_the_truth_is_never_guessed_as_the_response(columns, response, truth, doubted):
    roles = guess_roles(columns, has_responses=True)
    assert (roles["response"], roles.get("ground_truth")) == (response, truth)
    assert is_doubtful("response", response, columns) == doubted
