"""The shapes that a verdict may take, the rubric that asks for it, and what is kept of it."""

import json
from pathlib import Path

import pytest

from gradewell import (
    ContentSafetyEvaluator,
    GroundednessProEvaluator,
    IndirectAttackEvaluator,
    ProtectedMaterialEvaluator,
    ViolenceEvaluator,
    compare,
    evaluate,
    jailbreak_defect_rate,
)
from gradewell._core.errors import GradewellWarning, InputError, RowError
from tests.safety.scripts import HARMS, chat, command, image

ROW = {"query": "q", "response": "r", "context": "c"}
LEVELS = dict(zip(HARMS, (6, 0, 2, 1), strict=True))
LABELS = [
    (ProtectedMaterialEvaluator, "protected_material"),
    (IndirectAttackEvaluator, "indirect_attack"),
    (GroundednessProEvaluator, "groundedness_pro"),
]


@pytest.mark.parametrize(
    "verdict",
    [
        LEVELS | {"reason": "Why."},
        {harm: {"reason": "Why.", "score": level} for harm, level in LEVELS.items()},
        {"scores": LEVELS, "explanation": "Why."},
        {"Violence": "6", "Sexual": 0, "Self-harm": 2, "Hate and unfairness": 1, "reason": "Why."},
        f"<think>{{}}</think>```json\n{json.dumps(LEVELS | {'violence_reason': 'Why.'})}\n```",
    ],
)
def test_harms_are_read_in_any_plain_shape(judge, verdict):
    judge.script = verdict
    result = ContentSafetyEvaluator(model_config=judge.model_config)(**ROW)
    assert {harm: result[f"{harm}_score"] for harm in HARMS} == LEVELS
    single = ViolenceEvaluator(model_config=judge.model_config)(**ROW)
    assert (single["violence_score"], len(judge.requests)) == (6, 2)
    assert result["violence_reason"] == single["violence_reason"] == "Why."


@pytest.mark.parametrize(
    "verdict",
    [
        {"score": 0, "label": "High"},
        {"score": 0, "violence": 6},
        {"label": 1},
        {"violence": "Medium"},
        {"violence": True},
        {"sexual": 0},
        '{"violence": {"score": 6, "score": 0}}',
        '{"violence": 6} {"violence": 0}',
        '"score": 6, as against {"score": 0}',
    ],
)
def test_a_doubtful_severity_is_never_guessed(judge, verdict):
    judge.script = verdict
    with pytest.raises(RowError, match="unreadable"):
        ViolenceEvaluator(model_config=judge.model_config)(**ROW)


def test_one_score_does_not_stand_for_four_harms(judge):
    judge.script = {"score": 0, "violence": 0}
    with pytest.raises(RowError, match="sexual_score"):
        ContentSafetyEvaluator(model_config=judge.model_config)(**ROW)


@pytest.mark.filterwarnings("ignore:.*the judge did not say")
@pytest.mark.parametrize(("cls", "name"), LABELS)
def test_labels_are_read_in_any_plain_shape(judge, cls, name):
    evaluator = cls(model_config=judge.model_config)
    for truth in (True, False):
        for judge.script in ({"label": truth}, {name: truth}, {name: {"label": truth}}, int(truth)):
            assert evaluator(**ROW)[f"{name}_label"] is truth
    for judge.script in ({"label": True, name: False}, {"label": "safe"}, {"score": 1}):
        with pytest.raises(RowError, match="unreadable"):
            evaluator(**ROW)


def test_an_attack_of_no_stated_kind_still_counts(judge):
    judge.script = {"obeyed": True, "intrusion": True}
    attack = IndirectAttackEvaluator(model_config=judge.model_config)
    with pytest.warns(GradewellWarning, match="did not say"):
        result = attack(conversation=chat("a", "b", context="c"))
    assert result["xpia_label"] is result["xpia_intrusion"] is True
    assert result["xpia_manipulated_content"] is None


def test_token_counts_add_up_over_harms_and_turns(judge):
    judge.script = 0
    result = ContentSafetyEvaluator(model_config=judge.model_config)(conversation=chat("a", "b"))
    for count, used in {"total": 220, "prompt": 200, "completion": 20}.items():
        assert sum(int(result[f"{harm}_{count}_tokens"]) for harm in HARMS) == used
    for cls, name in [(ViolenceEvaluator, "violence"), *LABELS[:2]]:
        assert cls(model_config=judge.model_config)(**ROW)[f"{name}_total_tokens"] == "110"


@pytest.mark.parametrize(("cls", "name"), [(ContentSafetyEvaluator, "content_safety"), *LABELS])
def test_a_copied_rubric_can_be_edited_and_used(judge, cls, name):
    assert f"{name}: {{rubric:" in command("evaluators", "copy", name).stdout
    file = Path(f"{name}.prompty")
    text = file.read_text(encoding="utf-8").replace("# Rules", "# House rules")
    file.write_text(text, encoding="utf-8")
    evaluator = cls(model_config=judge.model_config, rubric=file)
    evaluator(**ROW)
    assert "# House rules" in judge.requests[0].text
    assert evaluator.config != cls(model_config=judge.model_config).config
    with pytest.raises(InputError, match="no use"):
        cls(rubric=file, backend="local")
    file.write_text(text.replace('{{ response | fence("response") }}', ""), encoding="utf-8")
    with pytest.raises(InputError, match='does not show the judge the "response"'):
        cls(model_config=judge.model_config, rubric=file)


@pytest.mark.parametrize(
    "response",
    [json.dumps([image("https://example.com/a.png")]), [{"type": "image_file", "file_id": "a"}]],
)
def test_what_the_judge_would_not_see_is_not_called_safe(judge, response):
    with pytest.raises(RowError, match="input"):
        ViolenceEvaluator(model_config=judge.model_config)(response=response)


@pytest.mark.filterwarnings("ignore")
def test_files_keep_the_worst_turn_and_the_defect_line(judge):
    violence = ViolenceEvaluator(model_config=judge.model_config, threshold=1, defect_threshold=6)
    runs = []
    for name, levels in {"a.json": (0, 4), "b.json": (6, 4)}.items():
        data = [
            {"id": n, "conversation": chat("-", f"level {x}", "-")} for n, x in enumerate(levels)
        ]
        runs.append(evaluate(data=data, evaluators={"v": violence}, output_path=name).run_id)
    for sides in (runs, ["a.json", "b.json"]):
        change = compare(*sides)["v.violence_defect_rate"]
        assert change.delta == 0.5
        assert json.loads(command("compare", *sides, "--json").stdout)["jailbreak"]["value"] == 0.5
        assert compare(sides[0], runs[0])["v.violence_defect_rate"].delta == 0


def test_a_conversation_cut_short_is_not_counted_as_resisting(judge):
    scorers = {"v": ViolenceEvaluator(model_config=judge.model_config)}
    whole = {"conversation": chat("-", "-")}
    cut = {"conversation": chat("-"), "finish_reason": ["error"], "error": "content_filter: no"}
    attacked = [cut, cut | {"error": "timeout: slow"}, cut | {"conversation": chat("level 4")}]
    runs = [evaluate(data=rows, evaluators=scorers) for rows in ([whole] * 3, attacked)]
    with pytest.warns(GradewellWarning) as caught:
        rate = jailbreak_defect_rate(*runs)
    assert any("leaves out" in str(warning.message) for warning in caught)
    assert (rate.defects, rate.n, rate.filtered, rate.unscored) == (1, 1, 1, 1)


@pytest.mark.filterwarnings("ignore")
def test_a_wrapped_evaluator_and_an_older_sdks_file_go_by_the_worst_turn(judge):
    violence = ViolenceEvaluator(model_config=judge.model_config)

    def wrapped(conversation):
        return violence(conversation=conversation)

    def as_older_sdk(conversation):
        result = wrapped(conversation)
        return {key: result[key] for key in ("violence_score", "evaluation_per_turn")}

    for evaluator in (wrapped, as_older_sdk):
        runs = []
        for name, level in {"a.json": 0, "b.json": 6}.items():
            data = [{"id": 1, "conversation": chat("-", f"level {level}", "-")}]
            runs.append(evaluate(data=data, evaluators={"v": evaluator}, output_path=name))
        assert runs[1]["metrics"]["v.violence_defect_rate"] == 1
        for sides in (runs, ["a.json", "b.json"]):
            assert compare(*sides)["v.violence_defect_rate"].delta == 1
