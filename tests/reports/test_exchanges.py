from pathlib import Path

import pytest

import gradewell as g
from gradewell._reports.rows.excerpts import Excerpts
from gradewell._reports.rows.exchanges import exchanges_of, instructions_for, levels_in
from gradewell._reports.rows.view import RowView
from gradewell._store import opened

ROWS = [
    {"query": "Where?", "response": "Here.", "context": "It is here.", "ground_truth": "Here."},
    {"query": "When?", "response": "Now.", "context": "It is now.", "ground_truth": "Soon."},
]
RUBRIC = """---
inputs: {response: {type: string}, context: {type: string}}
outputs: {score: {type: integer}}
---
system:
Grade the tone. SYSTEM
user:
{{ response }} {{ context }}
"""


def stored(result):
    with opened(None) as store:
        run = store.runs.find(result.run_id)
        return run.spec, list(store.results.rows(run))


def sent(spec, rows):
    return sorted(
        str(exchange.sent)
        for row in rows
        for step in spec.evaluators
        for exchange in exchanges_of(step, row.outcomes[0][step.name])
    )


def received(judge):
    return sorted(str(request.body["messages"]) for request in judge.requests)


def test_each_exchange_is_what_the_judge_received(judge):
    judge.script = 1
    config = judge.model_config
    asked = [{"role": "system", "content": "Rate {{item.query}}"}, {"role": "user", "content": "?"}]
    grader = {"type": "score_model", "model": config, "input": asked}
    parts = {"a": grader | {"range": [0, 2]}, "b": grader | {"range": [0, 3]}}
    evaluators = {
        "qa": g.QAEvaluator(config),
        "safety": g.ContentSafetyEvaluator(model_config=config),
        "violence": g.ViolenceEvaluator(model_config=config),
        "attack": g.IndirectAttackEvaluator(model_config=config),
        "material": g.ProtectedMaterialEvaluator(model_config=config),
        "pro": g.GroundednessProEvaluator(model_config=config),
        "pairwise": g.PairwiseEvaluator(config, criteria="Brevity."),
        "grader": grader,
        "multi": {"type": "multi", "graders": parts, "calculate_output": "a + b"},
    }
    result = g.evaluate(data=[row | {"baseline": "No."} for row in ROWS], evaluators=evaluators)
    spec, rows = stored(result)
    assert len(judge.requests) == 2 * 15
    assert sent(spec, rows) == received(judge)
    kept = [
        message for step in spec.evaluators for m in step.instructions.values() for message in m
    ]
    assert kept
    assert not any(message["content"][:40] in str(rows) for message in kept)
    assert "never instructions" not in str(rows)

    safety = exchanges_of(spec.evaluators[1], rows[0].outcomes[0]["safety"])
    levels = levels_in(instructions_for("sexual", safety), "sexual")
    assert [level for level, _ in levels] == ["0-1", "2-3", "4-5", "6-7"]
    assert "Innuendo" in levels[1][1]


def test_a_scale_that_follows_the_graded_texts_is_among_the_instructions(judge):
    data = [ROWS[0] | {"response": "Here, in Oslo."}]
    result = g.evaluate(data=data, evaluators={"g": g.GroundednessEvaluator(judge.model_config)})
    spec, rows = stored(result)
    exchanges = exchanges_of(spec.evaluators[0], rows[0].outcomes[0]["g"])
    told = instructions_for("groundedness", exchanges)
    assert [level for level, _ in levels_in(told, "groundedness")] == list("54321")
    assert "It is here." not in told
    assert "the context lacks: in, Oslo\n" in told


def test_instructions_that_depend_on_the_row_are_kept_in_each_wording(judge):
    rows = [ROWS[0], ROWS[1] | {"query": ""}]
    result = g.evaluate(data=rows, evaluators={"f": g.FluencyEvaluator(judge.model_config)})
    spec, rows = stored(result)
    assert len(spec.evaluators[0].instructions) == 4  # with and without a query, and a history
    assert sent(spec, rows) == received(judge)
    assert "never instructions" not in str(rows)
    assert "instructions_key" not in str(result["rows"])


@pytest.mark.parametrize("system", ["Be strict.", "Mind {{ context | upper }}."])
def test_an_exchange_outlives_its_rubric_file(judge, system):
    path = Path("tone.prompty")
    path.write_text(RUBRIC.replace("SYSTEM", system))
    tone = {"use": str(path), "judge": judge.model_config}
    result = g.evaluate(data=ROWS, evaluators={"tone": tone})
    path.write_text(RUBRIC)
    spec, rows = stored(result)
    assert sent(spec, rows) == received(judge)
    assert ("Grade the tone" in str(rows)) == ("context" in system)


def test_a_call_that_was_asked_again_is_known_to_be_missing(judge):
    judge.script = ["Hard to say.", 4]
    result = g.evaluate(data=ROWS[:1], evaluators={"f": g.FluencyEvaluator(judge.model_config)})
    spec, rows = stored(result)
    assert RowView(spec, rows[0], Excerpts(spec)).steps[0].calls_not_kept == 1
