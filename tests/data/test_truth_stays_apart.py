"""No alias or mapping may make an evaluator compare a value with itself."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gradewell import F1ScoreEvaluator, evaluate
from gradewell._cli.commands import app
from gradewell._core.errors import InputError

ROWS = [{"question": "Capital of Peru?", "answer": "Lima"}]


def exact(said, truth):
    return {"type": "string_check", "input": said, "reference": truth, "operation": "eq"}


@pytest.mark.parametrize("rows", [ROWS, [{"item": row} for row in ROWS]])
def test_a_truth_mapped_by_its_bare_name_is_the_column_not_the_targets_output(write_rows, rows):
    Path("bot.py").write_text("def ask(question): return {'answer': 'Quito'}", encoding="utf-8")
    definition = {
        "data": str(write_rows(rows)),
        "target": "bot.py:ask",
        "map": {"ground_truth": "answer", "city": "answer"},
        "evaluators": {
            "f1_score": {},
            "exact": exact("{{sample.output_text}}", "{{item.city}}"),
        },
    }
    Path("eval.yaml").write_text(json.dumps(definition), encoding="utf-8")
    metrics = json.loads(CliRunner().invoke(app, ["run", "eval.yaml", "--json"]).stdout)["metrics"]
    assert (metrics["f1_score.f1_score"], metrics["exact.score"]) == (0, 0)


@pytest.mark.parametrize(
    "evaluator",
    [
        F1ScoreEvaluator(),
        exact("{{sample.output_text}}", "{{item.ground_truth}}"),
        exact("{{item.response}}", "{{item.ground_truth}}"),
    ],
)
def test_a_column_mapped_as_the_truth_is_not_also_the_response(evaluator):
    config = {"default": {"column_mapping": {"ground_truth": "${data.answer}"}}}
    with pytest.raises(InputError, match='no column "response"'):
        evaluate(data=ROWS, evaluators={"e": evaluator}, evaluator_config=config)


def test_an_evaluator_that_takes_answer_and_response_gets_two_values():
    result = evaluate(
        data=ROWS,
        target=lambda question: {"response": "Quito"},
        evaluators={"e": lambda answer, response: {"both": f"{answer} {response}"}},
    )
    assert result["rows"][0]["outputs.e.both"] == "Lima Quito"


def test_a_default_does_not_stand_in_for_an_output_that_is_mapped_wrongly():
    with pytest.raises(InputError, match='returns no "category"'):
        evaluate(
            data=ROWS,
            target=lambda question: {"kind": "Quito"},
            evaluators={"e": lambda answer, prediction="Lima": answer == prediction},
            evaluator_config={"e": {"column_mapping": {"prediction": "${target.category}"}}},
        )


@pytest.mark.parametrize("target", [None, lambda question: 1 / 0])
@pytest.mark.filterwarnings("ignore::gradewell._core.errors.GradewellWarning")
def test_a_graders_failed_row_keeps_its_type_and_name(target):
    grader = exact("{{sample.output_text}}", "{{item.truth}}")
    rows = [{"question": "q", "response": "a", "truth": None}]
    [row] = evaluate(data=rows, target=target, evaluators={"e": grader})["rows"]
    told = [row[f"outputs.e.{key}"] for key in ("type", "name", "score")]
    assert told == ["string_check", "e", None]
