"""Resolving makes no call, so these addresses are never contacted."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from gradewell._core.errors import GradewellWarning, InputError
from gradewell._core.settings import load_settings
from gradewell._models.connection import default_judge, resolve_connection

HOST = "https://models.example"
AZURE = {"azure_endpoint": HOST + "/", "azure_deployment": "d", "api_key": "secret-key"}
DATED = f"{HOST}/openai/deployments/d/chat/completions?api-version="
V1 = f"{HOST}/openai/v1/chat/completions"
TOML = f"""
judge = "open"
[connections.open]
base_url = "{HOST}/v1"
model = "m"
[connections.team]
base_url = "{HOST}/v1"
model = "m"
api_key_env = "TEAM_KEY"
input_price = 1
output_price = 2.5
[targets]
support = "app.py:ask"
"""


@pytest.fixture
def _configured(monkeypatch):
    Path("gradewell.toml").write_text(TOML, encoding="utf-8")
    for name in ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "TEAM_KEY"):
        monkeypatch.setenv(name, f"secret-{name}\n")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", HOST)


@pytest.mark.parametrize(
    ("config", "url"),
    [
        (AZURE | {"api_version": None}, DATED + "2024-10-21"),
        (AZURE | {"api_version": "2025-01-01", "type": "azure_openai"}, DATED + "2025-01-01"),
        (AZURE | {"azure_endpoint": DATED + "2025-02-02"}, DATED + "2025-02-02"),
        (AZURE | {"api_version": "v1"}, V1),
        (AZURE | {"azure_endpoint": HOST + "/openai/v1/", "api_version": "2025-01-01"}, V1),
        ({"base_url": HOST + "/openai/v1/", "model": "d", "api_key": "k"}, V1),
        ({"base_url": HOST, "model": "m"}, HOST + "/v1/chat/completions"),
        ({"base_url": HOST + "/x/chat/completions", "model": "m"}, HOST + "/x/chat/completions"),
        ({"model": "m", "api_key": "k"}, "https://api.openai.com/v1/chat/completions"),
        ("ollama:llama3:8b", "http://127.0.0.1:11434/v1/chat/completions"),
    ],
)
def test_addresses(config, url):
    before = json.dumps(config)
    assert resolve_connection(config).url == url
    assert json.dumps(config) == before


@pytest.mark.usefixtures("_configured")
@pytest.mark.parametrize(
    ("config", "base_url", "variable"),
    [
        ("ft:gpt:x", None, "OPENAI_API_KEY"),
        ("m", HOST, None),
        ("m", "https://api.openai.com:443/v1", "OPENAI_API_KEY"),
        ("m", "http://api.openai.com/v1", None),
        ("m", "https://api.openai.com.example/v1", None),
        ({"model": "m", "api_key_env": "OPENAI_API_KEY"}, HOST, None),
        ({"model": "m", "api_key_env": "TEAM_KEY"}, HOST, "TEAM_KEY"),
        ("azure:d", "https://other.example", None),
        ({"model": "m", "api_key": None}, None, "OPENAI_API_KEY"),
        ("azure:d", None, "AZURE_OPENAI_API_KEY"),
        (AZURE | {"api_key": None}, None, "AZURE_OPENAI_API_KEY"),
        ("team", None, "TEAM_KEY"),
        ("team", "https://other.example", None),
        ("open", None, None),
        (None, None, None),
        ("ollama:m", None, None),
        ({"base_url": HOST, "model": "m"}, None, None),
    ],
)
def test_keys_go_where_they_are_meant_and_are_defined_by_name(config, base_url, variable):
    connection = resolve_connection(config, base_url=base_url)
    assert connection.api_key == (variable and f"secret-{variable}")
    definition = json.dumps(connection.definition())
    assert "secret" not in definition
    assert resolve_connection(json.loads(definition)) == connection


@pytest.mark.parametrize(
    "config",
    [
        AZURE,
        AZURE | {"api_key": None, "credential": lambda: "secret"},
        {"base_url": HOST, "model": "m", "extra_headers": {"X-Api-Key": "secret"}},
        {"base_url": HOST + "/v1?code=secret", "model": "m"},
    ],
)
def test_literal_secrets_are_neither_defined_nor_shown(config):
    connection = resolve_connection(config)
    assert connection.definition() is None
    assert "secret" not in f"{connection!r} {connection.options} {connection.identity}"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "GRADEWELL_JUDGE"),
        ("gpt", "set OPENAI_API_KEY"),
        (HOST, "not a URL"),
        (4, "not int"),
        ("azure:d", "AZURE_OPENAI_ENDPOINT"),
        (dict.fromkeys(AZURE), "azure_endpoint"),
        (AZURE | {"azure_deployment": None}, "azure_deployment"),
        ({"azure_endpoint": "https://a.openai.azure.com", "model": "d"}, "azure-identity"),
        (AZURE | {"api_key": "secret\nkey"}, "line break"),
        (AZURE | {"api_key": None, "api_key_env": "sk-secret"}, "not set"),
        (AZURE | {"api_key": None, "credential": "secret"}, "get_token"),
        (AZURE | {"azure_endpoint": "models.example"}, "https://"),
        (AZURE | {"azure_endpoint": "https://me:secret@models.example"}, "password"),
        (AZURE | {"extra_headers": {"X": "secret\r\nY: b"}}, "line break"),
        (AZURE | {"input_price": 1}, "output_price"),
        (AZURE | {"requests_per_minute": 0}, "requests_per_minute"),
        (AZURE | {"ca_bundle": "none.pem"}, "does not exist"),
    ],
)
def test_bad_configs_name_the_cure(config, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.identity", None)
    with pytest.raises(InputError, match=message) as raised:
        resolve_connection(config)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("endpoint", "gets_token"),
    [
        ("https://a.openai.azure.com", True),
        ("https://a.services.ai.azure.com", True),
        (HOST, True),  # as its variable names it
        ("http://a.openai.azure.com", False),
        ("https://anyones.eastus.cloudapp.azure.com", False),
        ("https://a.openai.azure.com.example", False),
    ],
)
def test_the_machines_azure_identity_is_for_azures_own_addresses(endpoint, gets_token, monkeypatch):
    monkeypatch.setitem(
        sys.modules, "azure.identity", SimpleNamespace(DefaultAzureCredential=object)
    )
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", HOST)
    assert resolve_connection("azure:d", base_url=endpoint).signs_in == gets_token


def test_a_stored_connection_does_not_take_the_key_of_a_later_address(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-first")
    monkeypatch.setenv("OPENAI_BASE_URL", HOST)
    stored = resolve_connection("m").definition()
    assert resolve_connection(stored).api_key == "for-the-first"
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-second")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://other.example")
    assert resolve_connection(stored).api_key is None


def test_a_header_from_the_environment_is_not_stored_but_tells_judges_apart(monkeypatch):
    identities = []
    for tenant in ("tenant-0001", "tenant-0002"):
        monkeypatch.setenv("TENANT", tenant)
        config = {"base_url": HOST, "model": "m", "extra_headers": {"X-Tenant": tenant}}
        connection = resolve_connection(config)
        assert connection.definition() is None
        identities.append(json.dumps(connection.identity))
    assert identities[0] != identities[1]
    assert "tenant-" not in "".join(identities)


def test_an_unknown_key_is_a_warning():
    with pytest.warns(GradewellWarning, match='Did you mean "api_version"'):
        resolve_connection(AZURE | {"api_verison": "x"})


def test_the_variable_names_the_default_judge_before_the_file(monkeypatch):
    assert not default_judge()
    Path("gradewell.toml").write_text(TOML, encoding="utf-8")
    assert default_judge()
    monkeypatch.setenv("GRADEWELL_JUDGE", "ollama:other")
    assert resolve_connection(None).model == "other"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_found_from_a_subfolder(encoding, tmp_path, monkeypatch):
    Path("gradewell.toml").write_text(TOML, encoding=encoding)
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    settings = load_settings()
    assert (settings.folder, settings.targets) == (tmp_path, {"support": "app.py:ask"})
    assert settings.connections["team"].output_price == 2.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('jugde = "x"', 'Did you mean "judge"'),
        ('[connections.a]\nmodle = "x"', 'connections.a .* Did you mean "model"'),
        ("[connections.a]\ninput_price = -1", "connections.a: .*input_price"),
        ('[connections.gpt-4.1]\nmodel = "x"', "Quote a name"),
        ("[targets]\na = 1", "targets.a: it must be text, not a whole number"),
        ("judge = gpt", "line 1"),
    ],
)
def test_bad_settings_name_the_field(text, message, monkeypatch):
    Path("other.toml").write_text(text, encoding="utf-8")
    monkeypatch.setenv("GRADEWELL_CONFIG", "other.toml")
    with pytest.raises(InputError, match=message):
        load_settings()
