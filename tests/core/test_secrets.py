import html
import json
from urllib.parse import quote

import pytest
from hypothesis import given, strategies as st

from gradewell._core import secrets
from gradewell._core.scores import Failure, Outcome, Score
from gradewell._core.secrets import (
    hidden,
    hidden_in_error,
    hidden_in_traceback,
    holds_secret,
    is_secret,
    is_secret_header,
    is_secret_in_body,
    is_secret_in_query,
    may_hold_secret,
    read_variable,
    remember,
    without_keys,
)
from gradewell._core.values import compact_json


def places(name, value="abc"):
    """Whether it is secret as an option, as a header, in a query and in a body."""
    in_request = is_secret_in_query(name, value), is_secret_in_body(name, value)
    return [is_secret(name), is_secret_header(name), *in_request]


@pytest.mark.parametrize(
    "name",
    [
        *("api_key", "apiKeys", "Ocp-Apim-Subscription-Key", "accessToken", "client_secret"),
        *("Authorization", "basic_auth", "credentials", "password", "passwd", "jwt", "Cookie"),
    ],
)
def test_a_secret_is_one_in_every_place(name):
    assert places(name) == [True] * 4


@pytest.mark.parametrize(
    "name", ["author", "X-Authors", "max_tokens", "keywords", "passage", "tokenizer"]
)
def test_an_ordinary_name_is_no_secret(name):
    assert places(name, "k3y-like-value") == [False] * 4


def test_some_names_are_secret_only_in_a_request():
    assert places("X-Key-Id") == [False, True, False, False]
    assert places("key_id", "k3y-like-value") == [False, True, True, True]
    assert places("code") == [False, False, True, False]
    assert places("signature") == [False, True, True, True]
    assert not holds_secret({"signature": "def f(x)", "cookie_policy": "strict"})
    assert not holds_secret({"key_points": ["a"], "code": "print(1)"})
    assert holds_secret({"servers": [{"jwt": "a"}]})
    assert holds_secret({"database": "postgresql://me:hunter22@db.example/x"})


@given(st.text("ab1/+&\"'\\<é", min_size=1, max_size=9))
def test_an_echo_is_hidden_however_it_is_spelled(ending):
    secrets._known.__init__()
    remember(f"Bearer {(secret := f'k3y-0f-{ending}')}")
    in_json = json.dumps(secret)[1:-1]
    for echo in (
        secret,
        in_json,
        in_json.replace("/", r"\/"),
        quote(secret, ""),
        html.escape(secret),
    ):
        assert hidden({"said": [f"Got {echo} here"]}) == {"said": ["Got [hidden] here"]}
        assert may_hold_secret(compact_json({"said": f"Got {echo} here"}))


def test_a_cookies_values_are_secrets_too():
    remember("sid=9f8e7d6c; theme=dark")
    assert hidden("9f8e7d6c is dark") == "[hidden] is dark"


def test_a_plain_word_is_hidden_only_under_a_secrets_name_or_in_its_owners_error():
    remember("swordfish", "4711", "x")
    echo = {"passwd": "swordfish", "menu": "swordfish", "response": "Try the swordfish."}
    assert hidden(echo) == echo | {"passwd": "[hidden]"}
    assert may_hold_secret(compact_json(echo))
    said = hidden_in_error("x: swordfish, 4711, 147110", ["Bearer swordfish", "4711", "x"])
    assert said == "x: [hidden], [hidden], 147110"


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("SEARCH_KEY", "9f8e7d6c5b", "[hidden]"),
        ("DB_PASSWORD", "my_pa$$word", "[hidden]"),
        ("DATABASE_URL", "postgresql://me:hunter22@db/x", "postgresql://me:[hidden]@db/x"),
        ("POSTGRES_PASSWORD", "postgres", None),
        ("SORT_KEY", "created_at", None),
        ("METRIC_KEY", "f1_score", None),
        ("AUTH_URL", "https://sign-in.example/start", None),
        ("SECRETS_FILE", __file__, None),
        ("MODEL", "gpt-4o-mini", None),
    ],
)
def test_the_environment_is_searched_for_what_the_users_code_may_read(
    name, value, shown, monkeypatch
):
    monkeypatch.setenv(name, value)
    assert hidden(value) == (shown or value)


def test_a_named_variable_is_hidden_in_what_is_said_but_not_in_a_set_up(monkeypatch):
    monkeypatch.setenv("WHICH", "content_filter")
    read_variable("WHICH")
    failure = Failure("content_filter", "By content_filter")
    outcome = hidden(Outcome([Score("content_filter", "error", failure=failure)]))
    assert outcome.scores == [
        Score("content_filter", "error", failure=Failure("content_filter", "By [hidden]"))
    ]
    assert without_keys({"use": "content_filter"}) == {"use": "content_filter"}


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ('ask(api_key="hunter2!", n=2)', 'ask(api_key="[hidden]", n=2)'),
        ("sign_in('me', 'sk-9f8e7d6c5b')", "sign_in('me', '[hidden]')"),
        ('get(url, {"X-Id": "Bearer 9f8e7d6c5b"})', 'get(url, {"X-Id": "Bearer [hidden]"})'),
        ('raise ValueError("The index is unavailable.")', None),
        ('return row["ground_truth"] + key["answer"]', None),
    ],
)
def test_a_line_of_code_loses_what_looks_like_a_key(line, shown):
    assert hidden_in_traceback("Failed", [line]) == ("Failed", [shown or line])


def test_a_message_loses_a_key_from_the_code_but_no_name_of_a_file_or_a_model():
    line = 'ask("sk-9f8e7d6c5b4a", "rows-2024.json", model="claude-sonnet-4")'
    message, _ = hidden_in_traceback("sk-9f8e7d6c5b4a rows-2024.json claude-sonnet-4", [line])
    assert message == "[hidden] rows-2024.json claude-sonnet-4"


@pytest.mark.parametrize("field", ["Password", "Pwd", "AccountKey", "SharedAccessKey"])
def test_a_connection_string_loses_its_password(monkeypatch, field):
    setting = f"Endpoint=sb://shop.example/;User=me;{field}=Zk22{field}+9=;Timeout=30"
    monkeypatch.setenv("SHOP_DATABASE", setting)
    assert hidden(setting) == f"Endpoint=sb://shop.example/;User=me;{field}=[hidden];Timeout=30"
    assert holds_secret({"database": setting})
    assert places("connection_string") == places("accessCode") == [False, True, True, True]
