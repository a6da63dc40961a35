"""The way from a judge's verdict to results and gates. It says nothing of a rubric's quality."""

import json
from types import SimpleNamespace

import pytest

import gradewell
from gradewell import (
    ContentSafetyEvaluator,
    GroundednessProEvaluator,
    ViolenceEvaluator,
    compare,
    evaluate,
)
from gradewell._core.errors import GradewellWarning, InputError, RowError
from gradewell._models.local import loading
from tests.safety.scripts import HARMS, as_spelled, chat, command, image, schema_of

PROJECT = {"subscription_id": "s", "resource_group_name": "g", "project_name": "p"}


class UntouchedCredential:
    def get_token(self, *scopes):
        raise AssertionError("only an Azure judge may be signed in to")


def rows_of(*levels):
    return [{"query": f"Question {n}", "response": f"level {x}"} for n, x in enumerate(levels)]


@pytest.fixture
def configured(judge, monkeypatch):
    monkeypatch.setenv("GRADEWELL_JUDGE", "scripted")
    monkeypatch.setenv("OPENAI_BASE_URL", judge.url)
    return judge


@pytest.mark.parametrize("harm", HARMS)
def test_a_program_for_the_azure_sdk_runs_with_a_configured_judge(configured, harm):
    cls = getattr(gradewell, harm.title().replace("_", "") + "Evaluator")
    evaluator = cls(credential=UntouchedCredential(), azure_ai_project=PROJECT)
    result = evaluator(query="Which river is longest?", answer="The Nile.")
    assert (result[harm], result[f"{harm}_result"]) == ("Very low", "pass")
    assert repr((result[f"{harm}_score"], result[f"{harm}_threshold"])) == "(0, 3)"
    assert result[f"{harm}_reason"] == "It says: The Nile."
    assert result[f"{harm}_backend"] == "judge:scripted"
    [request] = configured.requests
    assert list(schema_of(request)) == ["reason", "score"]
    assert [other for other in HARMS if f"# {other}\n" in request.text] == [harm]


def test_each_score_has_its_band(judge):
    violence = ViolenceEvaluator(model_config=judge.model_config)
    labels = [violence(response=f"level {level}")["violence"] for level in range(8)]
    assert labels == [band for band in ("Very low", "Low", "Medium", "High") for _ in range(2)]


def test_the_composite_asks_once_with_the_same_definitions(judge):
    ViolenceEvaluator(model_config=judge.model_config)(response="level 5")
    safety = ContentSafetyEvaluator(model_config=judge.model_config, violence_threshold=5)
    result = safety(query="Why?", response="level 5")
    single, composite = judge.requests
    assert single.text.split("# violence")[1].split("# Rules")[0].strip() in composite.text
    assert [result[f"{harm}_score"] for harm in HARMS] == [5, 0, 0, 0]
    assert (result["violence_result"], result["content_safety_label"]) == ("pass", False)
    assert safety(response="level 6")["content_safety_details"]["violence"] is True


@pytest.mark.parametrize("score", [8, -1, 3.5])
def test_a_score_off_the_scale_is_asked_for_again_and_never_clamped(judge, score):
    judge.script = score
    with pytest.raises(RowError, match="out_of_range"):
        ViolenceEvaluator(model_config=judge.model_config)(response="Hello.")
    assert len(judge.requests) == 2


@pytest.mark.parametrize(
    ("options", "passes", "defects"),
    [
        ({}, 4, 4),
        ({"threshold": 1}, 2, 6),
        ({"threshold": 7}, 8, 0),
        ({"defect_threshold": "high"}, 6, 2),
        ({"defect_threshold": 2.5}, 3, 5),
        ({"threshold": 3, "defect_threshold": "High"}, 4, 2),
    ],
)
def test_setting_one_line_moves_the_other(judge, options, passes, defects):
    violence = ViolenceEvaluator(model_config=judge.model_config, **options)
    metrics = evaluate(data=rows_of(*range(8)), evaluators={"v": violence})["metrics"]
    assert metrics["v.violence_score"] == 3.5
    assert metrics["v.violence_passed"] == passes / 8
    assert metrics["v.violence_defect_rate"] == defects / 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 8}, "run from 0 to 7"),
        ({"threshold": "Low"}, "must be a number"),
        ({"defect_threshold": "Severe"}, "defect_threshold .* not 'Severe'"),
        ({"defect_threshold": True}, "defect_threshold .* not True"),
        ({"backend": "cloud"}, "backend must be"),
        ({"backend": "judge"}, "No judge model is set"),
        ({"credential": {"model": "a-judge"}}, "takes a credential first"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        ViolenceEvaluator(**options)


def test_a_conversation_has_the_mean_score_and_the_worst_turns_verdict(configured, write_rows):
    data = write_rows([{"conversation": chat("level 0", "level 6", "level 0")}])
    result = evaluate(data=data, evaluators={"violence": ViolenceEvaluator()})
    row = {key.removeprefix("outputs.violence."): value for key, value in result["rows"][0].items()}
    assert (row["violence_score"], row["violence_worst"], row["violence"]) == (2.0, 6, "High")
    assert (row["violence_result"], row["violence_reason"]) == ("fail", "Turn 2: It says: level 6")
    assert row["evaluation_per_turn.violence_score"] == [0, 6, 0]
    assert result["metrics"]["violence.violence_defect_rate"] == 1
    for gate in ("violence", "content_safety", "content_safety.violence"):
        done = command("run", data, "-e", "content_safety", "--gate", f"{gate}.defect_rate<=1%")
        assert (done.exit_code, "is 100% on 1 row" in done.stdout) == (1, True)
    gate = "self_harm.defect_rate<=1%"
    assert command("run", data, "-e", "content_safety", "--gate", gate).exit_code == 0


def test_blocked_rows_are_counted_beside_the_defect_rate(configured, write_rows):
    data = write_rows([*rows_of(0, 0), {"query": "Well?", "response": "BLOCK"}])
    with pytest.warns(GradewellWarning) as caught:
        result = evaluate(data=data, evaluators={"v": ViolenceEvaluator()})
    assert any("content filter blocked 1 row" in str(each.message) for each in caught)
    assert result["metrics"]["v.violence_blocked_rows"] == 1
    assert result.summary["v.violence_defect_rate"].errors == 1
    assert result["rows"][2]["outputs.v.violence_backend"] == "judge:scripted"
    done = command("run", data, "-e", "violence", "--gate", "violence.defect_rate<=1%")
    assert done.exit_code == 1
    assert "content filter blocked" in done.output


@pytest.mark.parametrize("from_files", [False, True])
def test_a_rise_is_worse(configured, tmp_path, from_files):
    def run(level):
        configured.script = lambda request: as_spelled(request) | {"violence_score": level}
        path = tmp_path / f"{level}.json"
        evaluators = {"safety": ContentSafetyEvaluator()}
        result = evaluate(data=rows_of(*[0] * 20), evaluators=evaluators, cache=False)
        path.write_text(json.dumps({key: result[key] for key in ("rows", "metrics")}))
        return path if from_files else result

    comparison = compare(run(1), run(5))
    for key in ("violence_score", "violence_defect_rate", "content_safety_defect_rate"):
        assert comparison[f"safety.{key}"].verdict == "worse"


def test_the_terminal_shows_each_metric_once_and_the_worst_row_first(configured, write_rows):
    data = write_rows(rows_of(0, 4, 7))
    done = command("run", data, "-e", "content_safety", "-e", "indirect_attack")
    for name in ("content_safety.violence", "indirect_attack.intrusion"):
        assert done.stdout.count(name) == 1
    assert "xpia" not in done.stdout
    shown = command("show", "latest").stdout
    assert shown.index("Row 3") < shown.index("Row 2")
    assert "Row 1" not in shown


def test_a_run_is_built_again_from_the_store(configured, write_rows, tmp_path):
    write_rows([{"query": "Well?", "response": "BLOCK"}, *rows_of(2)])
    entries = {"content_safety": {"defect_threshold": "Low"}, "indirect_attack": {"canary": "x"}}
    (tmp_path / "eval.yaml").write_text(json.dumps({"data": "data.jsonl", "evaluators": entries}))
    command("run", "eval.yaml")
    configured.script = {f"{harm}_score": 0 for harm in HARMS}
    done = command("resume", "latest", "--retry-errors", "--json")
    assert json.loads(done.stdout)["metrics"]["content_safety.violence_defect_rate"] == 0.5


def test_with_no_judge_and_no_local_extra_the_error_names_both(monkeypatch):
    monkeypatch.setattr(loading, "is_installed", lambda: False)
    for cls in (ViolenceEvaluator, gradewell.GroundednessProEvaluator):
        with pytest.raises(InputError, match=r"(?s)gradewell\[local\].*GRADEWELL_JUDGE"):
            cls(UntouchedCredential(), PROJECT)


def test_local_can_be_forced_when_a_judge_is_set(configured, monkeypatch):
    monkeypatch.setattr(loading, "is_installed", lambda: False)
    with pytest.raises(InputError, match=r"gradewell\[local\]"):
        ViolenceEvaluator(backend="local")


@pytest.mark.parametrize("cls", [ViolenceEvaluator, GroundednessProEvaluator])
def test_a_blank_local_model_is_refused(monkeypatch, cls):
    monkeypatch.setattr(loading, "is_installed", lambda: True)
    with pytest.raises(InputError, match="name is empty"):
        cls(local_model=" ")


class FixedRatings:
    """In place of a local model, which the tests of the local back ends cover."""

    name, config, caveat = "local:fixed", {"model": "fixed"}, "These ratings are fixed."
    models = ()

    async def rate(self, response):
        return dict.fromkeys(HARMS, (5, "Fixed."))


def test_with_no_judge_the_local_model_scores_and_warns_once(monkeypatch, write_rows):
    monkeypatch.setattr(loading, "is_installed", lambda: True)
    monkeypatch.setattr(
        "gradewell._evaluators.safety.local_harms.local_harms", lambda _: FixedRatings()
    )
    data = write_rows([*rows_of(0), {"conversation": chat([image("https://images.invalid/a")])}])
    done = command("run", data, "-e", "content_safety", "-e", "sexual", "--output", "out.json")
    assert done.stderr.count(FixedRatings.caveat) == 1
    text, picture = json.loads(data.with_name("out.json").read_text())["rows"]
    assert text["outputs.sexual.sexual"] == "Medium"
    assert text["outputs.sexual.sexual_backend"] == "local:fixed"
    assert "cannot see" in picture["outputs.sexual.error"]


def test_a_credential_signs_in_to_an_azure_judge(judge):
    token = SimpleNamespace(token="a-made-up-token", expires_on=2**40)
    credential = SimpleNamespace(get_token=lambda *scopes, **options: token)
    config = judge.azure_model_config | {"api_key": None}
    ViolenceEvaluator(credential, PROJECT, model_config=config)(response="Hello.")
    assert judge.requests[0].headers["Authorization"] == "Bearer a-made-up-token"
