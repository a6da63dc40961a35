"""What is particular to Anthropic, Gemini and Bedrock. test_conformance.py has what all share."""

import json
import pickle
import threading
from pathlib import Path

import botocore.credentials
import botocore.session
import pytest

from gradewell import AzureOpenAIScoreModelGrader
from gradewell._core.errors import InputError, RowError, RunStoppedError
from gradewell._core.loops import run_blocking
from gradewell._core.secrets import hidden
from gradewell._models.connection import resolve_connection
from gradewell._models.providers import PROVIDERS, bedrock
from gradewell._models.providers.anthropic import enforceable
from gradewell._models.providers.turns import Chat
from tests.models.asking import ask, complete
from tests.models.vendors import (
    KEY,
    Anthropic,
    Bedrock,
    Gemini,
    Says,
    anthropic_error,
    bedrock_error,
    gemini_error,
)

HELLO = [{"role": "user", "content": "Hello"}]
ROW = {"query": "Why?", "response": "Because.", "ground_truth": "Because."}
TOOLS = [{"type": "function", "function": {"name": "weather"}}]
SECRET, SESSION = "mock/secret+0123456789", "mock-session-0123"


def only(*mocks):
    return pytest.mark.parametrize("vendor", mocks, indirect=True, ids=lambda mock: mock.type)


natives = only(Anthropic, Gemini, Bedrock)


def called(id, arguments="{}"):
    call = {"id": id, "type": "function", "function": {"name": "weather", "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def answered(id):
    return {"role": "tool", "tool_call_id": id, "content": "rain"}


# Names and addresses


@natives
def test_beside_an_address_the_name_goes_whole_to_a_gateway(vendor, judge, gradewell, write_rows):
    flags = ("--judge", vendor.name, "--judge-url", judge.url)
    flags += ("--model", vendor.name, "--model-url", judge.url)
    assert gradewell("run", write_rows([{"query": "Why?"}]), "-e", "coherence", *flags).code == 0
    assert ask({"model": vendor.name, "base_url": judge.url}) == 5
    assert [each.body["model"] for each in judge.requests] == [vendor.name] * 3
    assert not any(KEY in str(each.headers) for each in judge.requests)
    assert vendor.received == []


@only(Anthropic)
def test_a_flag_names_another_model_on_the_files_gateway(vendor, judge, gradewell, write_rows):
    write_rows([ROW])
    target = f"target: {{model: old, base_url: '{judge.url}'}}"
    Path("eval.yaml").write_text(f"data: data.jsonl\nevaluators: [f1_score]\n{target}\n")
    assert gradewell("run", "eval.yaml", "--model", vendor.name).code == 0
    assert [each.body["model"] for each in judge.requests] == [vendor.name]


@only(Anthropic)
def test_a_graders_model_takes_no_key_of_the_judges(
    vendor, judge, gradewell, write_rows, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", judge.url)
    monkeypatch.setenv("JUDGE_KEY", "sk-judge-0123456789")
    grader = {"type": "score_model", "name": "g", "model": vendor.name, "range": [1, 5]}
    grader["input"] = [{"role": "user", "content": "Grade {{item.response}}"}]
    definition = {"data": str(write_rows([ROW])), "evaluators": {"g": grader}}
    Path("eval.yaml").write_text(json.dumps(definition))
    flags = ("--judge", "gpt", "--judge-key-env", "JUDGE_KEY")
    assert gradewell("run", "eval.yaml", *flags).code == 0
    assert [each.headers["x-api-key"] for each in vendor.received] == [KEY]
    assert gradewell("run", "eval.yaml", *flags, "--judge-url", judge.url).code == 0
    assert [each.body["model"] for each in judge.requests] == [vendor.name]


@natives
def test_the_prefix_counts_in_a_dict_too(vendor):
    config = {"model": vendor.name, "input_price": 1, "output_price": 2}
    assert resolve_connection(config).identity == resolve_connection(vendor.name).identity
    asked = [{"role": "user", "content": "Grade {{item.response}}"}]
    grader = AzureOpenAIScoreModelGrader(
        model_config=config, model=vendor.model, input=asked, name="g", range=[1, 5]
    )
    grader(response="Because.")
    assert len(vendor.received) == 1


@natives
def test_a_grader_takes_no_key_of_openais_to_the_vendor_that_it_names(vendor):
    config = {"model": "gpt-4o", "api_key": "sk-openais-0123456789"}
    asked = [{"role": "user", "content": "Grade {{item.response}}"}]
    grader = AzureOpenAIScoreModelGrader(
        model_config=config, model=vendor.name, input=asked, name="g", range=[1, 5]
    )
    grader(response="Because.")
    [sent] = [" ".join(each.headers.values()) for each in vendor.received]
    assert (KEY in sent, "openais" in sent) == (True, False)


def test_a_key_that_may_be_a_gateways_is_not_sent_to_the_vendor(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9")
    with pytest.raises(InputError, match="may be for Anthropic or for OPENAI_BASE_URL"):
        resolve_connection({"model": "anthropic:claude", "api_key": KEY})


@pytest.mark.parametrize(
    ("name", "cure"),
    [
        ("anthropic:m", "set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN"),
        ("gemini:m", "set GOOGLE_API_KEY or GEMINI_API_KEY"),
        ("bedrock:m", "set AWS_REGION"),
        ("gemini:", "names no model"),
    ],
)
def test_what_is_missing_is_named_before_any_call(name, cure):
    with pytest.raises(InputError, match=cure):
        resolve_connection(name)


@pytest.mark.parametrize(
    ("kind", "model", "base", "url"),
    [
        ("anthropic", "m", None, "https://api.anthropic.com/v1/messages"),
        ("anthropic", "m", "http://h/a/v1/", "http://h/a/v1/messages"),
        ("gemini", "models/m", "http://h/v1", "http://h/v1/models/m:generateContent"),
        ("gemini", "../m?x", "http://h", "http://h/v1beta/models/..%2Fm%3Fx:generateContent"),
        (
            "bedrock",
            "us.m-v1:0",
            None,
            "https://bedrock-runtime.us-east-2.amazonaws.com/model/us.m-v1%3A0/converse",
        ),
    ],
)
def test_addresses(kind, model, base, url, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-2")
    config = {"type": kind, "model": model, "base_url": base, "api_key": KEY}
    assert resolve_connection(config).url == url


@only(Anthropic)
def test_anthropics_auth_token_is_a_bearer_token(vendor, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    ask(vendor.name)
    assert vendor.received[0].headers["authorization"] == f"Bearer {KEY}"
    assert "x-api-key" not in vendor.received[0].headers


@natives
def test_a_connection_survives_the_trip_from_a_ray_actor(vendor):
    assert ask(pickle.loads(pickle.dumps(resolve_connection(vendor.name)))) == 4


# AWS's identity


@pytest.fixture
def profile(vendor, monkeypatch, tmp_path):
    """Made-up keys, a region in AWS's file, and no bearer token. No real look-up is made."""
    monkeypatch.delenv(vendor.key_variable)
    path = tmp_path / "config"
    path.write_text("[default]\nregion=ap-south-1\n")
    keys = botocore.credentials.Credentials("AKID0MOCK", SECRET, SESSION)
    monkeypatch.setattr(botocore.session.Session, "get_credentials", lambda session: keys)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(path))


@only(Bedrock)
def test_a_profile_signs_off_the_engines_loop_and_its_keys_are_hidden(vendor, profile, monkeypatch):
    threads, find = [], botocore.session.Session.get_credentials

    def noting(session):
        threads.append(threading.current_thread())
        return find(session)

    monkeypatch.setattr(botocore.session.Session, "get_credentials", noting)
    vendor.path = "/model/m/converse"
    assert [ask("bedrock:m"), ask("bedrock:m")] == [4, 4]
    signature = vendor.received[0].headers["authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=AKID0MOCK/")
    assert "/ap-south-1/bedrock/" in signature
    assert hidden(f"{SECRET} {SESSION}") == "[hidden] [hidden]"

    async def loops_thread():
        return threading.current_thread()

    assert len(threads) == 1
    assert threads != [run_blocking(loops_thread())]


@only(Bedrock)
def test_the_aws_identity_goes_to_no_other_address(vendor, profile):
    with Bedrock() as other:
        assert ask({"type": "bedrock", "model": other.model, "base_url": other.url}) == 4
    assert not {"authorization", "x-amz-security-token"} & other.received[0].headers.keys()


@pytest.mark.parametrize(
    ("url", "is_own"),
    [
        ("https://bedrock-runtime.eu-west-1.amazonaws.com/model", True),
        ("https://bedrock-runtime-fips.us-gov-west-1.amazonaws.com", True),
        ("https://vpce-0a-1b.bedrock-runtime.us-east-1.vpce.amazonaws.com/", True),
        ("http://bedrock-runtime.eu-west-1.amazonaws.com/", False),
        ("https://bedrock-runtime.s3-us-west-2.amazonaws.com/", False),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com.example/", False),
    ],
)
def test_which_hosts_are_bedrocks(url, is_own):
    assert PROVIDERS["bedrock"].serves(url) is is_own


@only(Bedrock)
def test_a_refused_signature_is_not_called_a_missing_key(vendor, profile):
    vendor.script = ["wrong_key"]
    with pytest.raises(RunStoppedError, match="Check the API key or credential"):
        ask(vendor.name)


@only(Bedrock)
def test_without_aws_credentials_or_botocore_the_cure_is_named(vendor, monkeypatch):
    monkeypatch.delenv(vendor.key_variable)
    monkeypatch.setattr(botocore.session.Session, "get_credentials", lambda session: None)
    with pytest.raises(RunStoppedError, match="Sign in to AWS, or set AWS_BEARER_TOKEN_BEDROCK"):
        ask(vendor.name)
    monkeypatch.setattr(bedrock, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"gradewell\[bedrock\]"):
        ask(vendor.name)
    assert vendor.received == []
    monkeypatch.setenv(vendor.key_variable, KEY)
    assert ask(vendor.name) == 4


# Requests


@only(Anthropic, Gemini)
def test_a_judge_has_room_to_think_and_a_target_keeps_its_cap(vendor):
    ask(vendor.name, max_tokens=800)
    complete(vendor.name, HELLO, max_tokens=800)
    assert [each.cap for each in vendor.asked] == [8192, 800]


@only(Anthropic)
def test_a_targets_parameter_that_the_api_lacks_stops_its_run(vendor, gradewell, write_rows):
    vendor.script = [bad_request(vendor, "seed: Extra inputs are not permitted"), Says()]
    write_rows([ROW])
    target = f"target: {{model: '{vendor.name}', seed: 7}}"
    Path("eval.yaml").write_text(f"data: data.jsonl\nevaluators: [f1_score]\n{target}\n")
    done = gradewell("run", "eval.yaml")
    assert (done.code, len(vendor.received)) == (3, 1)
    assert "seed=7" in done.out + done.err


@natives
def test_system_text_alone_is_the_users_turn(vendor):
    complete(vendor.name, [{"role": "system", "content": "Write a poem."}])
    assert (vendor.asked[0].system, vendor.asked[0].text.strip()) == ("", "Write a poem.")


def test_roles_take_turns_and_ids_are_made_acceptable():
    messages = [*HELLO, {"role": "assistant", "content": " "}, *HELLO]
    for id in ("a", "a", "functions.weather:0"):
        messages += [called(id), answered(id)]
    turns = Chat({"messages": messages}).turns
    assert [turn.role for turn in turns] == ["user", *["assistant", "user"] * 3]
    assert turns[0].parts == ["Hello", "Hello"]
    ids = [turn.parts[0].id for turn in turns[1::2]]
    assert ids == ["a", "call_1_renamed", "call_2_renamed"]
    assert [turn.parts[0].call.id for turn in turns[2::2]] == ids


@natives
@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ({"role": "user", "content": [{"type": "input_audio"}]}, 'not "input_audio"'),
        (called("a", "{broken"), "no JSON object"),
        (answered("a"), "answers no earlier call"),
    ],
)
def test_what_cannot_be_sent_fails_its_row_and_no_other(vendor, message, fault):
    with pytest.raises(RowError, match=fault):
        complete(vendor.name, [*HELLO, message])
    assert ask(vendor.name) == 4
    assert len(vendor.received) == 1


@natives
def test_an_image_by_its_address(vendor):
    url = "https://example.invalid/cat.png"
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    if vendor.type == "bedrock":
        with pytest.raises(RowError, match="give a data: URL"):
            complete(vendor.name, messages)
        return
    complete(vendor.name, messages)
    part = {
        "anthropic": {"type": "image", "source": {"type": "url", "url": url}},
        "gemini": {"fileData": {"fileUri": url, "mimeType": "image/png"}},
    }[vendor.type]
    assert json.dumps(part) in json.dumps(vendor.received[0].body)


@only(Gemini)
def test_gemini_gets_its_thought_signature_back(vendor):
    vendor.script = [Says("", calls=[("weather", {}), ("weather", {})])]
    calls = complete(vendor.name, HELLO, tools=TOOLS).tool_calls
    assert calls[0]["id"] != calls[1]["id"]
    history = [{"role": "assistant", "tool_calls": calls}, *(answered(c["id"]) for c in calls)]
    complete(vendor.name, HELLO + history, tools=TOOLS)
    parts = vendor.received[1].body["contents"][1]["parts"]
    assert [part.get("thoughtSignature") for part in parts] == ["c2lnbmVk", None]


@only(Bedrock)
def test_bedrock_without_tools_is_told_of_earlier_calls_and_the_user_speaks_first(vendor):
    complete(vendor.name, [called("a"), answered("a")])
    assert vendor.asked[0].turns == [
        ("user", "text", "(The conversation begins.)"),
        ("assistant", "text", "[Called weather with {}]"),
        ("user", "text", "[weather returned: rain]"),
    ]


def test_an_object_of_any_keys_is_not_closed_to_an_empty_one():
    assert enforceable({"type": "object"}) == {"type": "object"}


@pytest.mark.parametrize(
    ("vendor", "parameter", "error"),
    [
        (Anthropic, "seed", "seed: Extra inputs are not permitted"),
        (Anthropic, "top_p", "`temperature` and `top_p` cannot both be specified for this model."),
        (
            Gemini,
            "user",
            "Invalid JSON payload received. Unknown name \"user\" at 'generation_config'",
        ),
        (Bedrock, "seed", "Malformed input request: #: extraneous key [seed] is not permitted"),
        (Bedrock, "seed", "The model returned the following errors: seed: Extra inputs are not"),
        (Bedrock, "stop", "This model doesn't support the stopSequences field."),
    ],
    indirect=["vendor"],
)
def test_a_judge_does_without_the_parameter_that_is_refused(vendor, parameter, error):
    vendor.script = [bad_request(vendor, error), Says()]
    assert ask(vendor.name, **{parameter: 0.123}) == 4
    assert [b"0.123" in each.payload for each in vendor.received] == [True, False]
    assert vendor.asked[1].temperature == 0
    assert vendor.asked[1].schema


def bad_request(vendor, message):
    return {
        "anthropic": anthropic_error(400, "invalid_request_error", message),
        "gemini": gemini_error(400, "INVALID_ARGUMENT", message),
        "bedrock": bedrock_error(400, "Validation", message),
    }[vendor.type]


@pytest.mark.parametrize(
    ("vendor", "error"),
    [
        (Gemini, "Developer instruction is not enabled for models/gemma"),
        (Bedrock, "This model doesn't support system messages."),
    ],
    indirect=["vendor"],
)
def test_system_text_joins_the_users_where_it_is_refused(vendor, error):
    vendor.script = [lambda asked: bad_request(vendor, error) if asked.system else Says()]
    assert ask(vendor.name) == 4
    assert vendor.asked[-1].turns == [("user", "text", "Be fair.\n\nGrade this.")]


# Replies


@pytest.mark.parametrize(
    ("vendor", "ending", "ours"),
    [
        (Anthropic, "stop_sequence", "stop"),
        (Anthropic, "model_context_window_exceeded", "length"),
        (Anthropic, "pause_turn", "pause_turn"),
        (Gemini, "RECITATION", "content_filter"),
        (Gemini, "IMAGE_SAFETY", "content_filter"),
        (Gemini, "MALFORMED_FUNCTION_CALL", "MALFORMED_FUNCTION_CALL"),
        (Bedrock, "content_filtered", "content_filter"),
        (Bedrock, "malformed_model_output", "malformed_model_output"),
    ],
    indirect=["vendor"],
)
def test_endings(vendor, ending, ours):
    body = json.dumps(vendor.write(Says(), ending)).encode()
    assert PROVIDERS[vendor.type].decode(body).finish_reason == ours


@pytest.mark.parametrize(
    ("vendor", "response", "kind"),
    [
        (Gemini, (200, {"promptFeedback": {"blockReason": "OTHER"}}, {}), "content_filter"),
        (Gemini, (200, {"candidates": [{"finishReason": "MAX_TOKENS"}]}, {}), "cut_off"),
        (Anthropic, "Output blocked by content filtering policy", "content_filter"),
        (Anthropic, "input length and `max_tokens` exceed context limit", "context_overflow"),
    ],
    indirect=["vendor"],
)
def test_row_errors(vendor, response, kind):
    vendor.script = [bad_request(vendor, response) if isinstance(response, str) else response]
    with pytest.raises(RowError) as raised:
        ask(vendor.name)
    assert raised.value.kind == kind


@only(Anthropic)
def test_anthropics_monthly_cap_is_no_throttle(vendor):
    details = {"error_code": "enforced_spend_limit_reached"}
    vendor.script = [anthropic_error(429, "rate_limit_error", "Limit reached", details=details)]
    with pytest.raises(RunStoppedError, match="raise its limit"):
        ask(vendor.name)
    assert len(vendor.received) == 1


@pytest.mark.parametrize(
    ("status", "told", "remedy"),
    [(400, "true", "retry"), (500, "false", "fail"), (500, "", "retry")],
)
def test_anthropic_may_say_whether_to_retry(status, told, remedy):
    provider = resolve_connection(
        {"type": "anthropic", "model": "m", "base_url": "http://127.0.0.1:9"}
    ).provider
    body = json.dumps({"error": {"type": "api_error", "message": "It failed."}})
    known = {"has_worked": True, "signs_in": True}
    assert provider.classify(status, {"x-should-retry": told}, body, **known).remedy == remedy
