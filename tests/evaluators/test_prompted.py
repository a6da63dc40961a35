import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import gradewell as g
from gradewell import InputError, RowError
from gradewell._cli.commands import app
from gradewell._evaluators.catalog import evaluator_class
from gradewell._evaluators.prompted import build_prompty_evaluator
from gradewell._models.connection import resolve_connection
from gradewell.testing import Odds, ScriptedJudge

RUBRICS = ["groundedness", "relevance", "coherence", "fluency", "similarity", "retrieval"]
ROW = {"query": "When?", "response": "At nine.", "context": ["A", "B"], "ground_truth": "Nine."}
TALK = [
    {"role": "user", "content": "When?"},
    {"role": "assistant", "content": "BAD", "context": "BAD", "ground_truth": "Nine."},
    {"role": "user", "content": "Where?"},
    {"role": "assistant", "content": "Here.", "context": "Here.", "ground_truth": "Here."},
]
SCALE = "metadata: {metric: rudeness, range: [0, 10], threshold: 2, higher_is_better: false}"


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write(front_matter="", body="Rate: {{ response }}"):
    path = Path("tone.prompty")
    path.write_text(f"---\n{front_matter}\n---\n{body}", encoding="utf-8")
    return path


def build(judge, path, **options):
    return build_prompty_evaluator(path, options, lambda _: resolve_connection(judge.model_config))


@pytest.mark.parametrize("name", RUBRICS)
def test_a_copied_rubric_scores_as_the_built_in_one_does(judge, name):
    assert f"-e {name}.prompty" in cli("evaluators", "copy", name).stdout
    copy, original = (
        build(judge, Path(f"{name}.prompty")),
        evaluator_class(name)(judge.model_config),
    )
    assert copy.config == original.config
    for row in (ROW, {"conversation": {"messages": TALK}}):
        assert copy(**row) == original(**row)
    bodies = [json.dumps(request.body) for request in judge.requests]
    assert [bodies.count(body) for body in bodies] == [2] * 6


def test_copying_never_overwrites():
    path = write()
    before = path.read_bytes()
    for arguments, message in [
        (["fluency", path], "exists already"),
        (["fluency", "notes.txt"], "must end in .prompty"),
        (["rouge"], "has no rubric"),
    ]:
        refused = cli("evaluators", "copy", *arguments)
        assert (refused.exit_code, message in refused.stderr) == (2, True)
    assert path.read_bytes() == before


def test_a_file_is_an_evaluator_on_the_command_line(judge, write_rows):
    data = write_rows([{"response": "Good."}, {"response": "BAD"}])
    run = cli("run", data, "-e", write(), "--judge", "m", "--judge-url", judge.url, "--json")
    assert json.loads(run.stdout)["metrics"]["tone.score"] == 3.5


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" 4\n", {"score": 4}),
        ("<think>Not 2.</think>4", {"score": 4}),
        ({"score": "4", "explanation": "Kind."}, {"score": 4, "explanation": "Kind."}),
        ({"warm": 1, "clear": 0.5, "id": "7"}, {"warm": 1, "clear": 0.5, "id": "7"}),
    ],
)
def test_the_numbers_of_a_reply_are_its_metrics(judge, reply, expected):
    judge.script = reply
    evaluator = build(judge, write())
    assert evaluator(response="Hi.") == expected
    metrics = g.evaluate(data=[ROW], evaluators={"t": evaluator})["metrics"]
    assert metrics == {f"t.{k}": v for k, v in expected.items() if not isinstance(v, str)}


@pytest.mark.parametrize("reply", ["Three or 4.", {"reason": "Kind."}, {"score": "n/a", "n": 1}])
def test_an_unreadable_reply_is_an_error(judge, reply):
    judge.script = reply
    with pytest.raises(RowError, match="unreadable"):
        build(judge, write())(response="Hi.")
    assert len(judge.requests) == 2


def test_a_declared_scale_decides_the_verdict_and_is_never_clamped(judge):
    judge.script = [11, 3, 11]
    evaluator = build(judge, write(SCALE))
    result = evaluator(response="Hi.")
    assert (result["rudeness"], result["rudeness_result"]) == (3, "fail")
    assert result["rudeness_reason"] == "The script gave a score of 3."
    with pytest.raises(RowError, match="out_of_range"):
        evaluator(response="Hi.")


def test_options_win_over_the_metadata_and_are_kept_for_resuming(judge):
    evaluator = build(judge, write(SCALE), threshold=5)
    assert evaluator(response="Hi.")["rudeness_result"] == "pass"
    assert evaluator.definition == {
        "use": str(Path("tone.prompty").resolve()),
        "threshold": 5,
        "judge": judge.model_config,
    }


def test_a_replaced_rubric_brings_its_scale(judge):
    judge.script = 9
    result = g.FluencyEvaluator(judge.model_config, rubric=write(SCALE))(response="Hi.")
    assert (result["fluency"], result["fluency_result"]) == (9, "fail")


def test_a_conversation_is_the_mean_of_its_turns_unless_one_fails(judge):
    evaluator = build(judge, write())
    assert evaluator(conversation=TALK)["score"] == 3.5
    judge.script = lambda request: "?" if "BAD" in request.text else {"warm": 1}
    with pytest.warns(g.GradewellWarning, match="failed on 1 of 2"):
        result = g.evaluate(data=[{"conversation": TALK}, ROW], evaluators={"t": evaluator})
    assert "turn 1" in result["rows"][0]["outputs.t.error"]
    assert result.summary["t.warm"].n == 1


def test_a_list_that_the_template_loops_over_stays_a_list(judge):
    path = write(body="{% for turn in history %}<{{ turn.content }}>{% endfor %}{{ response }}")
    build(judge, path)(history=TALK[:2], response="!")
    assert judge.requests[0].text == "<When?><BAD>!"


def test_an_example_is_never_graded_in_place_of_the_row(judge):
    evaluator = build(judge, write("inputs: {response: {default: An example.}}"))
    with pytest.raises(RowError, match="response is missing"):
        evaluator(response=None)
    assert not judge.requests


def test_the_judge_of_the_run_wins_over_the_model_of_the_file(judge, monkeypatch):
    path = write(f"model: {{id: own, connection: {{endpoint: '{judge.url}', apiKey: k}}}}")
    evaluator = build_prompty_evaluator(path, {}, resolve_connection)
    assert evaluator.connections[0].model == "own"
    assert evaluator.definition == {"use": str(path.resolve())}
    assert build(judge, path).connections[0].model == "scripted-judge"
    monkeypatch.setenv("GRADEWELL_JUDGE", "keyless")
    with pytest.raises(InputError, match="needs a key"):
        build_prompty_evaluator(path, {}, resolve_connection)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treshold": 1}, 'Did you mean "threshold"'),
        ({"threshold": 11}, "from 0 to 10"),
        ({"range": [5, 1]}, "is empty"),
        ({"range": 5}, "range"),
    ],
)
def test_a_wrong_option_is_named(judge, options, message):
    with pytest.raises(InputError, match=message):
        build(judge, write(SCALE), **options)


def test_a_rubric_of_the_built_in_form_can_be_weighted():
    cli("evaluators", "copy", "fluency")
    with ScriptedJudge(lambda request: Odds({4: 0.75, 5: 0.25})) as judge:
        weighted = build(judge, Path("fluency.prompty"), weighted=True)
        assert weighted(response="Hi.")["fluency"] == 4.25
        with pytest.raises(InputError, match="cannot be weighted"):
            build(judge, write(SCALE), weighted=True)


def test_the_advice_for_a_copied_pairwise_rubric_works(judge, write_rows):
    data = write_rows([ROW | {"baseline": ROW["response"]}])
    entry = cli("evaluators", "copy", "pairwise").stdout.splitlines()[2]
    Path("eval.yaml").write_text(f"data: {data}\nevaluators:\n{entry}")
    run = cli("run", "eval.yaml", "--judge", "m", "--judge-url", judge.url, "--json")
    assert json.loads(run.stdout)["metrics"]["pairwise.win_rate"] == 0.5


def test_a_file_s_ending_may_be_in_capitals(judge):
    judge.script = 3
    file = write(SCALE).rename("TONE.PROMPTY")
    entry = {"use": str(file), "judge": judge.model_config}
    result = g.evaluate(data=[ROW], evaluators={"tone": entry})
    assert result["rows"][0]["outputs.tone.rudeness"] == 3
    assert "Rate: At nine." in judge.requests[0].text
