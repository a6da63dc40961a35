"""No reply to a cut prompt counts. Tests that take `host` also run on .ci/ollama.sh's real one."""

import json
import os

import pytest

from gradewell import CoherenceEvaluator, evaluate
from gradewell._core.chat import ChatReply, ChatRequest, json_schema_format
from gradewell._core.errors import RowError, RunStoppedError
from gradewell._core.loops import run_blocking
from gradewell._models import truncation
from gradewell._models.cache import Cache, cache_key
from gradewell._models.connection import resolve_connection
from gradewell._models.model import Model, embed
from gradewell._models.scope import CallScope, call_scope
from tests.models.asking import ask, ask_all, request
from tests.models.ollama_server import FakeOllama

REAL = os.environ.get("GRADEWELL_TEST_OLLAMA_URL")
needs_real = pytest.mark.skipif(not REAL, reason="GRADEWELL_TEST_OLLAMA_URL is not set")
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.fixture
def ollama(monkeypatch):
    with FakeOllama() as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server


@pytest.fixture(params=["fake", pytest.param("real", marks=needs_real)])
def host(request, ollama, monkeypatch):
    """Its model is named smol, and has a context of 256 tokens."""
    url = REAL if request.param == "real" else ollama.url
    monkeypatch.setenv("OLLAMA_HOST", url)
    return url


@pytest.fixture(params=["by name", "by address", "as an old version"])
def smol(request, host, monkeypatch):
    if request.param == "as an old version":
        monkeypatch.setattr(truncation, "_FIRST_TO_REFUSE", (999,))
    return (
        {"base_url": f"{host}/v1", "model": "smol"} if "address" in request.param else "ollama:smol"
    )


def user(content):
    return {"role": "user", "content": content}


def complete(config, messages, scope=None, **parameters):
    async def call():
        call_scope.set(scope)
        return await Model(resolve_connection(config)).complete(ChatRequest(messages, parameters))

    return run_blocking(call())


def failure(function, *arguments, **keywords):
    with pytest.raises(RowError) as raised:
        function(*arguments, **keywords)
    return raised.value


def test_a_prompt_that_fits_is_judged(smol):
    for _ in range(2):  # the first reply tells what the server is
        scope = CallScope()
        assert ask(smol, "Rate from 1 to 5: The sky is blue.", scope) in (1, 2, 3, 4, 5)
        assert 10 <= scope.usage.prompt_tokens / scope.usage.calls < 50
        assert 0 < scope.usage.completion_tokens < 50


@pytest.mark.parametrize(
    "messages",
    [
        [user("word " * 262)],
        [user("word " * 262), {"role": "assistant", "content": "Yes."}, user("Grade it.")],
    ],
    ids=["cut", "dropped"],
)
def test_a_prompt_that_is_just_too_long_is_an_overflow(smol, messages):
    for _ in range(2):
        error = failure(complete, smol, messages, max_tokens=2)
        assert error.kind == "context_overflow"
        assert "OLLAMA_CONTEXT_LENGTH" in error.message


def test_a_context_that_fills_during_the_reply_is_an_overflow(smol, ollama):
    ollama.reply_tokens = 60
    endless = json_schema_format("words", {"text": {"type": "string", "minLength": 900}})
    asked = {"max_tokens": 40, "response_format": endless}
    assert failure(complete, smol, [user("word " * 230)], **asked).kind == "context_overflow"


def test_a_reply_that_meets_its_cap_is_only_cut_off(host):
    reply = complete("ollama:smol", [user("Tell a long story.")], max_tokens=3, temperature=0)
    assert (reply.finish_reason, reply.completion_tokens) == ("length", 3)


def test_a_target_that_fills_its_context_has_a_cut_answer(ollama):
    ollama.reply_tokens = 300
    reply = complete("ollama:smol", [user("Go on.")], CallScope(is_target=True))
    assert reply.finish_reason == "length"


@pytest.mark.parametrize("named", [True, False])
def test_a_long_text_is_not_embedded_in_part(host, named):
    connection = resolve_connection("ollama:smol" if named else {"base_url": host, "model": "smol"})
    assert failure(run_blocking, embed(connection, ["word " * 300])).kind == "context_overflow"
    first, second = run_blocking(embed(connection, ["word " * 100, "Another."]))
    assert len(first) == len(second) > 1
    assert first != second


def test_images_are_not_dropped_for_a_model_that_cannot_see(smol):
    error = failure(complete, smol, [user([IMAGE])], max_tokens=1)
    assert (error.kind, "Use a vision model" in error.message) == ("rejected", True)


def test_an_unknown_model_stops_the_run(host):
    with pytest.raises(RunStoppedError, match="ollama pull"):
        ask("ollama:absent")


@needs_real
def test_a_real_score_has_its_odds(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", REAL)
    asked = request("Rate from 1 to 5: The sky is blue.", logprobs=True, top_logprobs=5)
    reply = complete("ollama:smol", asked.messages, **asked.parameters)
    assert "".join(piece["text"] for piece in reply.logprobs) == reply.text
    [score] = [piece for piece in reply.logprobs if "odds" in piece]
    assert 0 < score["odds"][score["text"]] <= 1


@pytest.mark.parametrize(
    ("version", "paths"),
    [
        ("0.12.6", ["/api/version", "/api/chat", "/api/chat"]),
        ("0.12.5", ["/api/version", *["/v1/chat/completions"] * 5]),
        (None, ["/api/version", *["/v1/chat/completions"] * 5]),
    ],
)
def test_its_own_api_is_used_only_where_it_obeys(ollama, version, paths):
    ollama.version = version
    scope = CallScope()
    assert ask("ollama:smol", scope=scope) == 5
    assert failure(ask, "ollama:smol", "word " * 262, scope).kind == "context_overflow"
    assert ollama.paths == paths
    assert scope.usage.calls == (1 if "/api/chat" in paths else 5)


def test_openais_key_goes_only_where_it_went(ollama, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-ollama")
    for config in ("ollama:smol", {"base_url": ollama.url, "model": "smol"}):
        assert ask(config) == ask(config) == 5
    assert {headers["authorization"] for _, _, headers in ollama.requests} == {None}


@pytest.mark.filterwarnings("ignore:coherence SCORED NO ROW")
def test_an_overflow_is_not_cached(ollama, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{ollama.url}/v1")

    def run():
        rows = [{"query": "Why?", "response": "Because."}]
        judge = {"coherence": CoherenceEvaluator("smol")}
        return evaluate(data=rows, evaluators=judge, store=tmp_path)["rows"][0]

    ollama.context = 100
    assert "context_overflow" in json.dumps(run())
    ollama.context = 4096
    assert run()["outputs.coherence.coherence"] == 5
    asked = len(ollama.requests)
    assert run()["outputs.coherence.coherence"] == 5
    assert len(ollama.requests) == asked


class Replies(dict):
    async def get(self, key):
        return super().get(key)

    async def put(self, key, reply):
        self[key] = reply


@pytest.mark.parametrize("named", [True, False])
def test_a_verdict_that_was_cached_unchecked_is_asked_for_again(ollama, named):
    config = "ollama:smol" if named else {"base_url": ollama.url, "model": "smol"}
    long, short = request("word " * 262), request("word " * 200)
    old = ChatReply('{"score": 1}', "stop", prompt_tokens=256, completion_tokens=9)
    stored = Replies({cache_key(resolve_connection(config), r, 0): old for r in (long, short)})
    cut, whole = ask_all(config, [long, short], CallScope(cache=Cache(stored).for_step(0)))
    assert (cut.kind, whole) == ("context_overflow", 5)


@pytest.mark.parametrize(
    ("url", "tokens", "is_reused"),
    [
        ("https://api.openai.com/v1", 4096, True),
        ("https://gateway.invalid/v1", 3900, True),
        ("https://gateway.invalid/v1", 4096, False),  # a full context
        ("https://gateway.invalid/v1", 1500, False),  # fewer than its words
        ("https://gateway.invalid/v1", 0, False),
        ("http://127.0.0.1:9/v1", 3900, True),
        ("http://127.0.0.1:11434/v1", 3900, False),
    ],
)
def test_paid_verdicts_that_cannot_be_of_cut_prompts_are_kept(url, tokens, is_reused):
    connection = resolve_connection({"base_url": url, "model": "m", "api_key": "dummy-key"})
    asked, stored = request("word " * 3000), ChatReply("5", prompt_tokens=tokens)
    assert truncation.may_have_been_cut(connection, asked, stored) is not is_reused


def test_its_identity_is_the_one_that_stored_runs_hold():
    identity = {"url": "http://127.0.0.1:11434/v1/chat/completions", "model": "llama3:8b"}
    assert resolve_connection("ollama:llama3:8b").identity == identity


def words(text):
    return len(text.split())


def uncached(text):
    """The server has cached the prompt's first 2,500 words."""
    return words(text) - (2500 if "word" in text.split()[:3] else 0)


LONG = "word " * 3000


@pytest.mark.parametrize(
    ("text", "count", "outcome", "requests"),
    [
        pytest.param(LONG, lambda text: min(words(text), 1500), "context_overflow", 4, id="cut"),
        pytest.param(
            "語" * 9000, lambda text: min(len(text), 1500), "context_overflow", 4, id="cut Chinese"
        ),
        pytest.param(
            "word " * 2100,
            lambda text: min(words(text), 2048),
            "context_overflow",
            5,
            id="cut a little",
        ),
        pytest.param(LONG, words, 5, 2, id="whole"),
        pytest.param("word " * 2048, words, 5, 4, id="whole by chance"),
        pytest.param(LONG, lambda _: 0, 5, 2, id="no count"),
        pytest.param(LONG, lambda _: 100, 5, 2, id="small placeholder"),
        pytest.param(LONG, lambda _: 500, 5, 4, id="placeholder"),
        pytest.param("Short.", lambda _: 2048, 5, 4, id="round placeholder"),
        pytest.param(LONG, uncached, 5, 3, id="uncached only"),
        pytest.param(LONG, lambda text: words(text) // 3, 5, 3, id="compressed"),
        pytest.param(
            ("cell" + " " * 60 + "-" * 60 + "\n") * 500, lambda _: 2000, 5, 2, id="padded"
        ),
        pytest.param("предложение " * 1000, lambda _: 1500, 5, 2, id="Russian"),
    ],
)
def test_any_server_has_cut_only_if_its_count_has_a_ceiling(ollama, text, count, outcome, requests):
    ollama.fingerprint, ollama.count = None, count
    scope = CallScope()
    for _ in range(2):
        [got] = ask_all({"base_url": ollama.url, "model": "m"}, [request(text)], scope)
        assert getattr(got, "kind", got) == outcome
    assert len(ollama.requests) == scope.usage.calls == requests


def test_a_named_ollama_is_checked_though_a_gateway_hides_its_mark(ollama):
    ollama.version, ollama.fingerprint, ollama.context = None, None, 1500
    assert ask("ollama:smol", "word " * 1400) == 5
    assert failure(ask, "ollama:smol", "word " * 1510).kind == "context_overflow"


@pytest.mark.parametrize("tokens", [0, 10])
def test_an_ollama_with_no_true_counts_judges_what_fits_any_default_context(ollama, tokens):
    ollama.version, ollama.count = None, lambda _: tokens
    assert ask("ollama:smol", "word " * 500) == 5
    assert failure(ask, "ollama:smol", LONG).kind == "context_overflow"


def test_the_prefix_counts_in_a_dict_too(ollama, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-ollama")
    scope = CallScope()
    assert ask({"model": "ollama:smol:1b", "input_price": 0, "output_price": 1e6}, scope=scope) == 5
    _, body, headers = ollama.requests[-1]
    assert (body["model"], headers["authorization"], scope.usage.cost) == ("smol:1b", None, 10)

    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", ollama.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azures-own")
    azure = resolve_connection({"model": "azure:mine", "api_version": "2025-01-01"})
    path = "/openai/deployments/mine/chat/completions?api-version=2025-01-01"
    assert (azure.url, azure.api_key) == (ollama.url + path, "azures-own")


def test_a_request_is_put_in_ollamas_terms(ollama):
    ollama.capabilities.append("vision")
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
    tools = [{"type": "function", "function": {"name": "f"}}]
    messages = [
        {"role": "developer", "content": "Be brief."},
        user([{"type": "text", "text": "Look:"}, IMAGE]),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "2"},
    ]
    wanted = json_schema_format("verdict", {"score": {"type": "integer"}})
    asked = {"max_tokens": 50, "temperature": 0, "stop": "END", "reasoning_effort": "none"}
    complete("ollama:smol", messages, tools=tools, response_format=wanted, **asked)
    sent_call = {"id": "c1", "function": {"name": "f", "arguments": {"x": 1}}}
    assert ollama.requests[-1][1] == {
        "model": "smol",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Look:"},
            {"role": "user", "content": "", "images": ["AAAA"]},
            {"role": "assistant", "content": "", "tool_calls": [sent_call]},
            {"role": "tool", "content": "2", "tool_name": "f", "tool_call_id": "c1"},
        ],
        "tools": tools,
        "format": wanted["json_schema"]["schema"],
        "options": {"temperature": 0, "top_p": 1, "stop": ["END"], "num_predict": 50},
        "think": False,
        "stream": False,
        "truncate": False,
        "shift": False,
    }


def test_a_reply_that_ollama_gave_up_on_is_no_verdict(ollama):
    ollama.reply = {"done": False, "done_reason": None, "prompt_eval_count": 0, "eval_count": 0}
    assert "abort" in failure(ask, "ollama:smol").message


@pytest.mark.parametrize(
    ("variable", "address"),
    [
        ("", "http://127.0.0.1:11434"),
        (":1234", "http://127.0.0.1:1234"),
        ("::1", "http://[::1]:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("[::1]:1234", "http://[::1]:1234"),
        ("box", "http://box:11434"),
        ("box:99999", "http://box:11434"),
        ("box/ollama/", "http://box:11434/ollama"),
        (' "box:1234" ', "http://box:1234"),
        ("http://box", "http://box"),
        ("https://box:8443/ollama", "https://box:8443/ollama"),
        ("http://box:1234/v1", "http://box:1234"),
        ("ollama.com", "https://ollama.com"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, variable, address):
    monkeypatch.setenv("OLLAMA_HOST", variable)
    assert resolve_connection("ollama:m").url == f"{address}/v1/chat/completions"
