"""A key goes to its own address alone, whichever door names the model. All are on loopback."""

import asyncio
import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import gradewell as gw
from gradewell._api.client import Client
from gradewell.simulator import Simulator
from gradewell.testing import Fault
from tests.echo import echo_server

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

ROW = {"query": "When?", "response": "At noon.", "ground_truth": "At noon."}
ASKED = {"input": [{"role": "user", "content": "Rate {{item.response}}"}], "range": [1, 5]}
SCORE = {"type": "score_model", "model": "other", **ASKED}
COSINE = {"type": "text_similarity", "evaluation_metric": "cosine", "embedding_model": "e"}
COSINE |= {"input": "{{item.response}}", "reference": "{{item.ground_truth}}"}
FOR_HOME = {"model": "m", "api_key_env": "HOME_KEY", "organization": "key-of-organization"}
FOR_HOME |= {"extra_headers": {"X-Auth": "key-of-header"}}


@pytest.fixture
def servers(monkeypatch, write_rows):
    """`home` is the address of both providers, and `away` is somebody else's."""
    identity = SimpleNamespace(DefaultAzureCredential=lambda: lambda: "key-of-machine")
    monkeypatch.setitem(sys.modules, "azure.identity", identity)
    for name in ("OPENAI_API", "AZURE_OPENAI_API", "GRADEWELL_API", "HOME", "AWAY"):
        monkeypatch.setenv(f"{name}_KEY", f"key-of-{name.split('_')[0].lower()}")
    write_rows([ROW])
    Path("gradewell.toml").write_text(
        '[connections.team]\nmodel = "m"\napi_key_env = "HOME_KEY"\n'
        'organization = "key-of-organization"\nextra_headers.X-Auth = "key-of-header"\n'
    )
    with echo_server() as home, echo_server() as away:
        monkeypatch.setenv("OPENAI_BASE_URL", home.url)
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", home.url)
        yield home, away


def keys_seen(server):
    assert server.seen, "it was never called"
    return set(re.findall(r"key-of-(\w+)", "".join(server.seen)))


def yaml(**definition):
    Path("eval.yaml").write_text(json.dumps({"data": "data.jsonl", **definition}))
    return "eval.yaml"


def flow(code):
    Path("flow").mkdir()
    Path("flow/flow.flex.yaml").write_text("entry: app:App")
    Path("flow/app.py").write_text(code)
    return "flow"


def with_openais_client(url):
    code = """
from openai import OpenAI
from promptflow.core import OpenAIModelConfiguration

class App:
    def __init__(self, model: OpenAIModelConfiguration):
        self.client = OpenAI(api_key=model.api_key, base_url=model.base_url + "/v1")

    def __call__(self, query):
        self.client.chat.completions.create(model="m", messages=[])
"""
    gw.load_flow(flow(code), connections={"model": {"base_url": url, "model": "m"}})(query="When?")


def prompty(url):
    model = {"configuration": {"type": "openai", "model": "m", "base_url": url}}
    Path("ask.prompty").write_text(f"---\nmodel: {json.dumps(model)}\n---\nuser:\n{{{{query}}}}")
    gw.load_flow("ask.prompty")(query="When?")


def simulated(url):
    simulator = Simulator({"base_url": url, "model": "m"})
    turns = {"conversation_turns": [["Hi"]], "max_conversation_turns": 2}
    asyncio.run(simulator(target=lambda query: "Hello.", **turns))


JUDGED = ("run", "data.jsonl", "-e", "coherence")
COMMANDS = {
    "judge": lambda: (*JUDGED, "--judge", "m", "--judge-url"),
    "azure judge": lambda: (*JUDGED, "--judge", "azure:d", "--judge-url"),
    "connection": lambda: (*JUDGED, "--judge", "team", "--judge-url"),
    "file's judge": lambda: ("run", yaml(judge=FOR_HOME, evaluators=["fluency"]), "--judge-url"),
    "file's key": lambda: (
        *("run", yaml(judge="m", judge_key_env="HOME_KEY", evaluators=["fluency"])),
        "--judge-url",
    ),
    "grader": lambda: ("run", yaml(evaluators={"g": SCORE}), "--judge-url"),
    "embeddings": lambda: ("run", yaml(evaluators={"g": COSINE}), "--judge-url"),
    "target": lambda: ("run", "data.jsonl", "--model", "m", "--model-url"),
    "file's target": lambda: ("run", yaml(target=FOR_HOME), "--model-url"),
    "file's target's model": lambda: ("run", yaml(target={"model": FOR_HOME}), "--model-url"),
    "generate": lambda: ("generate", "--topic", "time", "-n", 1, "--model", "m", "--model-url"),
}
CALLS = {
    "judge": lambda url: gw.FluencyEvaluator({"base_url": url, "model": "m"})(response="Hi."),
    "azure judge": lambda url: gw.FluencyEvaluator({"azure_endpoint": url, "model": "d"})(
        response="Hi."
    ),
    "grader": lambda url: gw.evaluate(
        data=[ROW],
        evaluators={
            "g": gw.AzureOpenAIGrader(
                model_config={"base_url": url, "model": "m"}, grader_config=SCORE
            )
        },
    ),
    "target": lambda url: gw.evaluate(data=[ROW], target=gw.ModelTarget("m", base_url=url)),
    "generate": lambda url: gw.generate("time", n=1, model="m", base_url=url),
    "prompty": prompty,
    "flow": with_openais_client,
    "simulator": simulated,
}


@pytest.mark.parametrize("door", COMMANDS)
def test_a_command_sends_another_address_only_the_key_named_for_it(door, servers, gradewell):
    home, away = servers
    command = COMMANDS[door]()
    assert gradewell(*command, away.url).code == 0
    assert keys_seen(away) == set()

    naming = command[-1].replace("url", "key-env")
    assert gradewell(*command, f"{away.url}/2", naming, "AWAY_KEY").code == 0
    assert keys_seen(away) == {"away"}
    assert home.seen == []


@pytest.mark.parametrize("door", CALLS)
def test_a_call_sends_a_providers_key_to_its_own_address_alone(
    door, servers, tmp_path, monkeypatch
):
    home, away = servers
    CALLS[door](away.url)
    assert keys_seen(away) == set()

    (tmp_path / "again").mkdir()
    monkeypatch.chdir("again")
    CALLS[door](home.url)
    assert keys_seen(home) == {"azure" if "azure" in door else "openai"}


def test_a_connection_keeps_its_key_and_headers_on_its_own_server(servers, gradewell):
    home, _ = servers
    assert gradewell(*COMMANDS["connection"](), f"{home.url}/v2").code == 0
    assert keys_seen(home) == {"home", "organization", "header"}


def test_azures_token_goes_to_its_own_address_alone(servers, gradewell, monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    for server, keys in zip(servers, ({"machine"}, set()), strict=True):
        assert gradewell(*COMMANDS["azure judge"](), server.url).code == 0
        assert keys_seen(server) == keys


def test_a_file_names_a_key_beside_its_address_and_a_resume_uses_it(servers, gradewell):
    _, away = servers
    target = {"model": "ollama:m", "base_url": away.url, "api_key_env": "AWAY_KEY"}
    judge = {"judge": "m", "judge_url": away.url, "judge_key_env": "AWAY_KEY"}
    away.status = 401
    stopped = gradewell("run", yaml(target=target, evaluators=["fluency"], **judge))
    assert (stopped.code, "Check the API key" in stopped.err) == (3, True)
    away.status = 200
    assert gradewell("resume").code == 0
    # The run and its resumption each ask for Ollama's version too.
    assert ["Bearer key-of-away" in request for request in away.seen] == [True] * 5


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_of_no_key_says_how_to_name_one(status, servers, gradewell, judge):
    judge.script = Fault.error(status, "Denied.")
    stopped = gradewell(*COMMANDS["judge"](), judge.url)
    assert stopped.code == 3
    assert re.search("No key was sent.*--judge-key-env NAME.*api_key_env", stopped.err)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_no_key_follows_a_redirect(status, servers, gradewell):
    home, away = servers
    home.status, home.location = status, away.url
    assert gradewell(*JUDGED, "--judge", "m").code == 3
    assert gradewell("run", yaml(target={"url": home.url, "api_key_env": "HOME_KEY"})).code == 3
    assert gradewell("pull", "--server", home.url).code == 2
    assert keys_seen(home) == {"openai", "home"}
    assert away.seen == []


def test_the_servers_key_is_not_sent_to_what_is_no_gradewell_server(servers):
    _, away = servers
    Client(away.url).get("/runs")
    away.status = 401
    with pytest.raises(gw.InputError, match="GRADEWELL_API_KEY was not sent"):
        Client(away.url).get("/runs")
    assert keys_seen(away) == set()


@pytest.mark.parametrize(
    "part",
    [
        {"judge": {"model": "m", "api_key": "key-of-literal"}},
        {"judge": {"model": "m", "extra_headers": {"X-Id": "key-of-literal"}}},
        {"target": {"url": "http://127.0.0.1", "body": {"sig": "key-of-literal"}}},
        {"evaluators": {"own": {"use": "check.py:f", "password": "key-of-literal"}}},
        {"evaluators": ["own.prompty"]},
    ],
)
def test_a_definition_with_a_key_is_refused_before_a_server_sees_it(part, servers, gradewell):
    _, away = servers
    model = "model: {configuration: {model: m, api_key: key-of-literal}}"
    Path("own.prompty").write_text(f"---\n{model}\n---\nuser:\n{{{{response}}}}")
    refused = gradewell("run", yaml(**{"evaluators": ["fluency"], **part}), "--server", away.url)
    assert (refused.code, away.seen) == (2, [])
    assert re.search("holds no address and no key|names a connection", refused.err)
