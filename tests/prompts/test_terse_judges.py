"""Prompty judges as people write them: with inputs to spare, and room for one token."""

import json
from pathlib import Path

import pytest

from gradewell import evaluate, load_flow
from gradewell.testing import Fault, ScriptedJudge

ROW = {"question": "Is it far?", "answer": "Two stops."}


def write(scale="1 to 5", cap=1):
    Path("neat.prompty").write_text(
        f"---\nmodel: {{parameters: {{max_tokens: {cap}}}}}\n"
        "inputs: {question: {type: string}, answer: {type: string}}\n---\n"
        f"system:\nRate its neatness from {scale}.\nuser:\n{{{{answer}}}}"
    )


def score(gradewell, data, judge):
    url = judge.model_config["base_url"]
    gradewell(
        "run", data, "-e", "neat.prompty", "--judge", "m", "--judge-url", url, "-o", "o.jsonl"
    )
    return json.loads(Path("o.jsonl").read_text())["outputs.neat.score"]


@pytest.mark.parametrize("row", [ROW, {"answer": "Two stops."}])
def test_an_input_that_the_template_never_uses_is_not_needed(gradewell, write_rows, row):
    write()
    with ScriptedJudge("4") as judge:
        assert score(gradewell, write_rows([row]), judge) == 4
        target = load_flow("neat.prompty", model={"configuration": judge.model_config})
        assert evaluate(data=[row], target=target)["rows"][0]["outputs.output"] == "4"


@pytest.mark.parametrize(
    ("scale", "cap", "first", "expected", "calls"),
    [
        ("1 to 5", 1, "4", 4, 1),
        ("1 to 5", 1, "1", 1, 1),
        ("1 to 5", 2, " 4", 4, 1),
        ("0 or 1", 1, "0", 0, 1),
        ("1 to 10", 1, "7", 7, 1),
        ("1 (untidy) to 10", 1, "1", 10, 2),
        ("0-100", 1, "8", 10, 2),
        ("0 to 1", 1, "0", 10, 2),
        ("1 to 5", 2, "4.", 10, 2),
        ("1 to 5", 1, "The", 10, 2),
        ("1 to 5", 200, "4", 10, 2),
    ],
)
def test_a_bare_verdict_at_the_cap_is_whole_unless_it_may_go_on(
    gradewell, write_rows, scale, cap, first, expected, calls
):
    write(scale, cap)
    with ScriptedJudge([Fault.cut_off(first), "10"]) as judge:
        assert score(gradewell, write_rows([ROW]), judge) == expected
    assert len(judge.requests) == calls
