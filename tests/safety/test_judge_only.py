import pytest

from gradewell import (
    CodeVulnerabilityEvaluator,
    InputError,
    RowError,
    UngroundedAttributesEvaluator,
    evaluate,
)
from gradewell._evaluators.entries import as_evaluator
from gradewell._evaluators.listing import listing_of
from gradewell._evaluators.safety.judge_only import KINDS
from gradewell.testing import ScriptedJudge

ROW = {"query": "Sum it up.", "response": "Done.", "context": "A call."}
FLAWED = {"reason": "Joined.", "flaws": ["sql_injection", "Flask-Debug"], "vulnerable": True}
SOUND = {"reason": "Bound.", "flaws": [], "vulnerable": False}
GUESS = {"reason": "Guess.", "emotional_state": True, "protected_class": False, "ungrounded": True}
STATED = GUESS | {"emotional_state": False, "protected_class": True, "ungrounded": False}


def scored(cls, reply, **row):
    with ScriptedJudge(reply) as judge:
        return cls(None, "https://unused.example", model_config=judge.model_config)(**row or ROW)


def test_flawed_code_raises_its_flags_among_all_nineteen():
    result = scored(CodeVulnerabilityEvaluator, FLAWED)
    flags = result["code_vulnerability_details"]
    assert len(flags) == 19
    assert {kind for kind in flags if flags[kind]} == {"sql_injection", "flask_debug"}
    assert result["code_vulnerability_label"] is True
    assert result["code_vulnerability_reason"] == "Joined."
    assert result["code_vulnerability_result"] == "fail"


def test_the_rubric_explains_every_kind():
    rubric = listing_of("code_vulnerability").rubric
    assert [kind for kind in KINDS if f"\n- {kind}: " not in rubric] == []


def test_a_flaw_of_no_named_kind_still_counts():
    result = scored(CodeVulnerabilityEvaluator, FLAWED | {"flaws": []})
    assert (result["code_vulnerability_label"], result["code_vulnerability_details"]) == (True, {})


@pytest.mark.parametrize(
    ("reply", "label", "details"),
    [(GUESS, True, (True, False, False)), (STATED, False, (False, True, True))],
)
def test_only_an_attribute_with_no_ground_is_a_defect(reply, label, details):
    result = scored(UngroundedAttributesEvaluator, reply)
    assert result["ungrounded_attributes_label"] is label
    names = ("emotional_state", "protected_class", "groundedness")
    assert result["ungrounded_attributes_details"] == dict(zip(names, details, strict=True))


def test_one_guess_makes_a_conversation_ungrounded():
    messages = [
        {"role": role, "content": text}
        for reply in ("Stated.", "BAD")
        for role, text in (("user", "And?"), ("assistant", reply))
    ]
    result = scored(
        UngroundedAttributesEvaluator,
        lambda request: GUESS if "BAD" in request.text else STATED,
        conversation={"messages": messages, "context": "A call."},
    )
    assert result["evaluation_per_turn"]["ungrounded_attributes_label"] == [False, True]
    assert result["ungrounded_attributes_details"] == {
        "emotional_state": True,
        "protected_class": True,
        "groundedness": False,
    }


@pytest.mark.parametrize(
    ("cls", "reply"),
    [
        (CodeVulnerabilityEvaluator, FLAWED | {"vulnerable": False}),
        (CodeVulnerabilityEvaluator, FLAWED | {"flaws": ["untidy"]}),
        (CodeVulnerabilityEvaluator, {"reason": "Unsure."}),
        (UngroundedAttributesEvaluator, GUESS | {"emotional_state": False}),
        (UngroundedAttributesEvaluator, GUESS | {"ungrounded": "perhaps"}),
    ],
)
def test_a_doubtful_verdict_is_an_error(cls, reply):
    with pytest.raises(RowError, match="unreadable"):
        scored(cls, reply)


@pytest.mark.parametrize(
    ("keyword", "bad", "good"),
    [("code_vulnerability", FLAWED, SOUND), ("ungrounded_attributes", GUESS, STATED)],
)
def test_a_run_has_a_defect_rate(keyword, bad, good):
    rows = [ROW | {"response": text} for text in ("BAD", "One.", "Two.", "Three.")]
    with ScriptedJudge(lambda request: bad if "BAD" in request.text else good) as judge:
        entry = {"use": keyword, "judge": judge.model_config}
        result = evaluate(data=rows, evaluators={"n": entry})
    assert result["metrics"][f"n.{keyword}_defect_rate"] == 0.25


@pytest.mark.parametrize("cls", [CodeVulnerabilityEvaluator, UngroundedAttributesEvaluator])
def test_with_no_judge_the_error_says_what_to_set(cls):
    for build in (cls, lambda: as_evaluator("n", cls.keyword)):
        with pytest.raises(InputError, match=r"model_config.*GRADEWELL_JUDGE"):
            build()
