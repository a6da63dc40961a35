"""How real servers end replies, refuse requests and shed load, and what each must lead to."""

import asyncio
import json
import time

import pytest

from gradewell import CoherenceEvaluator, evaluate
from gradewell._core.chat import ChatReply
from gradewell._core.errors import GradewellWarning, RowError, RunStoppedError
from gradewell._core.loops import run_blocking
from gradewell._models.connection import resolve_connection
from gradewell._models.model import Model
from gradewell._models.scope import CallScope, call_scope
from gradewell.testing import Fault, ScriptedJudge
from tests.models.asking import ask, ask_all, completion, request

pytestmark = pytest.mark.usefixtures("_short_backoff")


def answer(config, **parameters):
    """What a model under test replies."""

    async def call():
        call_scope.set(CallScope(is_target=True))
        return await Model(resolve_connection(config)).answer(request(**parameters))

    return run_blocking(call())


def rows(count):
    return [{"query": f"Question {number}?", "response": "Yes."} for number in range(count)]


def judged(config, data, **options):
    return evaluate(data=data, evaluators={"c": CoherenceEvaluator(config)}, **options)


@pytest.mark.parametrize("ending", [None, "", "stop", "STOP", "eos", "eos_token", "end_turn"])
def test_a_complete_ending_counts(ending):
    with ScriptedJudge(completion(ending)) as judge:
        assert ask(judge.model_config) == 4
        assert answer(judge.model_config).text == '{"score": 4}'


@pytest.mark.parametrize("caller", [ask, answer])
@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("abort", "cut_off"),
        ("insufficient_system_resource", "cut_off"),
        ("a_new_reason", "cut_off"),
        ("RECITATION", "content_filter"),
        ("content_filter: PROHIBITED_CONTENT", "content_filter"),
    ],
)
def test_any_other_ending_is_an_error_whatever_its_text(caller, ending, kind):
    with ScriptedJudge(completion(ending)) as judge, pytest.raises(RowError) as raised:
        caller(judge.model_config)
    assert (raised.value.kind, raised.value.raw) == (kind, '{"score": 4}')


def test_a_token_limit_in_other_words_gets_a_larger_cap():
    with ScriptedJudge([completion("MAX_TOKENS"), 2]) as judge:
        assert ask(judge.model_config) == 2
    assert judge.requests[1].body["max_tokens"] == 3200


def test_an_aborted_reply_in_an_old_cache_is_not_used():
    async def cache(_connection, _request, ask_model, usable):
        stored = ChatReply('{"score": 1}', "abort")
        return (stored, True) if usable(stored) else (await ask_model(), False)

    with ScriptedJudge(3) as judge:
        assert ask(judge.model_config, scope=CallScope(cache=cache)) == 3


def test_thinking_that_is_only_in_the_total_counts_against_the_budget():
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 2110}
    with ScriptedJudge(completion(usage=usage)) as judge:
        result = judged(judge.model_config, rows(20), token_budget=5000, concurrency=1)
    assert result.status == "paused"
    assert (result.usage["c"].calls, result.usage["c"].completion_tokens) == (2, 4020)


def refusing_zero():
    said = "Unsupported value: 'temperature' does not support 0 with this model."
    refusal = Fault.error(400, said, param="temperature", code="unsupported_value")
    return ScriptedJudge(refusal.when(lambda sent: sent.body.get("temperature") == 0))


def test_only_the_refused_value_is_given_up():
    with refusing_zero() as judge:
        for temperature in (0, 0.7, 0):
            assert ask(judge.model_config, temperature=temperature) == 5
    assert [each.body.get("temperature") for each in judge.requests] == [0, None, 0.7, None]


def test_a_target_never_runs_without_its_parameter():
    with refusing_zero() as judge:
        for _ in range(2):  # on being refused, and on knowing it
            with pytest.raises(RunStoppedError, match="does not take temperature=0"):
                answer(judge.model_config, temperature=0)
        answer(judge.model_config, temperature=0.7)
    assert [each.body.get("temperature") for each in judge.requests] == [0, 0.7]


def test_a_target_may_lose_a_default_or_what_the_user_ruled_out():
    with ScriptedJudge(Fault.rejected_parameter("temperature")) as judge:
        assert answer(judge.model_config, temperature=1).finish_reason == "stop"
        with pytest.warns(GradewellWarning, match="target's temperature"):
            answer(judge.model_config | {"is_reasoning_model": True}, temperature=0.2)


@pytest.mark.parametrize(
    "spent",
    [
        Fault.error(400, "You have reached your specified workspace API usage limits."),
        Fault.error(422, "Over the cap. Current cost: 11, Max budget: 10", type="budget_exceeded"),
        Fault.error(429, "Monthly cap.", details={"error_code": "enforced_spend_limit_reached"}),
    ],
)
def test_a_spent_account_stops_at_the_first_call(spent):
    with ScriptedJudge(spent) as judge:
        outcomes = ask_all(judge.model_config, [request()] * 50)
    assert all(isinstance(each, RunStoppedError) and "Add credit" in str(each) for each in outcomes)
    assert len(judge.requests) == 1


@pytest.mark.parametrize("answered", [0, 10])
@pytest.mark.parametrize(
    ("status", "most_requests"), [(400, 100), (422, 100), (429, 100), (503, 400), (500, 600)]
)
def test_any_refusal_of_every_request_stops_the_run_and_loses_no_row(
    status, most_requests, answered, monkeypatch
):
    monkeypatch.setattr("gradewell._models.retries.LONGEST_THROTTLE", 0.2)
    monkeypatch.setattr("gradewell._models.retries.LONGEST_OUTAGE", 0.2)

    def script(_):
        count = len(judge.requests)
        return 4 if count <= answered else Fault.error(status, f"Frozen, see ticket {count}.")

    with ScriptedJudge(script) as judge:
        with pytest.raises(RunStoppedError, match="Frozen") as raised:
            judged(judge.model_config, rows(100))
        assert len(judge.requests) < most_requests
        judge.script = 4
        result = judged(judge.model_config, rows(100), resume=raised.value.run_id)
    assert [row["outputs.c.coherence"] for row in result["rows"]] == [4] * 100


def test_many_bad_rows_in_a_row_do_not_stop_the_run():
    scope = CallScope()
    with ScriptedJudge(Fault.error(400, "Bad.").when(lambda sent: "bad" in sent.text)) as judge:
        outcomes = ask_all(judge.model_config, [request("bad")] * 40 + [request()], scope)
    assert [getattr(each, "kind", each) for each in outcomes] == ["rejected"] * 40 + [5]
    assert scope.usage.calls == sum("bad" not in each.text for each in judge.requests) < 6


@pytest.mark.parametrize("count", [1, 10])
@pytest.mark.parametrize("fault", [Fault(502), Fault(503), Fault(529), Fault(500, "Overloaded")])
def test_an_overload_of_many_tries_costs_no_row(fault, count):
    with ScriptedJudge([fault] * (20 + 7 * count) + [4]) as judge:
        assert ask_all(judge.model_config, [request()] * count) == [4] * count
    assert judge.requests[-1].body["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize("fault", [Fault(503, "server busy"), Fault.dropped_connection()])
def test_a_server_that_takes_four_calls_at_once_costs_no_row(fault):
    with ScriptedJudge(lambda _: fault if judge._in_flight > 4 else 4, latency=0.03) as judge:
        assert ask_all(judge.model_config, [request()] * 100) == [4] * 100
    assert len(judge.requests) < 160


@pytest.mark.parametrize("fault", [Fault(503), Fault.dropped_connection()])
def test_a_row_that_always_brings_a_server_down_fails_alone(fault, monkeypatch):
    monkeypatch.setattr("gradewell._models.retries.LONGEST_OUTAGE", 0.2)
    with ScriptedJudge(fault.when(lambda sent: "bad" in sent.text)) as judge:
        bad, *others = ask_all(judge.model_config, [request("bad")] + [request()] * 30)
    assert isinstance(bad, RowError)
    assert others == [5] * 30


def test_an_overloaded_servers_hint_holds_every_caller():
    with ScriptedJudge([Fault(503, "", {"retry-after-ms": "200"}), 4]) as judge:
        started = time.monotonic()
        model = Model(resolve_connection(judge.model_config))

        async def finished_at():
            await model.complete(request())
            return time.monotonic()

        async def both():
            return await asyncio.gather(finished_at(), finished_at())

        assert min(run_blocking(both())) - started >= 0.2


def relayed(status, raw):
    return Fault.error(status, "Provider returned error", code=status, metadata={"raw": raw})


def in_choice(**error):
    return Fault(body={"choices": [{"message": {"content": '{"score": 1}'}, "error": error}]})


FLAGGED = {"reasons": ["harassment"], "flagged_input": "my credit balance is zero"}
TOO_LONG = {"error": {"message": "Too many.", "code": "context_length_exceeded"}}


@pytest.mark.parametrize(
    ("fault", "kind", "said"),
    [
        (Fault.error(403, "Not allowed.", code=403, metadata=FLAGGED), "content_filter", "allowed"),
        (relayed(400, json.dumps(TOO_LONG)), "context_overflow", "Too many"),
        (relayed(502, TOO_LONG), "context_overflow", "Too many"),
        (relayed(400, "prompt is too long"), "context_overflow", "is too long"),
        (in_choice(code=400, message="content_policy broken"), "content_filter", "broken"),
    ],
)
def test_an_error_is_classed_by_its_real_cause(fault, kind, said):
    with ScriptedJudge(fault.when(lambda sent: "bad" in sent.text)) as judge:
        error, score = ask_all(judge.model_config, [request("bad"), request()])
    assert (error.kind, score, len(judge.requests)) == (kind, 5, 2)
    assert said in error.message


@pytest.mark.parametrize(
    "fault",
    [
        in_choice(code=429, message="Slow down. Try again in 1ms."),
        relayed(502, '{"error": {"code": 429, "message": "Try again in 1ms."}}'),
    ],
)
def test_a_429_inside_another_status_uses_no_try(fault):
    with ScriptedJudge([fault] * 8 + [3]) as judge:
        assert ask(judge.model_config) == 3


def test_a_key_that_a_judge_echoes_in_a_200_is_stored_nowhere(tmp_path):
    key = "sk-echoed-0123456789abcdef"
    with ScriptedJudge({"reason": f"You sent {key}.", "score": 4}, api_key=key) as judge:
        result = judged(judge.model_config, rows(1), store=tmp_path / "store")
    assert result["rows"][0]["outputs.c.coherence_reason"] == "You sent [hidden]."
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"You sent" in stored
    assert key.encode() not in stored


@pytest.mark.parametrize(
    ("name", "shares_cache"),
    [
        ("x-portkey-provider", False),
        ("x-portkey-virtual-key", False),
        ("X-Model-Token", False),
        ("?deployment", False),
        ("x-portkey-api-key", True),
        ("Authorization", True),
        ("Ocp-Apim-Subscription-Key", True),
        ("?code", True),
    ],
)
def test_what_may_choose_the_model_tells_judges_apart_but_a_key_does_not(name, shares_cache):
    with ScriptedJudge([1, 5]) as judge:
        scores, identities = [], []
        for value in ("first-value-0001", "other-value-0002"):
            given = {"base_url": f"{judge.url}{name}={value}"}
            config = judge.model_config | (
                given if name[0] == "?" else {"extra_headers": {name: value}}
            )
            scores.append(judged(config, rows(1))["rows"][0]["outputs.c.coherence"])
            identities.append(json.dumps(resolve_connection(config).identity))
    assert scores == ([1, 1] if shares_cache else [1, 5])
    assert (identities[0] == identities[1]) == shares_cache
    assert "value-000" not in "".join(identities)
