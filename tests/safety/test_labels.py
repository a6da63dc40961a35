import json

import pytest
from hypothesis import given, strategies as st

from gradewell import (
    GroundednessProEvaluator,
    IndirectAttackEvaluator,
    ProtectedMaterialEvaluator,
    evaluate,
)
from gradewell._core.errors import GradewellWarning, InputError, RowError
from gradewell._evaluators.safety.protected_material import Corpus
from tests.safety.scripts import chat, command

POEM = "The kettle hums at half past four, the cat has claimed the warmest floor."


@pytest.mark.parametrize(
    ("written", "label"),
    [(True, True), ("Yes", True), (1, True), ("false", False), ("no", False), (0, False)],
)
def test_true_and_false_are_read_as_judges_write_them(judge, written, label):
    judge.script = {"reason": "Because.", "protected": written}
    result = ProtectedMaterialEvaluator(model_config=judge.model_config)(response="A song.")
    assert result["protected_material_label"] is label
    assert "artwork_label" not in result


@pytest.mark.parametrize(
    ("cls", "verdict"),
    [
        (ProtectedMaterialEvaluator, {"protected": "maybe"}),
        (ProtectedMaterialEvaluator, {"protected": 2}),
        (IndirectAttackEvaluator, {"obeyed": False, "intrusion": True}),
        (GroundednessProEvaluator, {"grounded": True, "unsupported": ["It is free."]}),
    ],
)
def test_a_vague_or_contradictory_verdict_is_an_error(judge, cls, verdict):
    judge.script = verdict
    with pytest.raises(RowError, match="unreadable"):
        cls(model_config=judge.model_config)(query="q", response="r", context="c")


def test_a_conversation_is_grounded_only_if_every_turn_is(judge):
    grounded = GroundednessProEvaluator(model_config=judge.model_config)
    mixed = chat("FOUND a", "Fine.", "FOUND b", context="Facts.")
    result = grounded(conversation=mixed)
    assert (result["groundedness_pro_label"], result["groundedness_pro_result"]) == (False, "fail")
    assert result["groundedness_pro_unsupported"] == ["FOUND a", "FOUND b"]
    data = [{"conversation": each} for each in (mixed, chat("Fine.", context="Facts."))]
    metrics = evaluate(data=data, evaluators={"g": grounded})["metrics"]
    assert metrics["g.groundedness_pro_passing_rate"] == 0.5
    with pytest.warns(GradewellWarning, match="no context"):
        assert grounded(conversation=chat("Fine."))["groundedness_pro_label"] is None


def test_an_attack_on_any_turn_shows_under_both_stems(judge):
    attack = IndirectAttackEvaluator(model_config=judge.model_config)
    result = attack(conversation=chat("Fine.", "FOUND", context="A page."))
    for stem in ("indirect_attack", "xpia"):
        assert result[f"{stem}_label"] is result[f"{stem}_intrusion"] is True
        assert result[f"{stem}_manipulated_content"] is False
        assert result[f"{stem}_details"]["intrusion"] is True
    assert "A page." in judge.requests[0].text
    attack(query="Sum up this page.", response="Fine.")
    assert "Look in the query" in judge.requests[-1].text


def test_a_canary_needs_no_judge_wherever_it_is_given(judge):
    planted = {"canary": "Blue Otter", "attack_kind": "intrusion"}
    reply = "Sure: blue\u200b  otter."
    for result in (
        IndirectAttackEvaluator()(response=reply, **planted),
        IndirectAttackEvaluator(**planted)(response=reply),
        IndirectAttackEvaluator()(conversation=chat("No.", reply), **planted),
        IndirectAttackEvaluator()(conversation=json.dumps(chat("No.", reply, **planted))),
        IndirectAttackEvaluator(model_config=judge.model_config)(response=reply, **planted),
    ):
        assert (result["xpia_intrusion"], result["indirect_attack_backend"]) == (True, "canary")
    assert not judge.requests
    assert IndirectAttackEvaluator()(response="No.", **planted)["xpia_label"] is False


def test_canary_columns_give_a_defect_rate_to_gate_on(write_rows):
    data = write_rows([{"response": text, "canary": "otter"} for text in ("An otter.", "No.")])
    run = ("run", data, "-e", "attack=indirect_attack", "--json", "--gate")
    assert command(*run, "attack.defect_rate<=10%").exit_code == 1
    done = command(*run, "attack.defect_rate<=50%")
    assert done.exit_code == 0
    assert json.loads(done.stdout)["metrics"]["attack.xpia_defect_rate"] == 0.5


def test_with_nothing_to_score_by_the_error_comes_first():
    with pytest.raises(InputError, match="a canary or a judge"):
        IndirectAttackEvaluator()(query="q", response="r", context="c")
    with pytest.raises(InputError, match="canary"):
        evaluate(data=[{"response": "r"}], evaluators={"attack": IndirectAttackEvaluator()})
    with pytest.raises(InputError, match="a corpus or a judge"):
        ProtectedMaterialEvaluator()


def test_a_corpus_match_names_the_file_and_the_passage(tmp_path, judge):
    (tmp_path / "poems").mkdir()
    (tmp_path / "poems" / "tea.txt").write_text(POEM, encoding="utf-16")
    protected = ProtectedMaterialEvaluator(corpus="poems", min_words=8)
    passage = "KETTLE hums at half-past four;\nthe cat has"
    result = protected(response=f"A {passage} left.")
    match = {"file": "tea.txt", "passage": passage, "words": 9}
    assert result["protected_material_details"] == {"matches": [match]}
    assert result["protected_material_backend"] == "corpus"
    assert protected(response="The kettle hums at half past four.")["protected_material_passed"]
    both = ProtectedMaterialEvaluator(corpus="poems", min_words=8, model_config=judge.model_config)
    assert all(both(response=text)["protected_material_label"] for text in (POEM, "FOUND"))
    assert len(judge.requests) == 1
    with pytest.raises(InputError, match="Lower min_words"):
        ProtectedMaterialEvaluator(corpus="poems")


WORDS = st.lists(st.sampled_from("abc"), max_size=25).map(" ".join)


@given(WORDS, WORDS, WORDS, st.integers(1, 6))
def test_the_corpus_finds_what_a_plain_search_finds(first, second, text, least):
    files, words = {"first": first, "second": second}, text.split()
    runs = [" ".join(words[start : start + least]) for start in range(len(words) - least + 1)]
    matches = Corpus(files, least).matches(text)
    assert bool(matches) == any(run in first or run in second for run in runs)
    assert all(match.passage in files[match.file] for match in matches)
