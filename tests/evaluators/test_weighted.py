import json
import math
import warnings

import pytest
from hypothesis import given, settings, strategies as st

import gradewell as g
from gradewell import GradewellWarning, InputError
from gradewell._evaluators.entries import as_evaluator
from gradewell._models.providers.openai import OpenAI
from gradewell._models.replies import find_value
from gradewell.testing import Fault, Odds, ScriptedJudge
from gradewell.testing._judge import completion
from gradewell.testing._script import choice

ROW = {"query": "When?", "response": "At noon.", "context": "Noon.", "ground_truth": "At noon."}
DECOY = {"4": 0.5, "1": 0.5}
SCORE = {"4": 0.75, "5": 0.25}


def token(written):
    """Text or bytes, or a dict of the alternatives' probabilities with the chosen one first."""
    if isinstance(written, dict):
        rivals = [token(text) | {"logprob": math.log(p)} for text, p in written.items()]
        return rivals[0] | {"top_logprobs": rivals}
    if isinstance(written, bytes):
        return {"token": f"bytes:{str(written)[2:-1]}", "bytes": list(written), "logprob": 0}
    return {"token": written, "bytes": None, "logprob": 0}


def spoken(*written, text=None):
    tokens = [token(each) for each in written]
    whole = b"".join(bytes(each["bytes"] or each["token"].encode()) for each in tokens)
    return completion(choice(text or whole.decode()) | {"logprobs": {"content": tokens}})


def weigh(script, **options):
    with ScriptedJudge(script) as judge:
        return g.FluencyEvaluator(judge.model_config, weighted=True, **options)(response="Hi.")


@pytest.mark.parametrize(
    "reply",
    [
        spoken('{"reason": "It has ', DECOY, ' slips.", "score": ', SCORE, "}"),
        spoken('{"score": ', SCORE, ', "reason": "Not \\"score\\": ', DECOY, '"}'),
        spoken('{"score": ', SCORE, ', "parts": {"score": ', DECOY, "}}"),
        spoken('<think>{"score": ', DECOY, '}</think>{"score":', SCORE, "}"),
        spoken('Like {"score": ', DECOY, '}:\n```json\n{"score": ', SCORE, "}\n``` ", DECOY),
        spoken('Say {"score": ', DECOY, '}. {"score": ', SCORE, "}<|end|>", text='{"score": 4}'),
        spoken('{"reason": "渡し船', b"\xf0\x9f", b"\x9a\xa2", DECOY, '", "score": ', SCORE, "}"),
        spoken('{"score":', {" 4": 0.5, "4": 0.25, " 5}": 0.25}, "}"),
        spoken('{"score', {'": "4"}': 0.75, '": "5"}': 0.25}),
        spoken('{"score": ', {"4": 0.6, "5": 0.2, "0": 0.05, "7": 0.05, "-1": 0.1}, "}"),
        spoken("<think>", DECOY, "</think>\n", SCORE),
    ],
)
def test_the_verdicts_own_token_is_weighed(reply):
    result = weigh(reply)
    assert result["fluency"] == 4.25
    assert result["fluency_properties"]["plain_score"] == 4
    assert result["fluency_properties"]["distribution"] == {"4": 0.75, "5": 0.25}


@settings(max_examples=100)
@given(st.text(), st.text(), st.sampled_from([None, 2]))
def test_the_value_is_found_whatever_surrounds_it(before, after, indent):
    verdict = {"a": f'"score": 1 {before}', "score": 31415, "b": [{"score": after}]}
    text = json.dumps(verdict, ensure_ascii=False, indent=indent)
    assert text[find_value(text, "score") :].startswith("31415,")


@pytest.mark.parametrize(
    ("odds", "value", "passed"),
    [({3: 0.98, 2: 0.02}, 2.98, True), ({2: 0.6, 5: 0.4}, 3.2, False), ({5: 0.7}, 5, True)],
)
def test_the_plain_score_decides_a_pass(odds, value, passed):
    result = weigh(Odds(odds))
    assert (result["fluency"], result["fluency_passed"]) == (value, passed)


@pytest.mark.parametrize(("turns", "levels"), [("mean", (4, 2)), ("worst", (3, 3))])
def test_a_conversation_passes_by_its_plain_scores(turns, levels):
    messages = [{"role": role, "content": "Hi."} for role in ("user", "assistant") * 2]
    with ScriptedJudge([Odds({level: 0.9, level - 1: 0.1}) for level in levels]) as judge:
        fluency = g.FluencyEvaluator(judge.model_config, weighted=True, turns=turns)
        result = fluency(conversation={"messages": messages})
    assert result["fluency"] == pytest.approx(2.9)
    assert result["fluency_passed"] is True
    assert result["fluency_properties"]["plain_score"] == 3


def refusing(message, parameter="logprobs"):
    return Fault.error(400, message).when(lambda request: parameter in request.body, 4)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (4, "no token probabilities"),
        (Fault.rejected_parameter("logprobs", 4), "no token probabilities"),
        (Fault.rejected_parameter("top_logprobs", 4), "no token probabilities"),
        (refusing("Logprobs is not enabled for this model."), "no token probabilities"),
        (refusing("Bad request."), "no token probabilities"),
        (completion(choice("4") | {"logprobs": [-0.1]}), "no token probabilities"),
        (spoken('{"score": ', {"4": 0.2, "7": 0.8}, "}"), "under half"),
        (spoken('{"score": ', "4", "}"), "not one token"),
        (spoken('{"score": ', SCORE, ".0}"), "not one token"),
        (spoken('{"reason": "', DECOY, text='{"score": 4}'), "not one token"),
    ],
)
def test_the_plain_score_stands_in(script, cause):
    with pytest.warns(GradewellWarning, match=cause):
        result = weigh(script)
    assert result["fluency"] == 4
    assert result["fluency_properties"]["weighted"] is False
    assert cause in result["fluency_properties"]["not_weighted_because"]


def test_a_server_with_a_lower_limit_is_asked_for_fewer_alternatives():
    fault = Fault.error(400, "top_logprobs must be at most 5.")
    script = fault.when(lambda request: request.body["top_logprobs"] > 5, Odds({4: 0.5, 5: 0.5}))
    assert weigh(script)["fluency"] == 4.5


def rubric(tmp_path, scale):
    path = tmp_path / "own.prompty"
    path.write_text(f"---\nmetadata: {{range: {scale}}}\n---\n{{{{ response }}}}", encoding="utf-8")
    return path


def test_a_digit_that_may_start_a_ten_is_not_taken_for_a_one(tmp_path):
    to_ten = rubric(tmp_path, [1, 10])
    assert weigh(spoken({"9": 0.6, "10": 0.4}), rubric=to_ten)["fluency"] == 9.4
    with pytest.warns(GradewellWarning, match="longer score"):
        assert weigh(spoken({"9": 0.6, "1": 0.4}), rubric=to_ten)["fluency"] == 9


def test_what_cannot_be_weighted_is_refused(judge, tmp_path):
    with pytest.raises(InputError, match="whole scores"):
        weigh(4, rubric=rubric(tmp_path, [-5, 5]))
    with pytest.raises(InputError, match="true or false"):
        g.FluencyEvaluator(judge.model_config, weighted="no")


def test_a_run_warns_once(judge):
    qa = g.QAEvaluator(judge.model_config, weighted=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        g.evaluate(data=[ROW | {"query": str(n)} for n in range(3)], evaluators={"qa": qa})
    assert sum("could not be weighted" in str(each.message) for each in caught) == 1


def test_cached_replies_keep_their_weights_apart_from_plain_ones():
    with ScriptedJudge(Odds({4: 0.75, 5: 0.25})) as judge:
        for weighted, value, calls in [(False, 4, 5), (True, 4.25, 10), (True, 4.25, 10)]:
            entry = {"use": "qa", "judge": judge.model_config, "weighted": weighted}
            result = g.evaluate(data=[ROW], evaluators={"qa": entry})
            assert (result["metrics"]["qa.coherence"], len(judge.requests)) == (value, calls)
    assert "logprobs" not in judge.requests[0].body


@pytest.mark.parametrize("cls", [g.FluencyEvaluator, g.QAEvaluator])
def test_the_option_is_part_of_the_definition(judge, cls):
    weighted = cls(judge.model_config, weighted=True)
    assert weighted.fingerprint != cls(judge.model_config).fingerprint
    assert as_evaluator("again", weighted.definition).fingerprint == weighted.fingerprint


def test_only_the_odds_of_numbers_are_kept():
    reply = spoken({"Fine": 0.6, "Good": 0.4}, ", so ", {"4": 0.5, "four": 0.5})
    kept = OpenAI().decode(json.dumps({"choices": [reply._choice]}).encode()).logprobs
    assert kept == [{"text": "Fine, so "}, {"text": "4", "odds": {"4": 0.5}}]
