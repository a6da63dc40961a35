from pathlib import Path

import pytest

from gradewell import evaluate, load_flow
from gradewell._core.errors import GradewellWarning
from gradewell.testing import Fault, ScriptedJudge

ROWS = [{"question": "When is the ferry?"}]
PROMPT = """---
model:
  parameters: {max_tokens: 5}
inputs:
  question: {type: string, default: A sample}
---
user:
{{question}}
"""
JSON_MODE = {"response_format": {"type": "json_object"}}


def load(model, parameters=None):
    Path("desk.prompty").write_text(PROMPT, encoding="utf-8")
    options = {"configuration": model.model_config, "parameters": parameters or {}}
    return load_flow("desk.prompty", model=options)


@pytest.mark.parametrize("parameters", [None, JSON_MODE])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_reply_that_its_own_cap_cuts_off_is_the_output(parameters, is_wrapped):
    with ScriptedJudge([Fault.cut_off("At half"), "At half past two."]) as model:
        desk = load(model, parameters)
        target = (lambda question: desk(question=question)) if is_wrapped else desk
        [row] = evaluate(data=ROWS, target=target)["rows"]
    assert row["outputs.output"] == "At half"
    assert [request.body["max_tokens"] for request in model.requests] == [5]
    assert "When is the ferry?" in model.requests[0].text


def test_broken_json_gets_no_second_chance():
    with (
        ScriptedJudge(["At two.", {"time": 2}]) as model,
        pytest.warns(GradewellWarning, match="EVERY ROW.*unreadable"),
    ):
        [row] = evaluate(data=ROWS, target=load(model, JSON_MODE))["rows"]
    assert "outputs.time" not in row
    assert len(model.requests) == 1


def test_the_file_can_be_named_as_the_target():
    with ScriptedJudge("At two.") as model:
        load(model)
        target = {"use": "desk.prompty", "model": model.model_config}
        [row] = evaluate(data=ROWS, target=target)["rows"]
    assert (row["outputs.output"], model.requests[0].text) == ("At two.", "When is the ferry?")


def test_asking_the_files_sample_question_gets_a_warning(judge):
    with pytest.warns(GradewellWarning, match='no "question".*A sample'):
        evaluate(data=[{"ask": "When is the ferry?"}], target=load(judge))
